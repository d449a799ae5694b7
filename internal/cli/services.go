package cli

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// services are the parts that commands call, wired together.
type services struct {
	config    *config.Config
	log       *slog.Logger
	store     *store.Store
	audit     *audit.Log
	runner    *sandbox.Runner
	approvals *approval.Service
	admission *admission.Controller
	health    *health.Monitor
	runs      *runs.Service
	queue     *runs.Queue
	sandboxes *sandboxes.Service
	flows     *flow.Engine
}

// wiring is how a command wants its services.
type wiring struct {
	// server is for a process that stays: quicker writes, a full log as
	// JSON, and no run before a probe.
	server   bool
	capacity admission.Capacity
	// noRecord opens no store, and gives only runner and runs.
	noRecord bool
	// brief is for a command whose every millisecond counts: see Options.Lazy and Store.Leave.
	brief bool
}

// services returns the services, opened on first use and closed when the
// command ends. Change the configuration, as policyFlags does, before this.
func (a *app) services(ctx context.Context) (*services, error) { return a.wire(ctx, wiring{}) }

func (a *app) wire(ctx context.Context, w wiring) (*services, error) {
	if a.wired != nil {
		return a.wired, nil
	}
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	s := &services{config: cfg, log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	if w.server {
		s.log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	if !w.noRecord {
		if err := a.wireRecord(ctx, s, w); err != nil {
			return nil, err
		}
	}
	shared := runnerConfig(cfg)
	shared.Progress = progress()
	s.runner = sandbox.New(shared)
	a.atExit(func() {
		if err := s.runner.Close(); err != nil {
			note("%v", err)
		}
	})
	s.admission = admission.New(w.capacity)
	s.health = health.New(health.Options{
		Store: s.store, Runner: s.runner, Profile: cfg.Profile, RequireProbe: w.server, ProbeRun: probe.OwnRunner(runnerConfig(cfg)), Log: s.log,
	})
	s.runs = runs.New(runs.Options{
		Store: s.store, Runner: s.runner, Profile: cfg.Profile, Index: publicIndex(shared.Index.URL),
		Admission: s.admission, Health: s.health, Approvals: s.approvals, Log: s.log,
	})
	stayAwake(s.admission.Running)
	if !w.noRecord {
		s.queue = runs.NewQueue(s.runs)
		s.sandboxes = sandboxes.New(sandboxes.Options{
			Store: s.store, Runs: s.runs, Runner: s.runner, Admission: s.admission, Health: s.health, Bounds: cfg.Kept, Log: s.log,
		})
		model, err := modelEndpoint(cfg)
		if err != nil {
			return nil, err
		}
		s.flows = flow.New(flow.Options{
			Store: s.store, Runs: s.runs, Safe: s.health.Safe, Model: model, Approvals: s.approvals, Credentials: s.credentials(),
			Network: shared.Network, Log: flowLog(s.log, w.server),
		})
	}
	a.wired = s
	return s, nil
}

// wireRecord opens the store and what stands on it alone.
func (a *app) wireRecord(ctx context.Context, s *services, w wiring) (err error) {
	cfg := s.config
	endpoint, headers := cfg.Telemetry.OTLP()
	if stop, err := telemetry.StartTraces(endpoint, headers, s.log); err != nil {
		s.log.Warn("no traces are sent", "error", err) // the variables may be meant for another program
	} else {
		a.atExit(stop)
	}

	s.store, err = store.Open(ctx, store.Options{Home: cfg.Home, URL: cmp.Or(a.database, cfg.Record.DatabaseURL()), Server: w.server, Lazy: w.brief})
	if err != nil {
		return err
	}
	if w.brief {
		a.atExit(s.store.Leave)
	} else {
		a.atExit(func() { s.store.Close() })
	}
	s.audit = audit.New(s.store, cfg.Home)
	if s.approvals, err = newApprovals(cfg, s.store, s.log); err != nil {
		return err
	}
	a.atExit(s.approvals.Close)
	return nil
}

func runnerConfig(cfg *config.Config) sandbox.Config {
	return sandbox.Config{Home: cfg.Home, Network: cfg.NetworkSettings(), Index: cfg.IndexSettings()}
}

// publicIndex is an index's URL as the record may keep it.
func publicIndex(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery = nil, ""
	return strings.TrimSuffix(strings.TrimSuffix(u.String(), "/"), "https://pypi.org/simple")
}

// atExit is defer for the whole command.
func (a *app) atExit(f func()) { a.closers = append(a.closers, f) }

func (a *app) close() {
	for _, f := range slices.Backward(a.closers) {
		f()
	}
}

// prune applies the retention settings, and returns how many runs it deleted.
func (s *services) prune(ctx context.Context) (int, error) {
	var cutoff time.Time
	if age := s.config.Record.MaxAge.Duration; age > 0 {
		cutoff = time.Now().Add(-age)
	}
	n, err := s.store.PruneRuns(ctx, cutoff, int64(s.config.Record.MaxSize), store.System().String())
	if err != nil {
		return n, err
	}
	if err := s.store.PruneFlowRuns(ctx, cutoff); err != nil {
		return n, err
	}
	return n, s.store.Shrink(ctx)
}

// pruneIfDue keeps retention going on a machine where no server runs.
func (s *services) pruneIfDue(ctx context.Context) {
	marker := filepath.Join(s.config.Home, "pruned")
	if info, err := os.Stat(marker); s.store == nil || (err == nil && time.Since(info.ModTime()).Abs() < pruneInterval) {
		return
	}
	_ = os.WriteFile(marker, []byte("This file's time is when retention was last applied.\n"), 0o600) // without it, only slower
	if _, err := s.prune(ctx); err != nil && ctx.Err() == nil {
		note("apply retention: %v", err)
	}
}

// withServices makes a command's RunE of a function that needs the services.
func withServices(a *app, run func(ctx context.Context, s *services, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := a.services(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
}
