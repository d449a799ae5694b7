package sandboxes

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// A sandbox with a store.Timeout is never idle. The record alone says when its time is over:
// an instance follows that while it runs, and reconcile does for a stopped one.

const (
	// DefaultTimeout is for a caller who names none, and the least that a resumed sandbox gets.
	DefaultTimeout = 5 * time.Minute
	// slowStart is a start that takes enough of a timeout for that to be set again, as an install can.
	slowStart = 500 * time.Millisecond
)

// longestTimeout returns the most that a sandbox can be given now, and the setting that says so.
func (s *Service) longestTimeout(b *store.Sandbox) (time.Duration, string) {
	if left := s.lifeLeft(b); !b.Persistent && left < s.bounds.MaxAge.Duration {
		return left, "kept.max_life"
	}
	return s.bounds.MaxAge.Duration, "kept.max_age"
}

// timeoutFrom returns when a timeout of this length would pass. The default is cut to what the bounds allow.
func (s *Service) timeoutFrom(b *store.Sandbox, length time.Duration) (time.Time, error) {
	most, setting := s.longestTimeout(b)
	if length < 0 || length > most.Round(time.Second) && length != DefaultTimeout {
		return time.Time{}, spec.Invalid("timeout", "must be between 0 and %s, which is what %s allows", most.Round(time.Second), setting)
	}
	return store.Now().Add(min(length, most)), nil
}

// giveTimeout gives a new record the timeout that was asked for, if any.
func (s *Service) giveTimeout(b *store.Sandbox, asked *store.Timeout) (err error) {
	if asked == nil {
		return nil
	} else if asked.Action == store.TimeoutStop && !b.Persistent {
		return errNoDisk
	}
	b.Timeout = new(*asked)
	b.Timeout.At, err = s.timeoutFrom(b, time.Duration(asked.LengthMS)*time.Millisecond)
	return err
}

var errNoDisk = &sandbox.RequestError{Field: "memory", Reason: "must be kept, since the profile's engine gives the sandbox no disk and its files are in memory"}

// beginTimeout has a new sandbox follow its timeout, now that it is ready.
func (s *Service) beginTimeout(ctx context.Context, k *instance) error {
	defer k.noteTimeout()
	if k.record.Timeout == nil || time.Since(k.record.CreatedAt) < slowStart {
		return nil
	}
	return s.update(ctx, k.record.ID, func(_ *store.Tx, b *store.Sandbox) error {
		s.restartTimeout(b, 0)
		return nil
	})
}

// moveTimeout sets a row's timeout. One that is not persistent may then stay paused for as long as a persistent one.
func (s *Service) moveTimeout(b *store.Sandbox, at time.Time) {
	b.Timeout.At, b.Timeout.Lifted = at, false
	if b.Persistent {
		s.renew(b)
		return
	}
	most, _ := s.longestTimeout(b)
	b.ExpiresAt = later(b.ExpiresAt, store.Now().Add(most))
}

// restartTimeout gives a row's timeout its last length again, or the least if that is more.
func (s *Service) restartTimeout(b *store.Sandbox, least time.Duration) {
	most, _ := s.longestTimeout(b)
	s.moveTimeout(b, store.Now().Add(min(most, max(least, time.Duration(b.Timeout.LengthMS)*time.Millisecond))))
}

func (s *Service) resumeTimeout(b *store.Sandbox) {
	if b.Timeout != nil {
		s.restartTimeout(b, DefaultTimeout)
	}
}

func (s *Service) liftTimeout(b *store.Sandbox) {
	if b.Timeout != nil {
		if b.Timeout.Lifted = true; b.Persistent {
			s.renew(b)
		}
	}
}

// noteTimeout tells an instance, if there is one, that the timeout in its record has changed.
func (k *instance) noteTimeout() {
	if k != nil && k.record.Timeout != nil {
		select {
		case k.timeoutChanged <- struct{}{}:
		default:
		}
	}
}

// followTimeout carries out a timeout that is due, or else returns when to look again.
func (s *Service) followTimeout(k *instance) <-chan time.Time {
	b, err := s.store.Sandbox(k.life, k.record.ID)
	switch {
	case err != nil:
	case b.Timeout.Lifted:
		return nil
	case !b.Timeout.Due():
		most, _ := s.longestTimeout(b)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.deadline = later(k.deadline, time.Now().Add(most))
		k.setClock()
		return time.After(time.Until(b.Timeout.At))
	case b.Timeout.Action == store.TimeoutPause:
		err = s.setPaused(k.life, store.System(), k, true)
	default:
		k.end(errTimedOut)
	}
	if err != nil && k.life.Err() == nil {
		s.log.Error("follow a sandbox's timeout", "sandbox", k.record.ID, "error", err)
		return time.After(time.Second)
	}
	return nil
}

