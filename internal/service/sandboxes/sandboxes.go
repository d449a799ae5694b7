// Package sandboxes keeps sandboxes whose variables and files last from call to
// call: it bounds their number, age and disks, starts
// stopped ones again, keeps snapshots, and records each of these steps.
package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Runs is the part of *runs.Service that settles a sandbox's policy and records its calls.
type Runs interface {
	Plan(context.Context, store.Caller, runs.Request) (*runs.Plan, error)
	PlanRestart(context.Context, store.Caller, *store.Sandbox, runs.Override) (runs.Restart, error)
	RunIn(context.Context, store.Caller, runs.Request, runs.KeptSandbox, runs.UseFunc) (*store.Run, error)
	Upload(context.Context, store.Caller, []sandbox.File, runs.KeptSandbox, sandbox.Provenance, func(context.Context) error) error
	PlanIn(context.Context, store.Caller, runs.Request, runs.KeptSandbox) (*runs.Plan, error)
	RunCommand(context.Context, *runs.Plan, *sandbox.Sandbox, runs.CommandOptions) (*store.Run, error)
	Gate(id, profile string, caller store.Caller, policy sandbox.Policy) sandbox.Gate
	Get(ctx context.Context, caller store.Caller, id string) (*store.Run, error)
	Wait(ctx context.Context, caller store.Caller, id string) (*store.Run, error)
}

// Runner is the part of *sandbox.Runner that starts a kept sandbox, and reads the disk of one.
type Runner interface {
	ExportDisk(ctx context.Context, path string, owner sandbox.Policy, w io.Writer) error
	Keep(context.Context, sandbox.Request) (*sandbox.Kept, error)
}

// Health is the part of *health.Monitor that stops code while the probe fails.
type Health interface {
	Check(ctx context.Context, profile string, policy sandbox.Policy) error
}

// Options are a Service's parts.
type Options struct {
	Store     *store.Store
	Runs      Runs
	Runner    Runner
	Admission *admission.Controller
	Health    Health
	// Bounds limit the number and the life of kept sandboxes. Zero allows none.
	Bounds config.Kept
	// Home is the GLOVEBOX_HOME, which has the disks.
	Home string
	Log  *slog.Logger
}

// Service keeps sandboxes for callers. It is safe for concurrent use. Its methods
// return the errors of package runs, and sandbox.ErrGone for one that has ended.
type Service struct {
	store     *store.Store
	runs      Runs
	runner    Runner
	admission *admission.Controller
	health    Health
	bounds    config.Kept
	log       *slog.Logger
	commands  commandSet
	events    *prometheus.CounterVec

	home string
	// overrides maps a profile's name to what replaces its policy in this process.
	overrides map[string]runs.Override
	// balancing guards the sharing of tokens' quotas, and storing the copying of an archive into the store.
	balancing, storing sync.Mutex
	// diskless has the names of the profiles whose engine has refused a disk.
	diskless sync.Map

	mu     sync.Mutex
	homeID string
	closed bool
	open   map[string]*instance
}

// New returns a service. It starts nothing.
func New(o Options) *Service {
	return &Service{
		store: o.Store, runs: o.Runs, runner: o.Runner, admission: o.Admission, health: o.Health, bounds: o.Bounds, home: o.Home,
		log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), open: map[string]*instance{},
		events: telemetry.Counter("sandbox_events_total", "What has happened to kept sandboxes.", "event"),
	}
}

// RestartUnder makes an override the ceiling of those stopped sandboxes of a
// profile that this process starts. Call it before any other method.
func (s *Service) RestartUnder(profile string, override runs.Override) {
	s.overrides = map[string]runs.Override{profile: override}
}

// reserve counts a sandbox against its token until forget. It returns k or,
// if another call has begun to start the same sandbox, that one's instance.
func (s *Service) reserve(k *instance) (_ *instance, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.open[k.record.ID]; first != nil {
		return first, nil
	} else if s.bounds.PerToken == 0 {
		return nil, fmt.Errorf("%w: kept sandboxes are turned off, by kept.per_token", runs.ErrForbidden)
	} else if s.closed {
		return nil, admission.Busy(false, "the server is shutting down")
	} else if k.release, err = s.admission.Keep(k.record.Caller, k.policy.Limits.Memory, s.bounds.PerToken); err != nil {
		return nil, err
	}
	s.open[k.record.ID] = k
	return k, nil
}

func (s *Service) forget(k *instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, k.record.ID)
	k.release()
	close(k.done)
}

// local returns the sandbox with this ID if it lives in this process, or else nil.
func (s *Service) local(id string) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[id]
}

// stop ends an instance, if there is one, and returns once that is in the record.
func (k *instance) stop(why error) {
	if k != nil {
		k.end(why)
		<-k.done
	}
}

// StopPaused begins Close for the paused sandboxes, whose runs can end in no other way.
func (s *Service) StopPaused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.open {
		if k.isPaused() {
			k.end(errShutdown)
		}
	}
}

// Close ends every sandbox of this process. The persistent ones only stop.
func (s *Service) Close() {
	defer s.commands.interrupt()()
	var all sync.WaitGroup
	s.mu.Lock()
	s.closed = true
	for _, k := range s.open {
		all.Go(func() { k.stop(errShutdown) })
	}
	s.mu.Unlock()
	all.Wait()
}

// Delete ends a kept sandbox, and a call that is under way in it, and removes
// its files. One that has already ended stays as it is.
func (s *Service) Delete(ctx context.Context, caller store.Caller, id string) error {
	k, b, err := s.find(ctx, caller, id, caller.Can(store.RoleAdmin))
	if errors.Is(err, sandbox.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	why := "it was deleted by " + caller.String()
	if k.stop(errors.New(why)); b.Persistent {
		return s.discard(ctx, id, why, always)
	}
	return nil
}
