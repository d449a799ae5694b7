// Package server wires Glovebox's services together, and runs the life of the HTTP server
// from listening to draining. Its folders are the entrances that it serves.
package server

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/credential"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/changes"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Services are the parts of one Glovebox process, wired together. They are the operator's:
// an entrance is handed only those that it needs.
type Services struct {
	Config      *config.Config
	Log         *slog.Logger
	Store       *store.Store
	Audit       *audit.Log
	Credentials *credential.Vault
	Runner      *sandbox.Runner
	Approvals   *approval.Service
	Requests    *requests.Service
	Admission   *admission.Controller
	Health      *health.Monitor
	Runs        *runs.Service
	Operator    runs.Operator
	Queue       *runs.Queue
	Changes     *changes.Service
	Sandboxes   *sandboxes.Service
	Flows       *flow.Engine

	// current has the profiles and the quotas: those of Config, until a reload.
	current atomic.Pointer[config.Config]
	maxBody atomic.Int64
	note    func(format string, args ...any)
	closers []func()
}

// Mode is the kind of process that the services are for.
type Mode int

// The modes.
const (
	// Command does what its user asks, with no bound on its sandboxes.
	Command Mode = iota
	// SingleRun is a Command whose every millisecond counts: see store.Options.Lazy and Store.Leave.
	SingleRun
	// Stdio serves one MCP host. It bounds its sandboxes, since a model can send many calls at once.
	Stdio
	// Daemon serves HTTP: it has quicker writes, a full log as JSON, a memory budget, and no run before a probe.
	Daemon
)

// Options say how a process wants its services.
type Options struct {
	Mode Mode
	// NoRecord opens no store, and gives only Runner, Admission, Health, Runs, Operator, and Changes to discard.
	NoRecord bool
	// Database, when set, is the URL of a PostgreSQL database to use in place of the configured store.
	Database string
	// Progress, when set, is told how the download of an image is going.
	Progress io.Writer
	// Note tells the user, in one line, of a problem that stops nothing.
	Note func(format string, args ...any)
}

// Open wires the services. It starts no sandbox and no worker. The caller must Close them.
func Open(ctx context.Context, cfg *config.Config, o Options) (*Services, error) {
	s := &Services{Config: cfg, note: o.Note, Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))}
	if o.Mode == Daemon {
		s.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	}
	if err := s.open(ctx, o); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Services) open(ctx context.Context, o Options) error {
	cfg := s.Config
	s.current.Store(cfg)
	s.Admission = admission.New(s.capacity(o.Mode))
	if !o.NoRecord {
		if err := s.openRecord(ctx, o); err != nil {
			return err
		}
	}
	shared := RunnerConfig(cfg)
	shared.Progress = o.Progress
	s.Runner = sandbox.New(shared)
	s.onClose(func() {
		if err := s.Runner.Close(); err != nil {
			s.note("%v", err)
		}
	})
	s.Health = health.New(health.Options{
		Store: s.Store, Runner: s.Runner, Profile: s.profile, RequireProbe: o.Mode == Daemon, ProbeRun: probe.OwnRunner(RunnerConfig(cfg)), Log: s.Log,
	})
	s.Runs, s.Operator = runs.New(runs.Options{
		Store: s.Store, Runner: s.Runner, Home: cfg.Home, Profile: s.profile, Index: publicIndex(shared.Index.URL),
		Admission: s.Admission, Health: s.Health, Approvals: s.Approvals, Requests: s.Requests, Log: s.Log,
	})
	s.Changes = changes.New(changes.Options{Store: s.Store, Approvals: s.Approvals, Home: cfg.Home, Note: s.note})
	if o.NoRecord {
		return nil
	}
	s.Queue = runs.NewQueue(s.Runs)
	s.Sandboxes = sandboxes.New(sandboxes.Options{
		Store: s.Store, Runs: s.Runs, Runner: s.Runner, Admission: s.Admission, Health: s.Health, Bounds: cfg.Kept, Home: cfg.Home, Log: s.Log,
	})
	model, err := ModelEndpoint(cfg)
	if err != nil {
		return err
	}
	s.Flows = flow.New(flow.Options{
		Store: s.Store, Runs: s.Runs, Safe: s.Health.Safe, Admission: s.Admission, Model: model, Approvals: s.Approvals, Credentials: s.Credentials,
		Network: shared.Network, Log: flowLog(s.Log, o.Mode == Daemon), Events: s.Log,
	}, s.Operator)
	return nil
}

