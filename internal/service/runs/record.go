package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/sandbox"
)

// writer is Store.Write or Store.WriteDurable.
type writer func(context.Context, func(*store.Tx) error) error

// create stores a new run's input files, and then has save write the run.
func (s *Service) create(ctx context.Context, run *store.Run, write writer, save func(*store.Tx) error) error {
	in := run.Request
	err := s.store.Ready()
	if err == nil {
		err = s.admission.CheckStorage(ctx, s.store, s.store.Reader, run.Caller, sizeOf(in.Files)+int64(len(in.Code)+len(in.Params)+len(in.StdinText)))
	}
	if err == nil {
		err = s.putFiles(ctx, run.ID, in.Files)
	}
	if err == nil {
		err = write(ctx, func(tx *store.Tx) error {
			if err := checkRepeat(ctx, tx.Reader, run); err != nil {
				return err
			}
			return save(tx)
		})
	}
	if err != nil && len(run.Request.Files) > 0 {
		s.dropFiles(context.WithoutCancel(ctx), run.ID)
	}
	if errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("the run was refused because it cannot be recorded: %w", err)
	}
	return err
}

// accept stores a new run that will wait. Save writes it, as queued or pending.
func (s *Service) accept(ctx context.Context, p *Plan, save func(*store.Tx) error) (*store.Run, error) {
	if err := s.health.Check(ctx, p.run.Profile, p.request.Policy); err != nil {
		return nil, err
	}
	if err := s.admission.Possible(p.run.Caller, p.demand()); err != nil {
		return nil, err
	}
	err := s.create(ctx, p.run, s.store.WriteDurable, func(tx *store.Tx) error {
		if err := s.admission.CheckBacklog(ctx, tx, p.run.Caller, false); err != nil {
			return err
		}
		return save(tx)
	})
	if err != nil {
		return nil, err
	}
	return p.run, nil
}

func (s *Service) putFiles(ctx context.Context, id string, files []sandbox.File) error {
	for _, f := range files {
		if err := s.store.PutFile(ctx, id, f); err != nil {
			return err
		}
	}
	return nil
}

// dropFiles tidies up the files that never reached the record.
func (s *Service) dropFiles(ctx context.Context, id string) {
	if err := s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropBlobs(ctx, id) }); err != nil {
		s.log.Warn("drop the files of a run", "run", id, "error", err)
	}
}

// putOutputs stores the files that a run has at its end. Those that there is no room for are taken out of it.
func (s *Service) putOutputs(ctx context.Context, run *store.Run) error {
	files := slices.Concat(run.Inputs()[len(run.Request.Files):], run.Files) // the other inputs are stored already
	if len(files) == 0 {
		return nil
	}
	err := s.admission.CheckStorage(ctx, s.store, s.store.Reader, run.Caller, sizeOf(files))
	if err == nil {
		err = s.putFiles(ctx, store.OutputsOf(run.ID), files)
	}
	if !admission.IsStorage(err) {
		return err
	}
	s.dropFiles(ctx, store.OutputsOf(run.ID))
	if stdin := run.Request.Stdin; stdin != nil {
		run.Request.Stdin = &sandbox.File{Path: stdin.Path, Size: stdin.Size} // as for one that is too long to keep
	}
	if len(run.Files) > 0 {
		loseOutputs(run, err)
	}
	return nil
}

// outageTimeout is how long a result waits for a database that is restarting.
const outageTimeout = 30 * time.Second

// finish records how a run ended. A result that cannot be recorded is not given
// out, and Recover will mark its run as interrupted.
func (s *Service) finish(ctx context.Context, run *store.Run) error {
	save := func() error {
		if err := s.putOutputs(ctx, run); err != nil {
			return err
		}
		return s.store.Write(ctx, func(tx *store.Tx) error { return s.held.saveEnded(ctx, tx, run, run.Caller) })
	}
	err := save()
	if errors.Is(err, store.ErrUnavailable) {
		for deadline := time.Now().Add(outageTimeout); s.store.Ping(ctx) != nil && time.Now().Before(deadline); {
			time.Sleep(pollInterval)
		}
		err = save()
	}
	if err != nil {
		return fmt.Errorf("run %s ended, but its result cannot be recorded and is withheld: %w", run.ID, err)
	}
	return nil
}
