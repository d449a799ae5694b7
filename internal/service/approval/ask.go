package approval

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// MaxAction bounds an action, an edit, and what they are bound to, in bytes of JSON.
	MaxAction  = 16 << 20
	maxContext = 256 << 10
	maxSummary = 500
)

// Ask stores a question in the transaction that makes its owner wait, and tells
// the reviewers once that has committed. A *spec.RequestError, for a question that is malformed
// or too large, leaves the transaction untouched, and so does an error of admission.CheckStorage.
func (s *Service) Ask(ctx context.Context, tx *store.Tx, q Question) (*Approval, error) {
	a := &Approval{
		ID: store.NewID("apr"), Status: store.ApprovalPending, Kind: q.Kind, Summary: Summary(cmp.Or(q.Summary, q.Kind)),
		Owner: q.Owner, AskedBy: q.AskedBy, CreatedAt: store.Now(), Context: boundedContext(q.Context),
	}
	a.ExpiresAt = a.CreatedAt.Add(cmp.Or(q.Expires, s.options.Expiry, defaultExpiry))
	var err error
	if a.Action, err = compact("action", q.Action); err != nil {
		return nil, err
	}
	if len(q.Bound) > 0 {
		if a.Bound, err = compact("bound", q.Bound); err != nil {
			return nil, err
		}
	}
	a.Digest, a.ApprovalTally = a.DigestOf(a.Action), tally(a.Kind, a.Action)
	if err := s.options.Admission.CheckStorage(ctx, s.store, tx.Reader, a.AskedBy, int64(len(a.Action)+len(a.Bound)+len(a.Context))); err != nil {
		return nil, err
	}
	if err := tx.AddApproval(ctx, a); err != nil {
		return nil, err
	}
	s.observe(ctx, tx, a)
	if err := tx.Enqueue(ctx, expiryJob{a.ExpiresAt}, a.ExpiresAt); err != nil {
		return nil, err
	}
	return a, s.notify(ctx, tx, approvalNotice(eventRequested, a))
}

// Use releases the action that a person granted, once. Call it in the
// transaction that commits the owner to acting, and act on Final and nothing else.
func (s *Service) Use(ctx context.Context, tx *store.Tx, id string) (*Approval, error) {
	a, err := load(ctx, tx.Approval, id)
	switch {
	case err != nil:
		return nil, err
	case !a.Granted():
		return nil, fmt.Errorf("use approval %s: %w: it is %s", id, ErrForbidden, a.Status)
	case !a.UsedAt.IsZero():
		return nil, fmt.Errorf("approval %s: %w", id, errUsed)
	}
	if a.UsedAt = store.Now(); sendsRequests(a) {
		if err := tx.SaveRequestOutcome(ctx, id, store.RequestOutcome{Status: spec.NotSent}); err != nil {
			return nil, err
		}
	}
	return a, tx.UpdateApproval(ctx, a, "used", store.System(), nil)
}

// Report keeps what came of an approved action with its approval.
func (s *Service) Report(ctx context.Context, tx *store.Tx, id string, outcome store.ApprovalOutcome) error {
	a, err := tx.Approval(ctx, id)
	if err != nil {
		return err
	}
	if a.Outcome != nil && a.Owner.Kind == store.OwnerRequest {
		outcome.Details = a.Outcome.Details // what else its yes has let through
	}
	a.Outcome, outcome.At = &outcome, store.Now()
	return tx.UpdateApproval(ctx, a, "outcome", store.System(), nil)
}

// RunEnded is the usual reason to withdraw a question.
const RunEnded = "the run that asked has ended"

// Withdraw closes the open questions of work that no longer needs an answer. Its owner is not called.
func (s *Service) Withdraw(ctx context.Context, tx *store.Tx, ownerID string, by store.Caller, why string) error {
	all, err := tx.ApprovalsOf(ctx, ownerID)
	if err != nil {
		return err
	}
	for _, a := range all {
		if err := s.WithdrawOne(ctx, tx, a, by, why); err != nil {
			return err
		}
	}
	return nil
}

// WithdrawOne closes a question that has been read in this transaction, if it is open.
func (s *Service) WithdrawOne(ctx context.Context, tx *store.Tx, a *Approval, by store.Caller, why string) error {
	if a.Status != store.ApprovalPending {
		return nil
	}
	a.Status, a.Decision = store.ApprovalWithdrawn, &store.ApprovalDecision{By: by, At: store.Now(), Reason: why}
	return s.record(ctx, tx, a)
}

// load returns an approval whose contents are those that its digests name.
func load(ctx context.Context, read func(context.Context, string) (*Approval, error), id string) (*Approval, error) {
	if !store.IsID("apr", id) {
		return nil, notFound(id)
	}
	a, err := read(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, notFound(id)
	case err != nil:
		return nil, err
	case !a.Intact():
		return nil, fmt.Errorf("approval %s: %w: it has been changed in the store", id, ErrStale)
	}
	return a, nil
}

func notFound(id string) error { return fmt.Errorf("approval %.80q: %w", id, store.ErrNotFound) }

func compact(field string, value json.RawMessage) (json.RawMessage, error) {
	if len(value) > MaxAction {
		return nil, spec.Invalid(field, "is over the %d MiB that one approval can cover; split it", MaxAction>>20)
	}
	if !utf8.Valid(value) {
		return nil, &spec.RequestError{Field: field, Reason: "is not UTF-8 text"}
	}
	var out bytes.Buffer
	if err := json.Compact(&out, value); err != nil {
		return nil, &spec.RequestError{Field: field, Reason: "is not JSON: " + err.Error()}
	}
	return out.Bytes(), nil
}

// boundedContext turns a context that is too large into a string that says so.
// It only informs, so unlike an action it may be cut.
func boundedContext(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return nil
	}
	if len(value) <= maxContext && json.Valid(value) {
		return value
	}
	text, _ := json.Marshal(shorten(string(value), maxContext))
	return text
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return strings.ToValidUTF8(text, "\uFFFD")
	}
	return fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(text[:limit], ""), len(text)-limit)
}

// record stores how an approval was closed.
func (s *Service) record(ctx context.Context, tx *store.Tx, a *Approval) error {
	s.observe(ctx, tx, a)
	return tx.UpdateApproval(ctx, a, string(a.Status), a.Decision.By, nil)
}

// Summary cuts a text to the length of an approval's summary.
func Summary(text string) string { return shorten(text, maxSummary) }
