package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/termsafe"
)

func auditCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Verify the audit chain, and export its signed head"}
	cmd.AddCommand(auditVerifyCommand(a), auditExportCommand(a))
	return cmd
}

func auditVerifyCommand(a *app) *cobra.Command {
	var headFile, key string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify [--head FILE]",
		Short: "Check the chain, and all that the store keeps against it",
		Long: `Check the chain, and every kept run, file, approval, workflow run and token against
it. The exit status is 1 if something was changed, removed or reordered. Only a head
that was exported earlier can show that the tail was cut or the whole chain rewritten.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("audit verify takes no argument; name an exported head with --head %q", args[0])
			}
			return nil
		},
	}
	cmd.RunE = withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
		var head *audit.Head
		if cmd.Flags().Changed("head") {
			text, err := os.ReadFile(headFile)
			if err != nil {
				return fmt.Errorf("--head: %w", err)
			}
			parsed, err := audit.ParseHead(text)
			if err != nil {
				return fmt.Errorf("--head %s: %w", headFile, err)
			}
			head = &parsed
		}
		report, err := s.Audit.Verify(ctx, head, key)
		if err != nil {
			return err
		}
		switch {
		case asJSON:
			err = printJSON(report)
		case !report.OK:
			fmt.Println("FAILED:", termsafe.Line(report.Problem))
		case head != nil:
			fmt.Printf("ok: %d entries and %d runs verified, through the head of %s\n", report.Entries, report.Runs, head.Time)
		default:
			fmt.Printf("ok: %d entries and %d runs verified; add --head to check the tail too\n", report.Entries, report.Runs)
		}
		if err == nil && !report.OK {
			return exitCode(1)
		}
		return err
	})
	cmd.Flags().StringVar(&headFile, "head", "", "a `file` that audit export wrote earlier")
	cmd.Flags().StringVar(&key, "key", "", "trust a head signed with this public `key` (default: this machine's)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as one JSON document")
	return cmd
}

func auditExportCommand(a *app) *cobra.Command {
	var entries, newKey bool
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the chain's signed head, to keep somewhere else",
		Example: "  glovebox audit export > head.json\n  glovebox audit verify --head head.json",
		Args:    cobra.NoArgs,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
			if newKey {
				if err := s.Audit.ReplaceKey(ctx); err != nil {
					return err
				}
			}
			head, err := s.Audit.Head(ctx)
			if err != nil {
				return err
			}
			safe, done := shield(os.Stdout)
			defer done()
			out := bufio.NewWriter(safe)
			if entries {
				err = s.Audit.Each(ctx, func(link store.Link) (err error) {
					if link.Seq <= head.Seq {
						_, err = fmt.Fprintln(out, link.Text)
					}
					return err
				})
			}
			if err != nil {
				return err
			}
			return cmp.Or(json.NewEncoder(out).Encode(head), out.Flush())
		}),
	}
	cmd.Flags().BoolVar(&entries, "entries", false, "print every entry first, one on a line")
	cmd.Flags().BoolVar(&newKey, "new-key", false, "sign with this machine's key from now on, though another has signed before")
	return cmd
}
