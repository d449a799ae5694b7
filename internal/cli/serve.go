package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server"
)

func serveCommand(a *app) *cobra.Command {
	var given config.Server
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API and the web page",
		Long: `Serve the HTTP API. The flags override [server] in the configuration file, which
has more settings. SIGTERM lets the runs in hand end, and then exits.
SIGHUP reloads the profiles, the quotas and the certificate.`,
		Example: "  glovebox serve --pool 8 --preload pandas,matplotlib.pyplot",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&given.Listen, "listen", "127.0.0.1:8750", "the `address` to listen on")
	flags.StringVar(&given.E2BListen, "e2b-listen", "", "also answer E2B's SDKs, on this `address`")
	flags.StringVar(&given.PublicURL, "public-url", "", "the `URL` at which people reach this server, for links")
	flags.StringVar(&given.PeerURL, "peer-url", "", "the `URL` at which the other servers of the database reach this one")
	flags.IntVar(&given.Pool, "pool", 4, "keep `N` sandboxes started ahead; 0 turns the pool off")
	flags.StringSliceVar(&given.Preload, "preload", nil, "import these Python `modules` in the pool's sandboxes")
	flags.StringVar(&given.TLSCert, "tls-cert", "", "serve HTTPS with this PEM `file` of certificates")
	flags.StringVar(&given.TLSKey, "tls-key", "", "the PEM `file` of the certificate's key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := a.config()
		if err != nil {
			return err
		}
		to := &cfg.Server
		to.PublicURL, to.TLSCert, to.TLSKey = cmp.Or(given.PublicURL, to.PublicURL), cmp.Or(given.TLSCert, to.TLSCert), cmp.Or(given.TLSKey, to.TLSKey)
		to.PeerURL, to.E2BListen = cmp.Or(given.PeerURL, to.PeerURL), cmp.Or(given.E2BListen, to.E2BListen)
		if flags.Changed("listen") {
			to.Listen = given.Listen
		}
		if flags.Changed("pool") {
			to.Pool = given.Pool
		}
		if flags.Changed("preload") {
			to.Preload = given.Preload
		}
		if err := serve(cmd.Context(), a, cfg); cmd.Context().Err() == nil { // a signal during the start is no failure
			return err
		}
		return nil
	}
	return cmd
}

func serve(ctx context.Context, a *app, cfg *config.Config) error {
	listener, err := server.Listen(&cfg.Server, note)
	if err != nil {
		return err
	}
	defer listener.CloseAll()
	s, err := a.open(ctx, server.Options{Mode: server.Daemon})
	if err != nil {
		return err
	}
	return s.Serve(ctx, listener, func(signInLink string) {
		fmt.Fprintf(os.Stderr, `
There is no token yet, and nothing gets in without one. In another terminal:

  TOKEN=$(glovebox token create me --role admin)
  curl -H "Authorization: Bearer $TOKEN" -d '{"code": "print(6*7)"}' %s/v1/runs

Or sign in to the web page as the admin %q. The link works once, within an hour:

  %s

`, cfg.Server.PublicURL, token.FirstAdmin, signInLink)
	})
}
