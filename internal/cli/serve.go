package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/mcp"
	"github.com/glovebox/glovebox/internal/server/web"
	"github.com/glovebox/glovebox/internal/service/admission"
)

func serveCommand(a *app) *cobra.Command {
	var given config.Server
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API and the web page",
		Long: `Serve the HTTP API. The flags override [server] in the configuration file, which
has more settings. SIGTERM lets the runs in hand end, and then exits.`,
		Example: "  glovebox serve --pool 8 --preload pandas,matplotlib.pyplot",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&given.Listen, "listen", "127.0.0.1:8750", "the `address` to listen on")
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
		to.PeerURL = cmp.Or(given.PeerURL, to.PeerURL)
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
	profile, err := cfg.Profile("")
	if err != nil {
		return err
	}
	listener, address, err := listen(&cfg.Server)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := settlePeerURL(&cfg.Server, listener, address); err != nil {
		return err
	}
	settings := cfg.Server
	s, err := a.wire(ctx, wiring{server: true, capacity: admission.Capacity{
		Sandboxes: settings.MaxSandboxes, Queue: settings.Queue, Wait: settings.QueueWait.Duration, Backlog: settings.Backlog,
		Memory: cmp.Or(int64(settings.MemoryBudget), int64(settings.MaxSandboxes)*profile.Policy.Limits.Memory),
	}})
	if err != nil {
		return err
	}
	if err := s.join(ctx); err != nil {
		return err
	}
	if err := s.runs.Recover(ctx); err != nil {
		return err
	}
	if err := s.runner.Warm(profile.Policy, settings.Pool, settings.Preload); err != nil {
		return fmt.Errorf("start the pool: %w", err)
	}
	if probed, err := s.health.Probe(ctx, store.System(), profile); err != nil {
		return fmt.Errorf("probe the sandbox: %w", err)
	} else if !probed.OK {
		note("%v", s.health.Safe())
	}
	server := s.handler().HTTPServer()
	server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)

	s.queue.RegisterWorkers()
	s.approvals.RegisterWorkers()
	stopFlows := s.flows.Serve(ctx)
	stopJobs, err := s.store.StartJobs(ctx, slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	defer s.drain(server, stopJobs, stopFlows)
	defer s.startChores(ctx)()
	if err := s.welcome(ctx, address); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve: %w", err)
	case <-ctx.Done():
		return nil
	}
}

// handler returns every route of the server.
func (s *services) handler() *api.Server {
	server := api.New(api.Services{
		Store: s.store, Runs: s.runs, Queue: s.queue, Sandboxes: s.sandboxes, Admission: s.admission, Health: s.health,
		Audit: s.audit, Approvals: s.approvals, Flows: s.flows,
		Log: s.log, MaxBody: int64(s.config.Server.MaxBody),
	})
	server.Mount("/mcp", server.Require(store.RoleRun, "mcp", mcp.Handler(mcp.Options{
		Runs: s.runs, Sandboxes: s.sandboxes, Approvals: s.approvals, Log: s.log, PublicURL: s.config.Server.PublicURL,
		Forward: server.Forward, Broadcast: server.Broadcast,
	})))
	web.Mount(server, web.Options{PublicURL: s.config.Server.PublicURL, Profiles: s.config.ProfileNames()})
	return server
}

// drain takes no more work, gives what is in hand its time, and interrupts the rest.
func (s *services) drain(server *http.Server, stopJobs, stopFlows func(context.Context)) {
	limit := s.config.Server.Drain.Duration
	s.log.Info("draining", "limit", limit.String())
	// Answers and jobs get a moment more, to report the runs that were interrupted.
	after, cancel := context.WithTimeout(context.Background(), limit+5*time.Second)
	defer cancel()
	var rest sync.WaitGroup
	rest.Go(func() { stopFlows(after) })
	rest.Go(func() { stopJobs(after) })
	rest.Go(func() { _ = server.Shutdown(after) }) // Close ends what it leaves

	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	s.runs.Drain(ctx)
	s.sandboxes.Close()
	// With no run left, a request that is still open is a stream or a poll that has no end of its own.
	late := time.AfterFunc(2*time.Second, func() { server.Close() })
	defer late.Stop()
	rest.Wait()
	s.log.Info("stopped")
}
