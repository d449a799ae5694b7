package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// BackUp copies the store and the sandboxes' disks to a new file. It makes a SQLite store beside the file, which then
// appears whole or not at all. If a disk cannot be had, the file is written without it, and the error says so.
func (s *Services) BackUp(ctx context.Context, file string) error {
	if _, err := os.Lstat(file); err == nil {
		return errors.New("it exists; choose a new name")
	}
	if last, err := s.Store.LastLink(ctx); err != nil {
		return err
	} else if last.Seq == 0 {
		return errors.New("the store is empty; check GLOVEBOX_HOME and --database")
	}
	folder, err := os.MkdirTemp(filepath.Dir(file), ".glovebox-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	backup, err := store.Open(ctx, store.Options{Home: folder})
	if err != nil {
		return err
	}
	var leftOut []error
	if err = s.Store.CopyTo(ctx, backup); err == nil {
		leftOut, err = s.Sandboxes.BackUpDisks(ctx, backup, folder)
	}
	// Closing folds SQLite's log into the file, and says nothing if the disk is too full for that.
	if err := errors.Join(err, backup.Close()); err != nil {
		return err
	}
	made := filepath.Join(folder, store.FileName)
	if _, err := os.Stat(made + "-wal"); err == nil {
		return errors.New("the file could not be completed; the disk may be full")
	}
	if err := os.Rename(made, file); err != nil || leftOut == nil {
		return err
	}
	return fmt.Errorf("the file was written, but lacks the files of these sandboxes:\n%w", errors.Join(leftOut...))
}

// Restored counts what Restore copied.
type Restored struct {
	Entries, Runs int64
	// Canceled is how many runs and workflow runs were open in the backup.
	Canceled int
}

// Restore verifies a backup and copies it into the store, which must be empty. Unless resume is set, it
// cancels open work. It works on a copy, so that the backup stays as it is whatever its age.
func (s *Services) Restore(ctx context.Context, file string, resume bool) (Restored, error) {
	if err := os.MkdirAll(s.Config.Home, 0o700); err != nil {
		return Restored{}, err
	}
	folder, err := os.MkdirTemp(s.Config.Home, "restore-")
	if err != nil {
		return Restored{}, err
	}
	defer os.RemoveAll(folder)
	if err := copyFile(filepath.Join(folder, store.FileName), file); err != nil {
		return Restored{}, err
	}
	backup, err := store.Open(ctx, store.Options{Home: folder})
	if err != nil {
		return Restored{}, fmt.Errorf("it is no backup that this binary can read: %w", errors.Unwrap(err))
	}
	defer backup.Close()
	report, err := audit.New(backup, folder).Verify(ctx, nil, "")
	switch {
	case err != nil:
		return Restored{}, err
	case !report.OK:
		return Restored{}, errors.New("it is damaged: " + report.Problem)
	case report.Entries == 0:
		return Restored{}, errors.New("it holds no record; `glovebox store backup` makes a file that does")
	}
	if err := s.Sandboxes.RenewDisks(ctx, backup); err != nil {
		return Restored{}, err
	}
	canceled := 0
	if !resume {
		if canceled, err = cancelOpenWork(ctx, backup); err != nil {
			return Restored{}, err
		}
	}
	err = backup.Write(ctx, func(tx *store.Tx) error {
		return tx.Audit(ctx, store.Event{Kind: "store.restored", Actor: runs.Local("cli").String(), Subject: fmt.Sprint("entry ", report.Entries)})
	})
	if err == nil {
		err = backup.CopyTo(ctx, s.Store)
	}
	return Restored{report.Entries, report.Runs, canceled}, err
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// cancelOpenWork ends all that has yet to happen, and returns how many runs that was.
func cancelOpenWork(ctx context.Context, s *store.Store) (n int, err error) {
	approvals, by := approval.New(approval.Options{Store: s}), runs.Local("cli")
	defer approvals.Close()
	service, operator := runs.New(runs.Options{Store: s, Approvals: approvals})
	flows := flow.New(flow.Options{Store: s, Runs: service, Approvals: approvals}, operator)
	open, err := s.OpenFlowRuns(ctx, "", "")
	if err != nil {
		return 0, err
	}
	for _, head := range open {
		if err := flows.Cancel(ctx, by, head.ID); err != nil && !errors.Is(err, runs.ErrConflict) { // it ended with its parent
			return 0, err
		}
	}
	n = len(open)
	for _, status := range []sandbox.Status{sandbox.StatusQueued, sandbox.StatusPending} {
		waiting, err := s.Runs(ctx, store.RunFilter{Status: string(status), Limit: 1 << 30})
		if err != nil {
			return 0, err
		}
		for _, run := range waiting {
			if err := service.Cancel(ctx, by, run.ID); err != nil {
				return 0, err
			}
		}
		n += len(waiting)
	}
	return n, service.Recover(ctx)
}
