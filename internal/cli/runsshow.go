package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

func runsShowCommand(a *app) *cobra.Command {
	var asJSON bool
	var folder string
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a run's record", Args: exactly(1),
		RunE: withRuns(a, func(ctx context.Context, s *server.Services, found []*store.Run) error {
			run := found[0]
			if folder != "" {
				out, err := openOut(folder)
				if err != nil {
					return err
				}
				defer out.Close()
				s.Runs.LoadFiles(ctx, run.Files)
				if err := save(out, outputs(&run.Result)); err != nil {
					return err
				}
			}
			if asJSON {
				return printJSON(run)
			}
			return printRun(run)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as one JSON document")
	cmd.Flags().StringVar(&folder, "out", "", "save its output files and figures in this `folder`")
	return cmd
}

func printRun(run *store.Run) error {
	var rows [][]string
	add := func(label, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); text != "" {
			rows = append(rows, []string{label, text})
		}
	}
	in := run.Request
	add("run", "%s", run.ID)
	add("status", "%s, exit code %d", run.Status, run.ExitCode)
	add("caller", "%s, by %s", run.Caller, run.Caller.Entrance)
	add("created", "%s", when(run.CreatedAt))
	add("parent", "%s", run.Parent)
	add("approval", "%s", run.Approval)
	add("profile", "%s, policy %s", run.Profile, run.Sandbox.Policy)
	add("sandbox", "engine %s, image %s", engineText(run.Sandbox.Engine, run.Sandbox.Emulated), run.Sandbox.Image)
	if p := run.Probe; p != nil {
		add("probe", "%s at %s (%s)", map[bool]string{true: "passed", false: "did not pass"}[p.OK], when(p.Time), p.ID)
	}
	add("usage", "%d ms, %d ms of CPU, %s of %s", run.Usage.WallMS, run.Usage.CPUMS,
		bytesize.Format(run.Usage.MemoryBytes), bytesize.Format(in.Policy.Limits.Memory))
	add("cwd", "%s", in.Dir)
	add("project", "%s", in.Project)
	if in.Background {
		add("started", "in the background")
	}
	stdout := run.Stdout
	if in.Terminal != nil {
		add("terminal", "%d rows, %d columns", in.Terminal.Rows, in.Terminal.Columns)
		stdout = strings.ReplaceAll(stdout, "\r\n", "\n") // a terminal ends each line so
	}
	add("env", "%s", strings.Join(slices.Sorted(maps.Keys(in.Env)), ", "))
	if run.Install != nil {
		for _, p := range run.Install.Packages {
			add("package", "%s %s", p.Name, p.Version)
		}
	}
	addFile := func(role string, f sandbox.File) {
		switch {
		case f.Folder || f.Link != "":
			add(role, "%s, %s", f.Path, f.Kind())
		case f.Mode != 0:
			add(role, "%s, %d bytes, sha256:%s, %s", f.Path, f.Size, f.SHA256, f.Kind())
		default:
			add(role, "%s, %d bytes, sha256:%s", f.Path, f.Size, f.SHA256)
		}
	}
	for _, f := range run.Inputs() {
		addFile("input", f)
	}
	for _, f := range slices.Concat(run.Files, run.Entries) {
		addFile("output", f)
	}
	for _, change := range run.Changes {
		add("change", "%s %s", change.Kind, change.Path)
	}
	for _, change := range run.LeftOut {
		add("left out", "%s %s", change.Kind, change.Path)
	}
	for _, c := range run.Network {
		add("network", "%s %s:%d", map[bool]string{true: "allowed", false: "denied"}[c.Allowed], c.Host, c.Port)
	}
	for _, r := range run.Requests {
		add("request", "%s", strings.TrimSpace(fmt.Sprintf("%s %s %s: %d %s", r.Decision, r.Method, r.URL, r.Status, r.Approval)))
	}
	for _, warning := range run.Warnings {
		add("warning", "%s", warning)
	}
	err := printTable(rows)
	printBlock(cmp.Or(in.Name, in.Language), in.Text())
	printBlock("params", string(in.Params))
	printBlock("stdout", stdout)
	printBlock("stderr", run.Stderr)
	if value := string(run.Value); value != "null" {
		printBlock("result", value)
	}
	return err
}

// printBlock indents untrusted text under a heading, so that it cannot pass for a part of the record.
func printBlock(heading, text string) {
	if text != "" {
		fmt.Printf("\n%s:\n  %s\n", termsafe.Line(heading), strings.ReplaceAll(termsafe.Text(strings.TrimSuffix(text, "\n")), "\n", "\n  "))
	}
}

func runsDiffCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "diff A B", Short: "Show what differs between two runs: code, inputs, policy, image, packages and outcome", Args: exactly(2),
		RunE: withRuns(a, func(ctx context.Context, s *server.Services, found []*store.Run) error {
			d := s.Runs.Compare(ctx, found[0], found[1])
			if asJSON {
				return printJSON(d)
			}
			given, outcome := "the same code, inputs, policy, image and packages", "the same"
			if d.Unknown != nil {
				given, outcome = "no difference in what was kept", "no difference in what was kept"
			}
			printBlock("Given", describeChanges(d.Given, given))
			printBlock("Outcome", describeChanges(d.Outcome, outcome))
			printBlock("Unknown", strings.Join(d.Unknown, "\n"))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the differences as one JSON document")
	return cmd
}

func describeChanges(changes []runs.Change, none string) string {
	var text strings.Builder
	for _, c := range changes {
		hunks := cmp.Or(c.Lines, c.Note)
		if strings.Contains(c.A+c.B, "\n") {
			hunks = changeset.Hunks([]byte(c.A), []byte(c.B))
			fmt.Fprintf(&text, "%s:\n", termsafe.Line(c.Field))
		} else {
			fmt.Fprintf(&text, "%s: %s -> %s\n", termsafe.Line(c.Field), cmp.Or(c.A, "(none)"), cmp.Or(c.B, "(none)"))
		}
		for line := range strings.Lines(hunks) {
			text.WriteString("  " + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return cmp.Or(text.String(), none)
}
