package runs

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// ErrShutdown, as the cause of a context's end, has a run recorded as interrupted and not as canceled.
var ErrShutdown = errors.New("the server shut down before the run ended")

// Cancel ends a run, whichever process has it, and returns without waiting for
// its sandbox to go. A run that has already ended stays as it is.
func (s *Service) Cancel(ctx context.Context, caller Caller, id string) error {
	run, err := s.Get(ctx, caller, id)
	if err != nil {
		return err
	}
	if run.Caller.ID != caller.ID && !caller.Can(store.RoleAdmin) {
		return fmt.Errorf("%w: only the token that started a run, or an admin, can cancel it", ErrForbidden)
	}
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		if run, err = tx.Run(ctx, id); err != nil || !run.Open() {
			return err
		}
		if run.Status != sandbox.StatusRunning {
			end(run, sandbox.StatusCanceled, "")
			return s.held.saveEnded(ctx, tx, run, caller)
		}
		if err := tx.AskCancel(ctx, id); err != nil {
			return err
		}
		return tx.Audit(ctx, store.Event{Kind: "run.cancel_asked", Actor: caller.String(), Subject: id})
	})
	// Even if the store is failing: stopping code must not depend on it.
	if cancel := s.active.canceler(id); cancel != nil {
		cancel(nil)
	}
	return err
}

// endIf ends a run that has no result, if its state still calls for that.
func (s *Service) endIf(ctx context.Context, id string, status sandbox.Status, why string, actor Caller, due func(store.RunState) bool) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		if state, err := tx.RunState(ctx, id); err != nil || !due(state) {
			return err
		}
		run, err := tx.Run(ctx, id)
		if err != nil {
			return err
		}
		end(run, status, why)
		if err := tx.DropBlobs(ctx, store.OutputsOf(id)); err != nil { // they may be what filled the disk
			return err
		}
		return s.held.saveEnded(ctx, tx, run, actor)
	})
}

// Recover marks as interrupted the runs whose process has died, and those whose
// end this one failed to record. They are never run again: they may have had effects.
func (s *Service) Recover(ctx context.Context) error {
	running, err := s.store.RunningRuns(ctx)
	if err != nil {
		return err
	}
	for _, seen := range running {
		why := "the process that ran it died before it ended"
		alive, err := s.store.Alive(ctx, seen.Owner)
		if seen.Owner == s.store.Owner() {
			why, alive = "its result could not be recorded", s.active.canceler(seen.ID) != nil
		}
		if err == nil && !alive {
			err = s.endIf(ctx, seen.ID, sandbox.StatusInterrupted, why, store.System(), func(state store.RunState) bool {
				return state.Status == sandbox.StatusRunning
			})
		}
		if err != nil {
			return fmt.Errorf("recover run %s: %w", seen.ID, err)
		}
	}
	return nil
}

// Drain admits nothing more, and returns when the active runs have ended. When
// ctx ends it interrupts them. Queued runs stay in the store for the next server.
// A run in a paused sandbox cannot obey an interruption, so Drain then calls stopPaused.
func (s *Service) Drain(ctx context.Context, stopPaused func()) {
	s.admission.Close()
	s.active.wait(ctx, stopPaused)
}
