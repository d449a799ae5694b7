package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server"
	"github.com/glovebox/glovebox/internal/server/web"
	"github.com/glovebox/glovebox/internal/service/runs"
)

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
