package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func flowCheckCommand(a *app) *cobra.Command {
	var policy policyFlags
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a workflow without running it, and list what it wants",
		Long: `Validate a workflow without running it, list the hosts, packages, credentials and
models that it wants, and warn where a gate is missing or wasted, code does not compile or a model is missing.
Exits 1 if the file cannot run or, with --strict, if there is a warning about the file.`,
		Args: exactly(1),
	}
	cmd.Flags().SortFlags = false
	asJSON := cmd.Flags().Bool("json", false, "print one JSON document")
	strict := cmd.Flags().Bool("strict", false, "exit 1 on a warning")
	policy.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := policy.resolve(a)
		if err != nil {
			return err
		}
		w, _, err := loadFlow(args[0])
		if err != nil {
			if note("%v", err); *asJSON {
				_ = printJSON(map[string]string{"error": err.Error()}) // the exit status says the same
			}
			return exitCode(exitFlowFailed)
		}
		s, err := a.open(cmd.Context(), server.Options{NoRecord: true})
		if err != nil {
			return err
		}
		model, err := s.Config.Model.Settled()
		if err != nil {
			return err
		}
		report := w.CheckIn(cmd.Context(), flow.Setup{
			Runs: s.Runs, Caller: runs.Local("cli"), Profile: profile, Override: s.Operator.Override(profile.Policy), ModelURL: model.URL, Model: model.Name,
		})
		if *asJSON {
			err = printJSON(report)
		} else {
			err = printCheck(args[0], report)
		}
		if err == nil && *strict && slices.ContainsFunc(report.Findings, flow.Finding.AboutTheFile) {
			return exitCode(exitFlowFailed)
		}
		return err
	}
	return cmd
}

func printCheck(path string, report flow.Report) error {
	row := func(name string, wanted []string) []string {
		return []string{name, cmp.Or(strings.Join(wanted, ", "), "none")}
	}
	fmt.Println(termsafe.Line(path), "is valid")
	err := printTable([][]string{
		row("hosts", report.Hosts), row("packages", report.Packages), row("credentials", report.Credentials),
		row("models", report.Models), row("workflows", report.Workflows),
	})
	for _, f := range report.Findings {
		fmt.Println(termsafe.Line(findingLine(f)))
	}
	return err
}

func findingLine(f flow.Finding) string {
	if f.Node == "" {
		return "warning: " + f.Message
	}
	return fmt.Sprintf("warning: node %q: %s", f.Node, f.Message)
}