func (s *Services) profile(name string) (config.Profile, error) {
	return s.current.Load().Profile(name)
}

// capacity is how much of [server] bounds a process in this mode.
func (s *Services) capacity(mode Mode) admission.Capacity {
	if mode != Stdio && mode != Daemon {
		return admission.Capacity{}
	}
	settings := s.Config.Server
	room := admission.Capacity{Sandboxes: settings.MaxSandboxes, Queue: settings.Queue, Backlog: settings.Backlog}
	if mode == Daemon {
		room.Wait, room.Memory, room.Requests = settings.QueueWait.Duration, s.Config.MemoryBudget(), settings.RequestsPerToken
		room.Workflows, room.WorkMemory = settings.MaxWorkflows, int64(settings.WorkMemory)
		room.Quota = func(token string) config.Quota { return s.current.Load().Quota(token) }
	}
	return room
}

// openRecord opens the store and what stands on it alone.
func (s *Services) openRecord(ctx context.Context, o Options) (err error) {
	cfg := s.Config
	if stop, err := telemetry.StartTraces(cfg.Telemetry.Endpoint, s.Log); err != nil {
		s.Log.Warn("no traces are sent", "error", err) // the variables may be meant for another program
	} else {
		s.onClose(stop)
	}

	s.Store, err = store.Open(ctx, store.Options{Home: cfg.Home, URL: cmp.Or(o.Database, cfg.Record.DatabaseURL()), Server: o.Mode == Daemon, Lazy: o.Mode == SingleRun})
	if err != nil {
		return err
	}
	if o.Mode == SingleRun {
		s.onClose(s.Store.Leave)
	} else {
		s.onClose(func() { s.Store.Close() })
	}
	s.Audit, s.Credentials = audit.New(s.Store, cfg.Home), credential.New(s.Store, cfg.Home)
	if s.Approvals, err = newApprovals(cfg, s.Store, s.Admission, s.Log); err != nil {
		return err
	}
	s.onClose(s.Approvals.Close)
	s.Requests = requests.New(requests.Options{Store: s.Store, Approvals: s.Approvals, Expiry: requestExpiry(cfg), Log: s.Log})
	return nil
}

// RunnerConfig is what the configuration says of every sandbox.
func RunnerConfig(cfg *config.Config) sandbox.Config {
	return sandbox.Config{Home: cfg.Home, Network: cfg.NetworkSettings(), Index: cfg.IndexSettings(), Pinned: cfg.PinnedIndexes(), MicroVM: cfg.MicroVMSettings()}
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

func (s *Services) onClose(f func()) { s.closers = append(s.closers, f) }

// Close destroys the sandboxes that are left, and then lets go of the store.
func (s *Services) Close() {
	for _, f := range slices.Backward(s.closers) {
		f()
	}
}

// ModelEndpoint is the model server that the operator has set, if any.
func ModelEndpoint(cfg *config.Config) (agent.Endpoint, error) {
	m, err := cfg.Model.Settled()
	return agent.Endpoint{
		URL: m.URL, Key: m.Key, Model: m.Name, ModelFrom: m.NameFrom,
		Timeout: m.Timeout.Duration, Retries: int(*m.Retries), MaxTurns: int(m.MaxTurns),
	}, err
}

// flowLog shows a command's user what consoleLog nodes write, which is below a warning.
func flowLog(log *slog.Logger, server bool) *slog.Logger {
	if server {
		return log
	}
	return slog.New(slog.NewTextHandler(os.Stderr, nil))
}
