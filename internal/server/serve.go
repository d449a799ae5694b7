package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/e2b"
	"github.com/glovebox/glovebox/internal/server/mcp"
	"github.com/glovebox/glovebox/internal/server/web"
)

// Serve answers requests on the listener until ctx ends, and then drains. SIGHUP reloads. The services
// must have been opened as a Daemon, after Listen. If no token exists when the server
// is ready, noToken is called with a link that signs the first admin in.
func (s *Services) Serve(ctx context.Context, listener *Listener, noToken func(signInLink string)) error {
	settings := s.Config.Server
	profile, err := s.Config.Profile("")
	if err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // never stopped, or one during the drain would end the process
	for _, problem := range s.Config.Problems() {
		s.Log.Warn("runs will fail under this configuration", "problem", problem)
	}
	if err := s.join(ctx); err != nil {
		return err
	}
	if err := s.Runs.Recover(ctx); err != nil {
		return err
	}
	if err := s.Runner.Warm(profile.Policy, settings.Pool, settings.Preload); err != nil {
		return fmt.Errorf("start the pool: %w", err)
	}
	if probed, err := s.Health.Probe(ctx, store.System(), profile); err != nil {
		return fmt.Errorf("probe the sandbox: %w", err)
	} else if !probed.OK {
		s.note("%v", s.Health.Safe())
	}
	s.maxBody.Store(s.Config.MaxBody())
	routes := s.handler()
	servers := map[*Listener]*http.Server{listener: api.HTTPServer(routes)}
	if listener.e2b != nil {
		ports, _ := settings.E2BPorts() // Listen has checked it
		servers[listener.e2b] = e2b.New(routes, ports)
		s.Log.Info("listening for E2B's SDKs", "url", listener.e2b.url)
	}

	s.Approvals.RegisterWorkers()
	stopRuns, stopFlows := s.Queue.Serve(ctx), s.Flows.Serve(ctx)
	stopJobs, err := s.Store.StartJobs(ctx, slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	if err != nil {
		return err
	}
	defer s.drain(servers, stopJobs, stopRuns, stopFlows)
	defer s.startPeriodicTasks(ctx)()
	if err := s.ready(ctx, listener.url, noToken); err != nil {
		return err
	}
	failed := make(chan error, len(servers))
	for listener, server := range servers {
		server.ErrorLog = slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn)
		go func() { failed <- server.Serve(listener) }()
	}
	for {
		select {
		case <-hangups:
			if err := s.reload(listener); err != nil {
				s.Log.Error("the configuration was not reloaded, and the old one stays", "error", err)
			}
		case err := <-failed:
			return fmt.Errorf("serve: %w", err)
		case <-ctx.Done():
			return nil
		}
	}
}

// ready says where the server is and, until there is a token, how to get in.
func (s *Services) ready(ctx context.Context, address string, noToken func(signInLink string)) error {
	tokens, err := s.Store.Tokens(ctx)
	if err != nil {
		return err
	}
	if err := savePublicURL(s.Config); err != nil {
		s.Log.Warn("the links that commands make may lead to another address", "error", err)
	}
	s.Log.Info("listening", "url", address, "listen", s.Config.Server.Listen, "pool", s.Config.Server.Pool)
	if len(tokens) > 0 {
		return nil
	}
	secret, err := token.FirstLink(ctx, s.Store, store.System(), LinkLife)
	if err == nil {
		noToken(web.SignInLink(s.Config.Server.PublicURL, secret))
	}
	return err
}

// handler returns every route of the server.
func (s *Services) handler() *api.Server {
	previews, _ := s.Config.Server.Previews() // Listen has checked it
	server := api.New(api.Services{
		Store: s.Store, Runs: s.Runs, Queue: s.Queue, Sandboxes: s.Sandboxes, Admission: s.Admission, Health: s.Health,
		Audit: s.Audit, Approvals: s.Approvals, Flows: s.Flows,
		Log: s.Log, Previews: previews,
		Profiles: func() []string { return s.current.Load().ProfileNames() }, MaxBody: s.maxBody.Load,
	})
	server.Mount("/mcp", server.Require(store.RoleRun, "mcp", mcp.Handler(mcp.Options{
		Runs: s.Runs, Sandboxes: s.Sandboxes, Approvals: s.Approvals, Requests: s.Requests, Log: s.Log, PublicURL: s.Config.Server.PublicURL,
		Forward: server.Forward, Broadcast: server.Broadcast, Preview: server.Preview,
	})))
	web.Mount(server, web.Options{PublicURL: s.Config.Server.PublicURL, Changes: s.Changes})
	return server
}

// drain takes no more work, gives the work under way its time, and interrupts the rest.
func (s *Services) drain(servers map[*Listener]*http.Server, stopWorkers ...func(context.Context)) {
	limit := s.Config.Server.Drain.Duration
	s.Log.Info("draining", "limit", limit.String())
	// Answers and jobs get a moment more, to report the runs that were interrupted.
	after, cancel := context.WithTimeout(context.Background(), limit+5*time.Second)
	defer cancel()
	var rest sync.WaitGroup
	for _, stop := range stopWorkers {
		rest.Go(func() { stop(after) })
	}
	for _, server := range servers {
		rest.Go(func() { _ = server.Shutdown(after) }) // Close ends what it leaves
	}

	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	s.Runs.Drain(ctx, s.Sandboxes.StopPaused)
	s.Sandboxes.Close()
	// With no run left, a request that is still open is a stream or a poll that has no end of its own.
	for _, server := range servers {
		defer time.AfterFunc(2*time.Second, func() { server.Close() }).Stop()
	}
	rest.Wait()
	s.Log.Info("stopped")
}
