package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/server/e2b"
	"github.com/glovebox/glovebox/internal/server/web"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func tokenCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Create, list and revoke the server's tokens"}
	cmd.AddCommand(tokenCreateCommand(a), tokenLinkCommand(a), tokenListCommand(a), tokenE2BCommand(), &cobra.Command{
		Use: "revoke NAME", Short: "End a token and its kept sandboxes, on every server", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			return token.Revoke(ctx, s.Store, runs.Local("cli"), args[0])
		}),
	})
	return cmd
}

func tokenCreateCommand(a *app) *cobra.Command {
	var role string
	var profiles []string
	var forE2B bool
	var life time.Duration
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
			want := store.Token{Name: args[0], Role: store.Role(role), Profiles: profiles}
			if life < 0 {
				return errors.New("--expires must be a time from now, such as 720h")
			} else if life > 0 {
				want.ExpiresAt = time.Now().Add(life)
			}
			secret, err := token.Create(ctx, s.Store, runs.Local("cli"), want)
			if forE2B {
				secret = e2b.Key(secret)
			}
			if err == nil {
				_, err = fmt.Println(secret)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&role, "role", "", "what it may do: run, review or admin")
	cmd.Flags().StringSliceVar(&profiles, "profile", nil, "let it use only these `profiles` (default: all that are not restricted)")
	cmd.Flags().DurationVar(&life, "expires", 0, "end it after this `time`, such as 720h (default: never)")
	cmd.Flags().BoolVar(&forE2B, "e2b", false, "print it in the spelling that E2B's SDKs insist on")
	return cmd
}

func tokenE2BCommand() *cobra.Command {
	return &cobra.Command{
		Use: "e2b", Short: "Read a token from standard input, and print it as an E2B_API_KEY", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			text, err := io.ReadAll(io.LimitReader(os.Stdin, 1024))
			if err != nil {
				return fmt.Errorf("read the token: %w", err)
			}
			secret := tokenIn(text)
			if !strings.HasPrefix(secret, token.Prefix) {
				return fmt.Errorf("standard input must have a token, which begins with %s; `glovebox token create NAME --role run --e2b` makes a new one", token.Prefix)
			}
			_, err = fmt.Println(e2b.Key(secret))
			return err
		},
	}
}

// tokenIn takes a token from a file as an editor or a shell has saved it.
func tokenIn(file []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file) // what cannot be decoded is no token
	return strings.TrimSpace(string(text))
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
			rows := [][]string{{"NAME", "ROLE", "PROFILES", "CREATED", "REVOKED", "EXPIRES", "STORED"}}
			for _, t := range tokens {
				stored, err := admission.Stored(ctx, s.Store.Reader, t.ID)
				if err != nil {
					return err
				}
				use := bytesize.Format(stored)
				if most := s.Config.Quota(t.Name).Storage; most > 0 {
					use += " of " + bytesize.Format(int64(most))
				}
				rows = append(rows, []string{t.Name, string(t.Role), cmp.Or(strings.Join(t.Profiles, ","), "all"), when(t.CreatedAt), when(t.RevokedAt), when(t.ExpiresAt), use})
			}
			return printTable(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print them as one JSON array")
	return cmd
}

func tokenLinkCommand(a *app) *cobra.Command {
	var life time.Duration
	var address string
	cmd := &cobra.Command{
		Use: "link NAME", Short: "Print a link that signs one browser in as a token", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *server.Services, args []string) error {
			if life <= 0 || life > token.SessionLife {
				return errors.New("--expires must be a time of up to 168h, such as 15m")
			}
			secret, err := token.NewLink(ctx, s.Store, runs.Local("cli"), args[0], life)
			if err == nil {
				_, err = fmt.Println(web.SignInLink(cmp.Or(address, server.PublicURL(s.Config)), secret))
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&life, "expires", server.LinkLife, "how long the link may wait to be opened")
	cmd.Flags().StringVar(&address, "public-url", "", "the server's `URL` (default: public_url, or that of the last server started here)")
	return cmd
}
