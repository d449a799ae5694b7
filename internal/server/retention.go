package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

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
	n, err := s.Store.PruneRuns(ctx, cutoff, int64(s.Config.Record.MaxSize), store.System().String())
	if err != nil {
		return n, err
	}
	if err := s.Store.PruneFlowRuns(ctx, cutoff); err != nil {
		return n, err
	}
	return n, errors.Join(s.Sandboxes.Sweep(ctx), s.Changes.Sweep(ctx, s.Config.Kept.Retention.Duration), s.Store.Shrink(ctx))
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
