package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
	"github.com/glovebox/glovebox/sandbox"
)

func flowShowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a run's trace: each step's input, output, time, model calls, sandbox runs and decisions",
		Args:  exactly(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document, with values in full")
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
		if err := catchUp(ctx, s); err != nil {
			return err
		}
		result, err := s.Flows.Get(ctx, runs.Local("cli"), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(result)
		}
		printTrace(result)
		return nil
	})
	return cmd
}

func printTrace(result *flow.Result) {
	line := func(format string, args ...any) { fmt.Println(termsafe.Line(fmt.Sprintf(format, args...))) }
	brief := func(text string) string {
		text, _ = sandbox.Cut(text, 240)
		return strings.Join(strings.Fields(text), " ")
	}
	line("%s  %s", result.ID, result.Status)
	line("%s, started %s by %s", flowTitle(result.Flow, result.Version), when(result.CreatedAt), result.Caller)
	fmt.Println()
	for _, step := range result.Nodes {
		if step.Omitted > 0 {
			line("... %d more steps of %s", step.Omitted, step.Label)
		}
		if step.Type == "sticky" {
			continue
		}
		line("%-8s  %s (%s)  %.1f ms%s", step.Status, step.Label, step.Type, step.MS, stepRemarks(step))
		for _, part := range [][2]string{{"input", string(step.Input)}, {"output", string(step.Output)}, {"error", step.Error}} {
			if part[1] != "" && part[1] != "{}" {
				line("    %-8s  %s", part[0], brief(part[1]))
			}
		}
		for _, n := range step.Trace {
			line("    %-8s  %s", n.Kind, strings.TrimSpace(brief(n.Summary)+"  "+n.Ref))
		}
	}
	fmt.Println()
	for _, warning := range result.Warnings {
		line("warning: %s", warning)
	}
	for _, id := range result.Approvals {
		line("waits for: %s", id)
	}
	if !result.WakeAt.IsZero() {
		line("waits until: %s", when(result.WakeAt))
	}
	printOutputs(result.Outputs)
}

func stepRemarks(step flow.Step) (text string) {
	if took := step.EndedAt.Sub(step.StartedAt); !step.StartedAt.IsZero() && took.Seconds()*1000 > step.MS+100 {
		text += fmt.Sprintf(", %s from start to end", took.Round(time.Millisecond))
	}
	if step.Loop != "" {
		text += fmt.Sprintf(", round %s of %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(step.Round), "[]"), " ", "."), step.Loop)
	}
	if step.Sent > 0 {
		text += fmt.Sprintf(", %d sent", step.Sent)
	}
	return text
}

func flowTitle(name string, version int) string {
	if version == 0 {
		return name
	}
	return fmt.Sprintf("%s, version %d", name, version)
}

func printOutputs(outputs json.RawMessage) {
	out, done := shield(os.Stdout)
	defer done()
	fmt.Fprintln(indenter{out}, string(outputs))
}

// reportFlow prints how a run stands, and returns that as the exit status.
func reportFlow(result *flow.Result, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(result)
	} else {
		printOutputs(result.Outputs)
		for _, warning := range result.Warnings {
			note("warning: %s", warning)
		}
		if result.Error != nil {
			note("%s failed:", result.Error.Node)
			fmt.Fprintln(os.Stderr, termsafe.Text(result.Error.Message))
		}
		note("%s: %s", result.ID, result.Status)
		for _, id := range result.Approvals {
			note("to decide: glovebox approvals show %s (then approve, edit or refuse)", id)
		}
	}
	switch result.Status {
	case flow.StatusSuccess:
		return err
	case flow.StatusPending:
		return cmp.Or[error](err, exitCode(exitPending))
	}
	return cmp.Or[error](err, exitCode(exitFlowFailed))
}
