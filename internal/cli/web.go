package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/web"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const linkLife = time.Hour

func tokenLinkCommand(a *app) *cobra.Command {
	var life time.Duration
	var address string
	cmd := &cobra.Command{
		Use: "link NAME", Short: "Print a link that signs one browser in as a token", Args: exactly(1),
		RunE: withServices(a, func(ctx context.Context, s *services, args []string) error {
			if life <= 0 || life > token.SessionLife {
				return errors.New("--expires must be a time of up to 168h, such as 15m")
			}
			secret, err := token.NewLink(ctx, s.store, runs.Local("cli"), args[0], life)
			if err == nil {
				_, err = fmt.Println(web.SignInLink(cmp.Or(address, publicURL(s.config)), secret))
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&life, "expires", linkLife, "how long the link may wait to be opened")
	cmd.Flags().StringVar(&address, "public-url", "", "the server's `URL` (default: public_url, or that of the last server started here)")
	return cmd
}

// notePublicURL leaves the server's address for the links that other commands make,
// which do not see its flags.
func notePublicURL(cfg *config.Config) error {
	return os.WriteFile(filepath.Join(cfg.Home, "public-url"), []byte(cfg.Server.PublicURL), 0o600)
}

// publicURL is where links lead.
func publicURL(cfg *config.Config) string {
	noted, _ := os.ReadFile(filepath.Join(cfg.Home, "public-url")) // there is none before the first start
	return cmp.Or(cfg.Server.PublicURL, string(noted), "http://"+cfg.Server.Listen)
}

// printFirstLink is the way in for someone who would rather not handle a token.
func (s *services) printFirstLink(ctx context.Context) error {
	secret, err := token.FirstLink(ctx, s.store, store.System(), linkLife)
	if err == nil {
		fmt.Fprintf(os.Stderr, "Or sign in to the web page as the admin %q. The link works once, within an hour:\n\n  %s\n\n",
			token.FirstAdmin, web.SignInLink(s.config.Server.PublicURL, secret))
	}
	return err
}
