package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Lease is the use of a running sandbox, which is not idle until Release. It
// takes no place among the sandboxes that run code, since it may last for hours.
type Lease struct {
	Kept   *sandbox.Kept
	Shared runs.KeptSandbox
	// Warnings are for the answer to the call that took the lease.
	Warnings []string

	// caller has its token's present role and profiles, which the record does not keep.
	caller   store.Caller
	service  *Service
	instance *instance
	released sync.Once
}

// Acquire leases one of the caller's sandboxes, and starts it if it is stopped. There can be many leases at once.
func (s *Service) Acquire(ctx context.Context, caller store.Caller, id string) (*Lease, error) {
	lease, err := s.acquire(ctx, caller, id)
	if err == nil {
		lease.Warnings = lease.instance.takeWarnings()
	}
	return lease, err
}

// acquire is Acquire, but leaves the warnings for a later answer.
func (s *Service) acquire(ctx context.Context, caller store.Caller, id string) (*Lease, error) {
	k, err := s.wake(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if err := s.checkHealth(ctx, k); err != nil {
		return nil, err
	}
	s.balanceIfDue(ctx, k)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.ended(); err != nil {
		return nil, err
	} else if k.paused {
		return nil, pausedError(id)
	}
	k.leases++
	return &Lease{Kept: k.box, Shared: k.shared, caller: caller, service: s, instance: k}, nil
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() {
	l.released.Do(func() {
		l.instance.mu.Lock()
		defer l.instance.mu.Unlock()
		l.instance.leases--
		l.service.touch(l.instance)
	})
}

// Explain puts an error of the leased sandbox in the service's terms.
func (l *Lease) Explain(err error) error { return l.service.explain(l.instance, err) }

func (s *Service) explain(k *instance, err error) error {
	switch {
	case errors.Is(err, sandbox.ErrPaused):
		return pausedError(k.record.ID)
	case errors.Is(err, sandbox.ErrGone):
		k.end(errDied)
		return k.ended()
	}
	return s.explainQuota(k, err)
}

// ErrNotRunning marks those conflicts that come of a sandbox being paused, or stopping during a call.
var ErrNotRunning = errors.New("the sandbox is not running")

type notRunningError struct{ error }

func (e notRunningError) Unwrap() []error { return []error{e.error, ErrNotRunning} }

func pausedError(id string) error {
	return notRunningError{fmt.Errorf("%w: sandbox %s is paused; resume it first", runs.ErrConflict, id)}
}

func (k *instance) takeWarnings() (warnings []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	warnings, k.warnings = k.warnings, nil
	return warnings
}

func (s *Service) checkHealth(ctx context.Context, k *instance) error {
	if k.shared.Refusal() != nil { // its own profile may be gone
		return s.health.Check(ctx, "", k.policy)
	}
	return s.health.Check(ctx, k.record.Profile, k.policy)
}

// awaitStart returns a failure once the instance has gone, or else the caller's next call would find it, and fail with it.
func (k *instance) awaitStart(ctx context.Context) error {
	select {
	case <-k.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if k.startErr != nil {
		select {
		case <-k.done:
		case <-ctx.Done():
		}
	}
	return k.startErr
}

// wake returns the caller's sandbox once it is up. Calls that find it stopped share one start.
func (s *Service) wake(ctx context.Context, caller store.Caller, id string) (*instance, error) {
	for {
		k, b, err := s.find(ctx, caller, id, false)
		if err == nil && k == nil {
			k, err = s.restart(ctx, caller, b)
		}
		if err == nil {
			err = k.awaitStart(ctx)
		}
		if err != nil {
			return nil, err
		}
		if !k.record.Persistent {
			return k, nil
		}
		if k.box.Check(); k.life.Err() == nil && k.box.Err() == nil {
			return k, nil
		}
		select { // it is stopping, and its disk must be free before it starts again
		case <-k.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
