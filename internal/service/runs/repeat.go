package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// repeatError carries the run that an idempotency key already names.
type repeatError struct{ first *store.Run }

func (e *repeatError) Error() string { return "this request is a repeat of " + e.first.ID }

// checkRepeat returns a *repeatError if the caller has already made this run.
func checkRepeat(ctx context.Context, r store.Reader, run *store.Run) error {
	if run.Request.IdempotencyKey == "" {
		return nil
	}
	first, err := r.RunByKey(ctx, run.Caller.ID, run.Request.IdempotencyKey)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !first.ErasedAt.IsZero(): // there is nothing left to compare with
	case first.Profile != run.Profile || first.Parent != run.Parent || cmp.Or(first.Request.EditedFrom, fingerprint(*first.Request)) != fingerprint(*run.Request):
		return &sandbox.RequestError{Field: "Idempotency-Key", Reason: "was used for a different request, " + first.ID}
	}
	return &repeatError{first}
}

func fingerprint(in store.RunInputs) string {
	in.Traceparent, in.Stdin = "", nil
	text, _ := json.Marshal(in) // it has been validated
	return store.Digest(text)
}

// awaitRepeat answers a repeated request as the first one was, or will be, answered.
func (s *Service) awaitRepeat(ctx context.Context, first *store.Run) (*store.Run, error) {
	if first.Status == sandbox.StatusPending {
		return first, nil
	}
	run, err := s.Wait(ctx, store.System(), first.ID)
	if err != nil {
		return nil, err
	}
	s.LoadFiles(ctx, run.Files)
	return run, nil
}
