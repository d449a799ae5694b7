package sandboxes

import (
	"context"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// startClock sets the timer that ends an instance which is idle or too old.
func (s *Service) startClock(k *instance) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.record.Persistent {
		k.deadline = later(k.deadline, time.Now().Add(s.bounds.MaxAge.Duration))
	} else {
		k.deadline = later(k.deadline, k.record.ExpiresAt)
	}
	k.clock = time.AfterFunc(s.bounds.Idle.Duration, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		switch now := time.Now(); {
		case !now.Before(k.deadline):
			k.end(fmt.Errorf("it reached its maximum age of %s, and any extension", s.bounds.MaxAge))
		case k.isIdle() && !now.Before(k.idleAt):
			k.end(fmt.Errorf("it had no call for %s", s.bounds.Idle))
		default:
			k.setClock()
		}
	})
	s.touch(k)
}

// isIdle says that the time without a call counts. The caller holds k.mu.
func (k *instance) isIdle() bool { return k.leases == 0 && !k.paused && k.record.Timeout == nil }

// touch starts the time of idleness again. The caller holds k.mu.
func (s *Service) touch(k *instance) {
	k.idleAt = later(k.idleAt, time.Now().Add(s.bounds.Idle.Duration))
	k.setClock()
}

// setClock has the timer fire when the instance could next end. The caller holds k.mu.
func (k *instance) setClock() {
	next := k.deadline
	if k.isIdle() && k.idleAt.Before(next) {
		next = k.idleAt
	}
	if k.clock != nil && k.life.Err() == nil {
		k.clock.Reset(time.Until(next))
	}
}

// lifeLeft is how far a sandbox that is not persistent can still be extended.
func (s *Service) lifeLeft(b *store.Sandbox) time.Duration {
	return time.Until(b.CreatedAt.Add(max(s.bounds.MaxLife.Duration, s.bounds.MaxAge.Duration)))
}

// Extend keeps a sandbox from being idle or too old for ttl from now. It never shortens a life, and does not start
// a stopped sandbox. A persistent one's files are kept for a whole retention, and it runs for at most kept.max_age more.
func (s *Service) Extend(ctx context.Context, caller store.Caller, id string, ttl time.Duration) (*store.Sandbox, error) {
	k, b, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	most, setting := s.lifeLeft(b), "kept.max_life"
	runFor, keepFor := ttl, ttl
	if b.Persistent {
		most, setting = s.bounds.Retention.Duration, "kept.retention"
		runFor, keepFor = min(ttl, s.bounds.MaxAge.Duration), most
	}
	if ttl <= 0 || ttl > most {
		return nil, spec.Invalid("ttl_ms", "must be between 1 and %d, which is what %s allows", most.Milliseconds(), setting)
	}
	now := store.Now()
	err = s.update(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		b.ExpiresAt = later(b.ExpiresAt, now.Add(keepFor))
		if b.Timeout != nil && !b.Suspended() {
			s.moveTimeout(b, later(b.Timeout.At, now.Add(runFor)))
		}
		return s.audit(ctx, tx, "sandbox.extended", caller, id, "expires_at", b.ExpiresAt.Format(time.RFC3339))
	})
	if err != nil {
		return nil, err
	}
	if k != nil {
		k.mu.Lock()
		k.deadline, k.idleAt = later(k.deadline, now.Add(runFor)), later(k.idleAt, now.Add(runFor))
		k.setClock()
		k.mu.Unlock()
	}
	return s.Get(ctx, caller, id)
}

// Pause freezes a sandbox with its processes and variables, and keeps it from idling. A stopped one stays stopped.
func (s *Service) Pause(ctx context.Context, caller store.Caller, id string) (*store.Sandbox, error) {
	k, _, err := s.find(ctx, caller, id, false)
	if err == nil && k != nil {
		err = s.setPaused(ctx, caller, k, true)
	}
	if err != nil {
		return nil, err
	}
	return s.Get(ctx, caller, id)
}

// Resume lets a paused sandbox go on, and starts a stopped one. The warnings are those of a Lease.
func (s *Service) Resume(ctx context.Context, caller store.Caller, id string) (b *store.Sandbox, warnings []string, err error) {
	k, err := s.resume(ctx, caller, id)
	if err != nil {
		return nil, nil, err
	}
	b, err = s.Get(ctx, caller, id)
	return b, k.takeWarnings(), err
}

func (s *Service) resume(ctx context.Context, caller store.Caller, id string) (*instance, error) {
	k, err := s.wake(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return k, s.setPaused(ctx, caller, k, false)
}

func (s *Service) setPaused(ctx context.Context, caller store.Caller, k *instance, paused bool) error {
	if err := k.awaitStart(ctx); err != nil {
		return err
	}
	k.pausing.Lock()
	defer k.pausing.Unlock()
	if k.isPaused() == paused {
		return nil
	}
	state, kind, change := store.SandboxPaused, "sandbox.paused", k.box.Sandbox().Pause
	if !paused {
		state, kind, change = store.SandboxRunning, "sandbox.resumed", k.box.Sandbox().Resume
		if err := s.checkHealth(ctx, k); err != nil {
			return err
		}
	}
	err := s.update(ctx, k.record.ID, func(tx *store.Tx, b *store.Sandbox) error {
		if err := k.ended(); err != nil { // its stop may be in the record already
			return err
		}
		if b.State = state; paused {
			s.liftTimeout(b)
		} else {
			s.resumeTimeout(b)
		}
		return s.audit(ctx, tx, kind, caller, b.ID)
	})
	if err != nil {
		return err
	}
	k.mu.Lock()
	k.paused = paused
	s.touch(k)
	k.mu.Unlock()
	if paused {
		s.detachPaused(k.record.ID)
	}
	k.noteTimeout()
	return s.explain(k, change())
}

func (k *instance) isPaused() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.paused
}
