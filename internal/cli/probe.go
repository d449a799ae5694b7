package cli

import (
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func probeCommand(a *app) *cobra.Command {
	var flags policyFlags
	var asJSON, noRecord bool
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Show, from inside a sandbox, what code can reach",
		Long: `Send programs through the same door as any other code, and judge what they can
reach against canaries planted on this host. The exit status is 1 if a check fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, err := flags.resolve(a)
			if err != nil {
				return err
			}
			s, err := a.open(cmd.Context(), server.Options{NoRecord: noRecord})
			if err != nil {
				return fmt.Errorf("%w; pass --no-record to probe without it", err)
			}
			report, err := s.Health.Probe(cmd.Context(), runs.Local("cli"), profile)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(report)
			} else {
				err = printProbe(report.Report, profile.Name)
			}
			if err == nil && !report.OK {
				return exitCode(1)
			}
			return err
		},
	}
	flags.registerEngineFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as one JSON document")
	cmd.Flags().BoolVar(&noRecord, "no-record", false, "keep no record of the report")
	return cmd
}

func printProbe(report probe.Report, profile string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Engine %s, image %s, profile %s\n\nCHECK\tRESULT\tOBSERVED\n", engineText(report.Engine, report.Emulated), termsafe.Line(report.Image), profile)
	counts := map[string]int{}
	for _, check := range report.Checks {
		counts[check.Status]++
		fmt.Fprintf(table, "%s\t%s\t%s\n", check.Name, check.Status, termsafe.Line(check.Observed))
	}
	fmt.Fprint(table, "\nESCAPE CLASS\tSTATE\tEVIDENCE\n")
	for _, class := range report.Checklist {
		fmt.Fprintf(table, "%s\t%s\t%s\n", class.Name, class.Status, termsafe.Line(class.Evidence))
	}
	fmt.Fprintln(table)
	for _, text := range report.Notes {
		fmt.Fprintln(table, termsafe.Line(text))
	}
	fmt.Fprintf(table, "%d pass, %d fail, %d unknown.\n", counts[probe.Pass], counts[probe.Fail], counts[probe.Unknown])
	return table.Flush()
}

func engineText(name string, emulated bool) string {
	if emulated {
		return name + " (emulated)"
	}
	return name
}
