package server

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox/glovebox/internal/record/reserve"
	"github.com/glovebox/glovebox/internal/record/store"
)

// pruneInterval is how often retention is applied, by a server or after a run.
const pruneInterval = time.Minute

// Prune applies the retention settings, and returns how many runs it deleted.
func (s *Services) Prune(ctx context.Context) (int, error) {
	var cutoff time.Time
	if age := s.Config.Record.MaxAge.Duration; age > 0 {
		cutoff = time.Now().Add(-age)
	}
	n, err := s.Store.Prune(ctx, cutoff, int64(s.Config.Record.MaxSize), store.System().String())
	if err != nil {
		return n, err
	}
	return n, errors.Join(s.Store.Shrink(ctx), s.Sandboxes.Sweep(ctx), s.Changes.Sweep(ctx, s.Config.Kept.Retention.Duration))
}

// makeRoom prunes the record ahead of its bounds while SQLite's disk is nearly full, and then makes the reserve whole.
// It leaves a tenth of the record's room, since another program that keeps on filling the disk must not erase it all.
func (s *Services) makeRoom(ctx context.Context) error {
	_, disk, _ := reserve.Space(s.Config.Home) // without its size there is nothing to aim at
	most := int64(s.Config.Record.MaxSize)
	// A spool's room comes back by itself.
	if short := min(disk/5, 512<<20) - s.Store.Room() - s.Admission.Spooled(); short > 0 && most > 0 {
		total, err := s.Store.Total(ctx)
		if keep := max(total.Bytes-short, min(most, disk)/10, 1); err == nil && keep < total.Bytes {
			var n int
			if n, err = s.Store.Prune(ctx, time.Time{}, keep, store.System().String()); n > 0 {
				s.Log.Warn("the disk is nearly full, so the oldest runs were deleted", "runs", n)
			}
		}
		if err := cmp.Or(err, s.Store.Shrink(ctx)); err != nil {
			return err
		}
	}
	return s.Store.KeepReserve()
}

// PruneIfDue keeps retention going on a machine where no server runs.
func (s *Services) PruneIfDue(ctx context.Context) {
	marker := filepath.Join(s.Config.Home, "pruned")
	if info, err := os.Stat(marker); s.Store == nil || (err == nil && time.Since(info.ModTime()).Abs() < pruneInterval) {
		return
	}
	_ = os.WriteFile(marker, []byte("This file's time is when retention was last applied.\n"), 0o600) // without it, only slower
	if _, err := s.Prune(ctx); err != nil && ctx.Err() == nil {
		s.note("apply retention: %v", err)
	}
}
