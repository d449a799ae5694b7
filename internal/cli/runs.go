package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/runs"
	"github.com/glovebox/glovebox/internal/store"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func runsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "runs", Short: "List, show, compare and replay recorded runs"}
	cmd.AddCommand(runsListCommand(a), runsShowCommand(a), runsDiffCommand(a), runsReplayCommand(a), &cobra.Command{
		Use: "cancel ID", Short: "Cancel a run, whichever process has it", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *services, args []string) error {
			return s.runs.Cancel(ctx, runs.Local("cli"), args[0])
		}),
	}, &cobra.Command{
		Use: "prune", Short: "Apply the retention settings now", Args: cobra.NoArgs,
		RunE: withServices(a, func(ctx context.Context, s *services, _ []string) error {
			n, err := s.prune(ctx)
			fmt.Printf("deleted %d runs\n", n)
			return err
		}),
	})
	return cmd
}

// withRuns is withServices for a command whose arguments are runs.
func withRuns(a *app, run func(ctx context.Context, s *services, found []*store.Run) error) func(*cobra.Command, []string) error {
	return withServices(a, func(ctx context.Context, s *services, ids []string) error {
		// With no server, nobody else notices that a run's process has died.
		if err := s.runs.Recover(ctx); err != nil {
			note("%v", err) // a full disk should not keep anyone from reading
		}
		var found []*store.Run
		for _, id := range ids {
			one, err := s.runs.Get(ctx, runs.Local("cli"), id)
			if err != nil {
				return fmt.Errorf("%w; `glovebox runs list` shows what is kept", err)
			}
			found = append(found, one)
		}
		return run(ctx, s, found)
	})
}

