package runs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	maxSearchText = 200
	// searchTime bounds one call. The record has no index of text, so a search reads run after run.
	searchTime = 2 * time.Second
)

// Search returns a page of the runs that the caller may see and that hold a text, in any case.
// When its time is up it returns what it has, which may be nothing, and the Before from which to go on.
func (s *Service) Search(ctx context.Context, caller Caller, f store.RunFilter, text string) (found []store.RunSummary, next string, _ error) {
	if text = strings.ToLower(strings.TrimSpace(text)); text == "" {
		return s.list(ctx, caller, f)
	} else if len(text) > maxSearchText {
		return nil, "", spec.Invalid("search", "is over %d bytes", maxSearchText)
	}
	found, deadline := []store.RunSummary{}, time.Now().Add(searchTime)
	for {
		page, more, err := s.list(ctx, caller, f)
		if err != nil {
			return nil, "", err
		}
		for i, summary := range page {
			if run, err := s.store.Run(ctx, summary.ID); err == nil && holds(run, text) {
				found = append(found, summary)
			} else if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, "", err
			}
			if isLast := more == "" && i == len(page)-1; !isLast && (f.Limit > 0 && len(found) == f.Limit || time.Now().After(deadline)) {
				return found, summary.ID, nil
			}
		}
		if f.Before = more; more == "" {
			return found, "", nil
		}
	}
}

func holds(run *store.Run, lowerText string) bool {
	in := run.Request
	texts := []string{run.ID, in.Name, in.Text(), string(in.Params), in.StdinText, run.Stdout, run.Stderr}
	if value := string(run.Value); value != "null" {
		texts = append(texts, value)
	}
	if run.Error != nil {
		texts = append(texts, run.Error.Type+": "+run.Error.Message)
	}
	for _, f := range slices.Concat(in.Files, run.Files) {
		texts = append(texts, f.Path)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), lowerText) })
}
