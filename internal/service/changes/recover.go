package changes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/view"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
)

// Recover takes up what other processes left: it submits the views of those that have died, and carries
// out decisions and half-done applies. With nothing left, it costs two looks at a folder, and none at the store.
func (s *Service) Recover(ctx context.Context) (failures error) {
	for _, name := range s.list(viewsFolder) {
		dir := s.path(viewsFolder, name)
		failures = errors.Join(failures, ifFree(dir, func() error { return s.recoverView(ctx, dir) }))
	}
	for _, id := range s.list(dueFolder) {
		if _, err := os.Stat(s.path(setsFolder, id)); err != nil {
			os.Remove(s.path(dueFolder, id))
		}
		failures = errors.Join(failures, s.settleIfFree(ctx, id))
	}
	return failures
}

func (s *Service) recoverView(ctx context.Context, dir string) (err error) {
	w := &Workspace{service: s, dir: dir}
	if readJSON(filepath.Join(dir, termsFile), &w.terms) != nil {
		if !olderThan(dir, time.Minute) {
			return nil // it may be about to be locked
		}
		return removeView(dir)
	} else if w.terms.Mode == Discard {
		return removeView(dir)
	} else if w.view, err = view.Load(dir); err != nil {
		return err
	} else if err := s.Store.Ready(); err != nil {
		return err
	}
	// A frozen sandbox outlives its supervisor until the next sweep of cgroups, so its files are copied.
	done, err := w.submit(ctx, SubmitOptions{Ended: true, Ask: true, Context: map[string]any{"recovered": "Glovebox died while the sandbox ran, so its work may be unfinished"}}, true)
	if err != nil {
		return fmt.Errorf("recover the changes to %s: %w", w.view.Folders[0], err)
	} else if done.Approval != nil && !done.Repeated {
		s.Note("Glovebox died during work on %s; its changes wait: glovebox approvals show %s", w.view.Folders[0], done.Approval.ID)
	}
	return removeView(dir)
}

// settleIfFree tells the user of an apply or an undo that it has done, since they did not ask for it just now.
func (s *Service) settleIfFree(ctx context.Context, id string) error {
	return ifFree(s.path(setsFolder, id), func() error {
		var before, after label
		_ = readJSON(s.labelFile(id), &before) // a set that was cut off as it was made has none
		if err := s.Store.Ready(); err != nil {
			return err
		} else if err := s.settle(ctx, id); err != nil {
			return fmt.Errorf("finish the changes to %s: %w", before.Folder, err)
		}
		if readJSON(s.labelFile(id), &after) == nil && after.Round != before.Round {
			journal, _ := changeset.ReadJournal(s.path(setsFolder, id))
			told := Describe(journal.Phase, journal.Outcome)
			for _, line := range append(told.Details, told.Summary) {
				s.Note("%s: %s", after.Folder, line)
			}
		}
		return nil
	})
}

// Sweep removes what has been kept long enough, and finds the decisions that were made on another machine.
func (s *Service) Sweep(ctx context.Context, keepCachesFor time.Duration) (failures error) {
	for _, id := range s.list(setsFolder) {
		var l label
		if !store.IsID(store.ChangesPrefix, id) {
			continue
		} else if readJSON(s.labelFile(id), &l) != nil || l.Phase == changeset.Waiting {
			failures = errors.Join(failures, s.settleIfFree(ctx, id))
		} else if olderThan(s.labelFile(id), retention) {
			failures = errors.Join(failures, ifFree(s.path(setsFolder, id), func() error { return s.remove(id) }))
		}
	}
	for _, name := range s.list(refusedFolder) {
		if dir := s.path(refusedFolder, name); olderThan(dir, retention) {
			failures = errors.Join(failures, removeView(dir))
		}
	}
	_, err := s.PruneCaches(keepCachesFor)
	return errors.Join(failures, err)
}

// PruneCaches removes what is kept for the projects that no sandbox has had for so long, and counts the caches among that.
func (s *Service) PruneCaches(unusedFor time.Duration) (removed int, failures error) {
	for _, name := range s.list(knownFolder) {
		if known := s.path(knownFolder, name); olderThan(known, unusedFor) {
			failures = errors.Join(failures, ifFree(known, func() error {
				if _, err := os.Stat(cacheIn(known)); err == nil {
					removed++
				}
				if err := volume.Remove(cacheIn(known)); err != nil {
					return err
				}
				return os.RemoveAll(known)
			}))
		}
	}
	return removed, failures
}
