// Package sandboxes keeps sandboxes whose variables and files last from call to
// call: it bounds their number and age, and records their beginning and end.
package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Runs is the part of *runs.Service that settles a sandbox's policy and records its calls.
type Runs interface {
	Plan(context.Context, store.Caller, runs.Request) (*runs.Plan, error)
	RunIn(context.Context, store.Caller, runs.Request, runs.KeptSandbox, runs.UseFunc) (*store.Run, error)
	PlanCommand(context.Context, store.Caller, runs.Request, runs.KeptSandbox) (*runs.Plan, error)
	RunCommand(context.Context, *runs.Plan, *sandbox.Sandbox, runs.CommandOptions) (*store.Run, error)
	Get(ctx context.Context, caller store.Caller, id string) (*store.Run, error)
	Wait(ctx context.Context, caller store.Caller, id string) (*store.Run, error)
}

// Runner is the part of *sandbox.Runner that starts a kept sandbox.
type Runner interface {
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
	Log    *slog.Logger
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

	mu   sync.Mutex
	open map[string]*instance
}

// New returns a service. It starts nothing.
func New(o Options) *Service {
	return &Service{
		store: o.Store, runs: o.Runs, runner: o.Runner, admission: o.Admission, health: o.Health, bounds: o.Bounds,
		log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), open: map[string]*instance{},
	}
}

// Create starts a sandbox whose variables and files last from call to call. The
// request has no code; its Language is the default of the calls.
func (s *Service) Create(ctx context.Context, caller store.Caller, req runs.Request) (*store.Sandbox, error) {
	plan, err := s.runs.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if plan.NeedsApproval() {
		return nil, fmt.Errorf("%w: profile %s needs approval, and a reviewer cannot see what earlier calls left in a kept sandbox; use a throwaway run", runs.ErrForbidden, plan.Profile())
	}
	if err := s.health.Check(ctx, plan.Profile(), plan.Request().Policy); err != nil {
		return nil, err
	}
	k := s.newInstance(caller, plan)
	if err := s.reserve(k); err != nil {
		k.end(err)
		return nil, err
	}
	err = s.start(ctx, k, plan.Request())
	if err == nil && len(req.Files) > 0 {
		err = s.PutFiles(ctx, caller, k.record.ID, req.Files)
	}
	if err != nil {
		k.end(errors.New("it could not be started"))
		<-k.done
		return nil, err
	}
	return new(k.record), nil
}

func (s *Service) newInstance(caller store.Caller, plan *runs.Plan) *instance {
	req := plan.Request()
	k := &instance{done: make(chan struct{}), started: make(chan struct{}), record: store.Sandbox{
		ID: store.NewID("sbx"), Status: store.SandboxOpen, Owner: s.store.Owner(), Caller: caller,
		Profile: plan.Profile(), Policy: req.Policy, Requirements: req.Requirements,
		CreatedAt: store.Now(), ExpiresAt: store.Now().Add(s.bounds.MaxAge.Duration), IdleMS: s.bounds.Idle.Milliseconds(),
	}}
	k.shared = plan.Kept(k.record.ID)
	k.life, k.end = context.WithCancelCause(context.Background())
	return k
}

// reserve counts a sandbox against its token, and against the three quarters of
// the memory budget that kept ones may take. The rest is for throwaway runs.
func (s *Service) reserve(k *instance) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	own, memory, room := 0, k.record.Policy.Limits.Memory, s.admission.Capacity().Memory/4*3
	if s.bounds.PerToken == 0 {
		return fmt.Errorf("%w: kept sandboxes are turned off, by kept.per_token", runs.ErrForbidden)
	} else if room > 0 && memory > room {
		return &sandbox.RequestError{Field: "limits.memory_bytes",
			Reason: fmt.Sprintf("%d is more than the %d that kept sandboxes may take; ask for less, or raise server.memory_budget", memory, room)}
	}
	for _, other := range s.open {
		memory += other.record.Policy.Limits.Memory
		if other.record.Caller.ID == k.record.Caller.ID {
			own++
		}
	}
	switch {
	case own >= s.bounds.PerToken:
		return admission.Busy(true, fmt.Sprintf("this token has %d kept sandboxes, the most that kept.per_token allows, so delete one", own))
	case room > 0 && memory > room:
		return admission.Busy(false, "kept sandboxes have taken their share of server.memory_budget, so delete one or ask for less memory")
	}
	s.open[k.record.ID] = k
	return nil
}

func (s *Service) forget(k *instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, k.record.ID)
	close(k.done)
}

// local returns the sandbox with this ID if it lives in this process, or else nil.
func (s *Service) local(id string) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[id]
}

func (s *Service) save(ctx context.Context, b *store.Sandbox, by store.Caller) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.SaveSandbox(ctx, b, by.String()) })
}

func (s *Service) recordEnd(ctx context.Context, b store.Sandbox, why string) error {
	b.Status, b.EndedAt, b.Reason = store.SandboxEnded, store.Now(), why
	return s.save(ctx, &b, store.System())
}

// Close ends every sandbox of this process.
func (s *Service) Close() {
	defer s.commands.interrupt()()
	var all sync.WaitGroup
	s.mu.Lock()
	for _, k := range s.open {
		k.end(errors.New("Glovebox shut down")) //nolint:staticcheck // a name
		all.Go(func() { <-k.done })
	}
	s.mu.Unlock()
	all.Wait()
}

// Delete ends a kept sandbox, and a call that is under way in it. One
// that has already ended stays as it is.
func (s *Service) Delete(ctx context.Context, caller store.Caller, id string) error {
	k, err := s.find(ctx, caller, id, caller.Can(store.RoleAdmin))
	if errors.Is(err, sandbox.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	k.end(errors.New("it was deleted by " + caller.String()))
	<-k.done
	return nil
}
