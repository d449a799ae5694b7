package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func tokenCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Create, list and revoke the server's tokens"}
	cmd.AddCommand(tokenCreateCommand(a), tokenLinkCommand(a), tokenListCommand(a), &cobra.Command{
		Use: "revoke NAME", Short: "End a token, at once and on every server", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			return token.Revoke(ctx, s.Store, runs.Local("cli"), args[0])
		}),
	})
	return cmd
}

func tokenCreateCommand(a *app) *cobra.Command {
	var role string
	var profiles []string
	cmd := &cobra.Command{
		Use:   "create NAME --role run|review|admin",
		Short: "Make a token and print it; it cannot be shown again",
		Long: `Make a token and print it. Only its hash is kept, so it cannot be shown again.

  run     starts runs, and sees only its own
  review  sees every run and decides approvals, and starts nothing
  admin   does both`,
		Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if role == "" {
				return errors.New("create token: choose --role run, review or admin")
			}
			for _, name := range profiles {
				if known := s.Config.ProfileNames(); !slices.Contains(known, name) {
					return fmt.Errorf("--profile: there is no profile %q; there are %s", name, strings.Join(known, ", "))
				}
			}
			secret, err := token.Create(ctx, s.Store, runs.Local("cli"), args[0], store.Role(role), profiles)
			if err == nil {
				_, err = fmt.Println(secret)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&role, "role", "", "what it may do: run, review or admin")
	cmd.Flags().StringSliceVar(&profiles, "profile", nil, "let it use only these `profiles` (default: all)")
	return cmd
}

func tokenListCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the tokens", Args: cobra.NoArgs,
		RunE: withServices(a, func(ctx context.Context, s *server.Services, _ []string) error {
			tokens, err := s.Store.Tokens(ctx)
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(tokens)
			}
			rows := [][]string{{"NAME", "ROLE", "PROFILES", "CREATED", "REVOKED"}}
			for _, t := range tokens {
				rows = append(rows, []string{t.Name, string(t.Role), cmp.Or(strings.Join(t.Profiles, ","), "all"), when(t.CreatedAt), when(t.RevokedAt)})
			}
			return printTable(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print them as one JSON array")
	return cmd
}
