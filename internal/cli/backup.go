package cli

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

// backUp makes a SQLite store beside the file, which then appears whole or not at all.
func (s *services) backUp(ctx context.Context, file string) error {
	if _, err := os.Lstat(file); err == nil {
		return errors.New("it exists; choose a new name")
	}
	if last, err := s.store.LastLink(ctx); err != nil {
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
	// Closing folds SQLite's log into the file, and says nothing if the disk is too full for that.
	if err := errors.Join(s.store.CopyTo(ctx, backup), backup.Close()); err != nil {
		return err
	}
	made := filepath.Join(folder, store.FileName)
	if _, err := os.Stat(made + "-wal"); err == nil {
		return errors.New("the file could not be completed; the disk may be full")
	}
	return os.Rename(made, file)
}

// restore works on a copy, so that the backup stays as it is whatever its age.
func (s *services) restore(ctx context.Context, file string, resume bool) error {
	if err := os.MkdirAll(s.config.Home, 0o700); err != nil {
		return err
	}
	folder, err := os.MkdirTemp(s.config.Home, "restore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if err := copyFile(filepath.Join(folder, store.FileName), file); err != nil {
		return err
	}
	backup, err := store.Open(ctx, store.Options{Home: folder})
	if err != nil {
		return fmt.Errorf("it is no backup that this binary can read: %w", errors.Unwrap(err))
	}
	defer backup.Close()
	report, err := audit.New(backup, folder).Verify(ctx, nil, "")
	switch {
	case err != nil:
		return err
	case !report.OK:
		return errors.New("it is damaged: " + report.Problem)
	case report.Entries == 0:
		return errors.New("it holds no record; `glovebox store backup` makes a file that does")
	}
	canceled := 0
	if !resume {
		if canceled, err = cancelOpenWork(ctx, backup); err != nil {
			return err
		}
	}
	err = backup.Write(ctx, func(tx *store.Tx) error {
		return tx.Audit(ctx, store.Event{Kind: "store.restored", Actor: runs.Local("cli").String(), Subject: fmt.Sprint("entry ", report.Entries)})
	})
	if err == nil {
		err = backup.CopyTo(ctx, s.store)
	}
	if err == nil {
		fmt.Printf("restored %d entries and %d runs; canceled %d that were open\n", report.Entries, report.Runs, canceled)
	}
	return err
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
	service := runs.New(runs.Options{Store: s, Approvals: approvals})
	flows := flow.New(flow.Options{Store: s, Runs: service, Approvals: approvals})
	open, err := s.OpenFlowRuns(ctx, "", "", "")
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
