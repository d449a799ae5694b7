package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

// Verdict is what a person answers.
type Verdict string

// The verdicts. Edit approves another action in place of the one that was asked.
const (
	Approve Verdict = "approve"
	Edit    Verdict = "edit"
	Refuse  Verdict = "refuse"
)

const maxReason = 4000

// Decision is a person's answer.
type Decision struct {
	Verdict Verdict
	// Action is the edit: JSON of the same shape as the approval's action.
	Action json.RawMessage
	Reason string
	// Digest, when set, is that of the action which the person saw.
	Digest string
	// More goes with Approve, for a held request.
	More *spec.More
}

// MayDecide says why a caller cannot decide an approval, whatever its state.
func MayDecide(caller store.Caller, a *Approval) error {
	switch {
	case holdsLink(caller, a):
		return nil
	// Whoever can open the store could write the decision into it, so "local" is exempt.
	case caller.ID == a.AskedBy.ID && caller.ID != "local":
		return fmt.Errorf("%w: the token that asked cannot decide; use another with the role review or admin", ErrForbidden)
	case !caller.Can(store.RoleReview):
		return fmt.Errorf("%w: deciding needs a token with the role review or admin", ErrForbidden)
	}
	return nil
}

// Decide closes an approval, if it is still open. The decision and its owner's
// next step are on disk when it returns.
func (s *Service) Decide(ctx context.Context, caller store.Caller, id string, d Decision) (*Approval, error) {
	a, err := s.Get(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if err := MayDecide(caller, a); err != nil {
		return nil, err
	}
	if err := CheckOpen(a); err != nil {
		return nil, err
	}
	if d.Digest != "" && d.Digest != a.Digest {
		return nil, fmt.Errorf("approval %s: %w: its digest is %s; look at it again", id, ErrStale, a.Digest)
	}
	if err := s.apply(ctx, caller, a, d); err != nil {
		return nil, err
	}
	err = s.store.WriteDurable(ctx, func(tx *store.Tx) error {
		// Writes are serial, so of two deciders the second sees the first's here.
		current, err := load(ctx, tx.Approval, id)
		if err != nil {
			return err
		}
		if err := CheckOpen(current); err != nil {
			return err
		}
		a.Decision.At = store.Now()
		return s.conclude(ctx, tx, a)
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Preview checks an edit as Decide would, and returns its tally. It decides nothing.
func (s *Service) Preview(ctx context.Context, caller store.Caller, a Approval, action json.RawMessage) (store.ApprovalTally, error) {
	if err := cmp.Or(MayDecide(caller, &a), CheckOpen(&a)); err != nil {
		return store.ApprovalTally{}, err
	}
	err := s.apply(ctx, caller, &a, Decision{Verdict: Edit, Action: action})
	return a.Decision.ApprovalTally, err
}

// CheckOpen says why an approval can no longer be decided.
func CheckOpen(a *Approval) error {
	switch {
	case a.Status == store.ApprovalExpired, overdue(a):
		return fmt.Errorf("approval %s %w at %s, which counts as a refusal", a.ID, ErrExpired, a.ExpiresAt.Format(time.RFC3339))
	case a.Status != store.ApprovalPending:
		return fmt.Errorf("approval %s is %w: %s by %s at %s", a.ID, ErrClosed, a.Status, a.Decision.By.Name, a.Decision.At.Format(time.RFC3339))
	}
	return nil
}

// apply checks a decision, and writes it into a.
func (s *Service) apply(ctx context.Context, caller store.Caller, a *Approval, d Decision) error {
	if len(d.Reason) > maxReason {
		return spec.Invalid("reason", "is over %d bytes", maxReason)
	}
	if d.Verdict != Edit && len(d.Action) > 0 {
		// Ignoring it would approve what the person meant to change.
		return &spec.RequestError{Field: "action", Reason: "belongs only to an edit"}
	}
	a.Decision = &store.ApprovalDecision{By: caller, Reason: strings.ToValidUTF8(strings.TrimSpace(d.Reason), "\uFFFD")}
	if check := s.owners[a.Owner.Kind].CheckMore; d.More != nil {
		if check == nil || d.Verdict != Approve {
			return spec.Invalid("more", "belongs only to the approval of a request that a sandbox has sent")
		}
		a.Decision.More = new(*d.More)
		if err := check(a); err != nil {
			return spec.Invalid("more", "%v", err)
		}
	}
	switch d.Verdict {
	case Approve:
		a.Status, a.Decision.Digest = store.ApprovalApproved, a.Digest
	case Refuse:
		a.Status = store.ApprovalRefused
	case Edit:
		return s.applyEdit(ctx, a, d.Action)
	default:
		return &spec.RequestError{Field: "verdict", Reason: "must be approve, edit or refuse"}
	}
	return nil
}

func (s *Service) applyEdit(ctx context.Context, a *Approval, action json.RawMessage) (err error) {
	bad := func(reason string) error { return &spec.RequestError{Field: "action", Reason: reason} }
	check := s.owners[a.Owner.Kind].CheckEdit
	if check == nil {
		return bad("cannot be edited; approve it or refuse it")
	}
	if len(action) == 0 {
		return bad("an edit needs the action to take in place of the one that was asked")
	}
	if a.Edit, err = compact("action", action); err != nil {
		return err
	}
	if shape(a.Edit) != shape(a.Action) {
		return bad(fmt.Sprintf("must be %s, as the action that was asked is, and not %s", shape(a.Action), shape(a.Edit)))
	}
	if text, ok := Text(a.Edit); ok && strings.TrimSpace(text) == "" {
		return bad("is empty; to send nothing, refuse")
	}
	if err := checkSlips(a.Kind, a.Action, a.Edit); err != nil {
		return bad(err.Error())
	}
	a.Status, a.Decision.Digest, a.Decision.ApprovalTally = store.ApprovalEdited, a.DigestOf(a.Edit), tally(a.Kind, a.Edit)
	if err = check(ctx, a); err == nil || errors.Is(err, store.ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	return bad("the edit is not allowed: " + err.Error())
}

// shape names the type of a compact JSON value.
func shape(value json.RawMessage) string {
	switch value[0] {
	case '"':
		return "a string"
	case '{':
		return "an object"
	case '[':
		return "an array"
	case 'n':
		return "null"
	}
	return "a number or a boolean"
}

// Text returns the string that a JSON value is, if it is one.
func Text(value json.RawMessage) (text string, ok bool) {
	ok = len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil
	return text, ok
}

// conclude stores a decision or an expiry together with what its owner does about it.
func (s *Service) conclude(ctx context.Context, tx *store.Tx, a *Approval) error {
	owner, ok := s.owners[a.Owner.Kind]
	if !ok {
		return fmt.Errorf("close approval %s: this process cannot continue a %s", a.ID, a.Owner.Kind)
	}
	if err := s.record(ctx, tx, a); err != nil {
		return err
	}
	return owner.Decided(ctx, tx, a)
}
