package sandboxes

import (
	"context"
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

	instance *instance
	release  func()
}

// Release ends the lease. Calling it again does nothing.
func (l *Lease) Release() { l.release() }

// Acquire leases one of the caller's sandboxes. There can be many leases at once.
func (s *Service) Acquire(ctx context.Context, caller store.Caller, id string) (*Lease, error) {
	k, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	select {
	case <-k.started:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if k.box == nil {
		<-k.life.Done() // its failed start is about to say why
	}
	if err := s.health.Check(ctx, k.record.Profile, k.record.Policy); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.ended(); err != nil {
		return nil, err
	}
	k.leases++
	return &Lease{Kept: k.box, Shared: k.shared, instance: k, release: sync.OnceFunc(func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.leases--; k.leases == 0 && k.life.Err() == nil {
			k.idle.Reset(s.bounds.Idle.Duration)
		}
	})}, nil
}
