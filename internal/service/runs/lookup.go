package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// pollInterval is how soon news of a run reaches another process.
const pollInterval = 100 * time.Millisecond

const statuses = "ok, error, timeout, out_of_memory, install_failed, canceled, interrupted, queued, running, pending, refused"

// Get returns a run. One that the caller may not see does not exist.
func (s *Service) Get(ctx context.Context, caller Caller, id string) (*store.Run, error) {
	missing := fmt.Errorf("run %.80q: %w", id, store.ErrNotFound)
	if !store.IsID("run", id) {
		return nil, missing
	}
	run, err := s.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && !caller.Sees(run.Caller.ID)) {
		return nil, missing
	}
	return run, err
}

// Wait is Get, once the run has ended.
func (s *Service) Wait(ctx context.Context, caller Caller, id string) (*store.Run, error) {
	run, err := s.Get(ctx, caller, id)
	if err != nil || !run.Open() {
		return run, err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, pollInterval) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		if state, err := s.store.RunState(ctx, id); err != nil {
			return nil, err
		} else if !state.Open() {
			return s.Get(ctx, caller, id)
		}
	}
}

// list returns a page of the runs that the caller may see, newest first, and the
// filter's Before for the next page, which is empty after the last. The filter
// may give a token by its name.
func (s *Service) list(ctx context.Context, caller Caller, f store.RunFilter) (page []store.RunSummary, next string, err error) {
	if text := f.Status + f.CallerID + f.Entrance + f.Profile + f.Parent; !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, "", &sandbox.RequestError{Field: "query", Reason: "a filter is not plain text"}
	}
	if f.Status != "" && !slices.Contains(strings.Split(statuses, ", "), f.Status) { // an empty list would read as good news
		return nil, "", spec.Invalid("status", "%.40q is none of %s", f.Status, statuses)
	}
	if f.Before != "" && !store.IsID("run", f.Before) {
		return nil, "", &sandbox.RequestError{Field: "cursor", Reason: "is not the ID of a run"}
	}
	if f.CallerID != "" && f.CallerID != "local" {
		if token, err := s.store.Token(ctx, f.CallerID); err == nil { // otherwise it can only be an ID
			f.CallerID = token.ID
		}
	}
	if !caller.Can(store.RoleReview) {
		if caller.ID == "" || (f.CallerID != "" && f.CallerID != caller.ID) {
			return []store.RunSummary{}, "", nil
		}
		f.CallerID = caller.ID
	}
	limit := f.Limit
	if limit <= 0 {
		limit = 50
	}
	f.Limit = limit + 1
	if page, err = s.store.Runs(ctx, f); len(page) > limit {
		page, next = page[:limit], page[limit-1].ID
	}
	return page, next, err
}