func runsListCommand(a *app) *cobra.Command {
	var filter store.RunFilter
	var since time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List runs, newest first", Args: cobra.NoArgs,
		RunE: withRuns(a, func(ctx context.Context, s *services, _ []*store.Run) error {
			if since > 0 {
				filter.Since = time.Now().Add(-since)
			}
			page, next, err := s.runs.List(ctx, runs.Local("cli"), filter)
			if err != nil {
				return err
			}
			if next != "" {
				defer note("there are more; see them with --before %s, or raise --limit", next)
			}
			if asJSON {
				return printJSON(page)
			}
			rows := [][]string{{"ID", "CREATED", "STATUS", "CALLER", "ENTRANCE", "PROFILE", "TIME", "CODE"}}
			for _, r := range page {
				rows = append(rows, []string{r.ID, when(r.CreatedAt), string(r.Status), r.Caller.Name, r.Caller.Entrance,
					r.Profile, fmt.Sprintf("%d ms", r.Usage.WallMS), cmp.Or(r.Name, r.Language)})
			}
			return printTable(rows)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Status, "status", "", "only runs with this `status`")
	flags.StringVar(&filter.CallerID, "caller", "", "only runs of the token with this `name`, or local")
	flags.StringVar(&filter.Entrance, "entrance", "", "only runs that came by this `entrance`, such as cli, http or mcp")
	flags.StringVar(&filter.Profile, "profile", "", "only runs under this `profile`")
	flags.StringVar(&filter.Parent, "parent", "", "only runs of the workflow run, kept sandbox or replayed run with this `ID`")
	flags.DurationVar(&since, "since", 0, "only runs of this last `duration`, such as 24h")
	flags.StringVar(&filter.Before, "before", "", "only runs older than this `ID`")
	flags.IntVar(&filter.Limit, "limit", 50, "list at most `N` runs")
	flags.BoolVar(&asJSON, "json", false, "print them as one JSON array")
	return cmd
}

func runsShowCommand(a *app) *cobra.Command {
	var asJSON bool
	var folder string
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a run's record", Args: exactly(1),
		RunE: withRuns(a, func(ctx context.Context, s *services, found []*store.Run) error {
			run := found[0]
			if folder != "" {
				out, err := openOut(folder)
				if err != nil {
					return err
				}
				defer out.Close()
				if err := s.runs.LoadFiles(ctx, run.Files); err != nil {
					return err
				}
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
	add("sandbox", "engine %s, image %s", run.Sandbox.Engine, run.Sandbox.Image)
	if p := run.Probe; p != nil {
		add("probe", "%s at %s (%s)", map[bool]string{true: "passed", false: "did not pass"}[p.OK], when(p.Time), p.ID)
	}
	add("usage", "%d ms, %d ms of CPU, %s of %s", run.Usage.WallMS, run.Usage.CPUMS,
		bytesize.Format(run.Usage.MemoryBytes), bytesize.Format(in.Policy.Limits.Memory))
	add("env", "%s", strings.Join(slices.Sorted(maps.Keys(in.Env)), ", "))
	if run.Install != nil {
		for _, p := range run.Install.Packages {
			add("package", "%s %s", p.Name, p.Version)
		}
	}
	for _, f := range run.Inputs() {
		add("input", "%s, %d bytes, sha256:%s", f.Path, f.Size, f.SHA256)
	}
	for _, f := range run.Files {
		add("output", "%s, %d bytes, sha256:%s", f.Path, f.Size, f.SHA256)
	}
	for _, c := range run.Network {
		add("network", "%s %s:%d", map[bool]string{true: "allowed", false: "denied"}[c.Allowed], c.Host, c.Port)
	}
	for _, warning := range run.Warnings {
		add("warning", "%s", warning)
	}
	err := printTable(rows)
	printBlock(cmp.Or(in.Name, in.Language), in.Code)
	printBlock("params", string(in.Params))
	printBlock("stdout", run.Stdout)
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
		RunE: withRuns(a, func(_ context.Context, _ *services, found []*store.Run) error {
			d := runs.Diff(found[0], found[1])
			if asJSON {
				return printJSON(d)
			}
			printBlock("Given", describeChanges(d.Given, "the same code, inputs, policy, image and packages"))
			printBlock("Outcome", describeChanges(d.Outcome, "the same"))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the differences as one JSON document")
	return cmd
}

func describeChanges(changes []runs.Change, none string) string {
	var text strings.Builder
	for _, c := range changes {
		if !strings.Contains(c.A+c.B, "\n") {
			fmt.Fprintf(&text, "%s: %s -> %s\n", termsafe.Line(c.Field), cmp.Or(c.A, "(none)"), cmp.Or(c.B, "(none)"))
			continue
		}
		_, hunks, _ := strings.Cut(string(diff.Diff("a", []byte(c.A), "b", []byte(c.B))), "+++ b\n")
		fmt.Fprintf(&text, "%s:\n", termsafe.Line(c.Field))
		for line := range strings.Lines(hunks) {
			text.WriteString("  " + line)
		}
	}
	return cmp.Or(text.String(), none)
}

func runsReplayCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "replay ID", Short: "Run a run again, with the same inputs, policy and package versions", Args: exactly(1),
		RunE: withRuns(a, func(ctx context.Context, s *services, found []*store.Run) error {
			was := found[0]
			req, err := s.runs.Replay(ctx, was, os.Getenv)
			if err != nil {
				return fmt.Errorf("replay %s: %w", was.ID, err)
			}
			return f.execute(ctx, s, req, func(run *store.Run) {
				if image := was.Sandbox.Image; image != "" && run.Sandbox.Image != image {
					note("the image is now %s, and was %s", run.Sandbox.Image, image)
				}
				if !f.json {
					note("compare them with: glovebox runs diff %s %s", was.ID, run.ID)
				}
			})
		}),
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		cfg, err := a.config()
		if err != nil || f.indexURL == "" {
			return err
		}
		return cfg.UseIndex(f.indexURL)
	}
	cmd.Flags().StringVar(&f.indexURL, "index-url", "", "the package index's `URL`, if the run did not use the configured one")
	cmd.Flags().StringVar(&f.out, "out", "", "save output files and figures in this `folder`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as one JSON document")
	return cmd
}