// awaitsDeletion says that a timeout is due, and has only a stopped sandbox's files left to delete.
func awaitsDeletion(b *store.Sandbox) bool {
	return b.Status == store.SandboxOpen && b.State == store.SandboxStopped && b.Timeout.Due() && b.Timeout.Action == store.TimeoutDelete
}

// deleteIfTimedOut removes the files of an instance that its timeout has ended. After a failure, Sweep does.
func (s *Service) deleteIfTimedOut(k *instance) {
	if k.record.Persistent && errors.Is(context.Cause(k.life), errTimedOut) && k.record.Timeout.Action == store.TimeoutDelete {
		if err := s.discard(context.Background(), k.record.ID, errTimedOut.Error(), awaitsDeletion); err != nil {
			s.log.Error("delete a sandbox whose timeout has passed", "sandbox", k.record.ID, "error", err)
		}
	}
}

// SetTimeout has the timeout of a sandbox that has one, and is not suspended, pass after this length of time, be that sooner or later.
func (s *Service) SetTimeout(ctx context.Context, caller store.Caller, id string, length time.Duration) error {
	return s.setTimeout(ctx, caller, id, length, true)
}

func (s *Service) setTimeout(ctx context.Context, caller store.Caller, id string, length time.Duration, mayShorten bool) error {
	if _, _, err := s.findWithTimeout(ctx, caller, id); err != nil {
		return err
	}
	defer func() { s.local(id).noteTimeout() }()
	return s.update(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		at, err := s.timeoutFrom(b, length)
		if b.Suspended() {
			return pausedError(id)
		} else if err != nil || !mayShorten && at.Before(b.Timeout.At) {
			return err
		}
		b.Timeout.LengthMS = length.Milliseconds()
		s.moveTimeout(b, at)
		return s.audit(ctx, tx, "sandbox.timeout_set", caller, id, "at", at.Format(time.RFC3339))
	})
}

func (s *Service) findWithTimeout(ctx context.Context, caller store.Caller, id string) (*instance, *store.Sandbox, error) {
	k, b, err := s.find(ctx, caller, id, false)
	if err == nil && b.Timeout == nil {
		err = &sandbox.RequestError{Field: "timeout", Reason: "the sandbox was not created with one"}
	}
	return k, b, err
}

// Suspend pauses a sandbox that has a timeout, until it is woken. Without its memory it is stopped, and keeps only its files.
func (s *Service) Suspend(ctx context.Context, caller store.Caller, id string, keepMemory bool) error {
	k, b, err := s.findWithTimeout(ctx, caller, id)
	if err == nil && k != nil {
		err = k.awaitStart(ctx)
	}
	switch {
	case err != nil:
		return err
	case !keepMemory && !b.Persistent:
		return errNoDisk
	case !b.Persistent || keepMemory && k != nil && k.running() != nil:
		return s.setPaused(ctx, caller, k, true)
	}
	err = s.update(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		s.liftTimeout(b)
		return s.audit(ctx, tx, "sandbox.paused", caller, id)
	})
	if err == nil {
		k.stop(errors.New("it was paused, without its memory, by " + caller.String()))
	}
	return err
}

// Wake makes sure that a sandbox with a timeout runs, for this length of time if it was suspended, and otherwise for at least that.
func (s *Service) Wake(ctx context.Context, caller store.Caller, id string, length time.Duration) error {
	b, err := s.get(ctx, caller, id)
	if err == nil {
		_, err = s.timeoutFrom(b, length)
	}
	if err == nil {
		_, err = s.resume(ctx, caller, id)
	}
	if err != nil {
		return err
	}
	return s.setTimeout(ctx, caller, id, length, b.Suspended())
}

// Ready returns nil if a call can go into a sandbox. It resumes one that is suspended and wakes on use, and refuses any other such.
func (s *Service) Ready(ctx context.Context, caller store.Caller, id string) error {
	k, _, err := s.find(ctx, caller, id, false)
	if err != nil {
		return err
	}
	if k != nil && k.running() != nil {
		k.pausing.Lock() // a resume that is under way may be this call's to share
		paused := k.isPaused()
		if k.pausing.Unlock(); !paused {
			return nil
		}
	} else if k != nil && k.life.Err() != nil {
		<-k.done // the record then says whether it has ended or stopped
	}
	switch b, err := s.get(ctx, caller, id); {
	case err != nil:
		return err
	case b.Status == store.SandboxEnded:
		return gone(id, b.Reason)
	case b.Timeout != nil && b.Timeout.WakeOnUse:
		_, err = s.resume(ctx, caller, id)
		return err
	case b.Suspended():
		return pausedError(id)
	}
	return nil
}
