package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// ApprovalStatus is the state of an approval. It leaves pending once, for good.
type ApprovalStatus string

// The states of an approval.
const (
	ApprovalPending  ApprovalStatus = "pending"
	ApprovalApproved ApprovalStatus = "approved"
	ApprovalEdited   ApprovalStatus = "edited"
	ApprovalRefused  ApprovalStatus = "refused"
	ApprovalExpired  ApprovalStatus = "expired"
	// ApprovalWithdrawn says that the work which asked has ended.
	ApprovalWithdrawn ApprovalStatus = "withdrawn"
)

// Approval is a question to a person about one exact action, and the answer.
// Its summary, contents and reason are untrusted text.
type Approval struct {
	ID      string         `json:"id"`
	Summary string         `json:"summary"`
	Status  ApprovalStatus `json:"status"`
	// Kind says what Action is.
	Kind string `json:"kind"`
	// Digest covers Kind, Action and Bound.
	Digest string `json:"digest"`
	ApprovalTally
	Owner     ApprovalOwner     `json:"owner"`
	AskedBy   Caller            `json:"asked_by"`
	CreatedAt time.Time         `json:"created_at"`
	ExpiresAt time.Time         `json:"expires_at"`
	Decision  *ApprovalDecision `json:"decision,omitempty"`
	// UsedAt is when the action was released to its owner.
	UsedAt time.Time `json:"used_at,omitzero"`
	// Outcome is what came of the action, if its owner has no record of its own that says so.
	Outcome *ApprovalOutcome `json:"outcome,omitempty"`

	// The contents are left out of lists.

	// Action is exactly what will happen, unless Edit replaces it.
	Action json.RawMessage `json:"action,omitempty"`
	// Bound is what the approval also covers, and no edit can change.
	Bound json.RawMessage `json:"bound,omitempty"`
	// Context is the data that led here.
	Context json.RawMessage `json:"context,omitempty"`
	Edit    json.RawMessage `json:"edit,omitempty"`
}

// ApprovalOutcome is what came of an approved action. Its summary and details are untrusted text.
type ApprovalOutcome struct {
	// Status is "applied", "undone" or "failed" for changes, and "sent", "not_sent" or "may_have_been_sent" for a held request.
	Status  string    `json:"status"`
	At      time.Time `json:"at"`
	Summary string    `json:"summary"`
	Details []string  `json:"details,omitempty"`
}

// OwnerChanges is the kind of owner that is a set of changes to a project, and ChangesPrefix begins its ID.
const OwnerChanges, ChangesPrefix = "changes", "chg"

// OwnerRequest is the kind of owner that is a run or a sandbox whose request is held.
const OwnerRequest = "request"

// ApprovalOwner is the work that waits for an approval.
type ApprovalOwner struct {
	// Kind is "run", "flow", "changes" or "request".
	Kind string `json:"kind"`
	// ID is that of the run, the workflow run, the set of changes or the sandbox.
	ID string `json:"id"`
	// Name is the profile's, the workflow's or the project's.
	Name string `json:"name,omitempty"`
	// Step is the label of a workflow's node, or the ID of the run or the sandbox that made the changes.
	Step string `json:"step,omitempty"`
	// Process is the Store.Owner in whose memory a held request waits.
	Process string `json:"process,omitempty"`
}

// ApprovalTally sums up an action that is a list.
type ApprovalTally struct {
	Count  int             `json:"count,omitempty"`
	Totals []ApprovalTotal `json:"totals,omitempty"`
}

// ApprovalTotal is the exact sum of one field over the items that have it.
type ApprovalTotal struct {
	Field string `json:"field"`
	// Currency is the items' own field of that name. Currencies are summed apart.
	Currency string      `json:"currency,omitempty"`
	Count    int         `json:"count"`
	Sum      json.Number `json:"sum"`
	Min      json.Number `json:"min"`
	Max      json.Number `json:"max"`
}

// ApprovalDecision says who closed an approval, and why.
type ApprovalDecision struct {
	By     Caller    `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason,omitempty"`
	// Digest is that of the action which was granted: the edit's, after an edit.
	Digest string `json:"digest,omitempty"`
	// More is set if the reviewer allowed more requests like this one.
	More *spec.More `json:"more,omitempty"`
	// The tally is the edit's.
	ApprovalTally
}

// Granted says whether a person said yes, to the action or to their edit of it.
func (a *Approval) Granted() bool { return a.Status == ApprovalApproved || a.Status == ApprovalEdited }

// Final is the edit if there is one, and otherwise the action.
func (a *Approval) Final() json.RawMessage {
	if a.Status == ApprovalEdited {
		return a.Edit
	}
	return a.Action
}

func (a Approval) head() asJSON {
	a.Action, a.Bound, a.Context, a.Edit = nil, nil, nil, nil
	return asJSON{a}
}

// AddApproval stores a new approval.
func (t *Tx) AddApproval(ctx context.Context, a *Approval) error {
	_, err := t.exec(ctx, "approvals.add", a.ID, string(a.Status), a.Owner.ID, a.AskedBy.ID, micros{&a.ExpiresAt},
		a.head(), []byte(a.Action), []byte(a.Bound), []byte(a.Context))
	return err
}

// UpdateApproval stores an approval's outcome. No statement changes what was asked.
func (t *Tx) UpdateApproval(ctx context.Context, a *Approval) error {
	_, err := t.exec(ctx, "approvals.update", a.ID, string(a.Status), a.head(), []byte(a.Edit))
	return err
}

// dropApprovals deletes an owner's approvals. The audit chain keeps who decided what.
func (t *Tx) dropApprovals(ctx context.Context, ownerID string) error {
	if _, err := t.exec(ctx, "approvals.drop_links", ownerID); err != nil {
		return err
	}
	_, err := t.exec(ctx, "approvals.drop", ownerID)
	return err
}

// Approval returns an approval with its contents.
func (r Reader) Approval(ctx context.Context, id string) (*Approval, error) {
	a := new(Approval)
	err := r.row(ctx, "approvals.get", id).
		Scan(asJSON{a}, (*[]byte)(&a.Action), (*[]byte)(&a.Bound), (*[]byte)(&a.Context), (*[]byte)(&a.Edit))
	if err != nil {
		return nil, err
	}
	return a, nil
}

// ApprovalHead returns an approval without its contents.
func (r Reader) ApprovalHead(ctx context.Context, id string) (*Approval, error) {
	return scanJSON[*Approval](r.row(ctx, "approvals.head", id))
}

// ApprovalFilter selects approvals. A zero Status or AskerID selects all.
type ApprovalFilter struct {
	Status  ApprovalStatus
	AskerID string
	// Before is the ID of the last approval on the previous page.
	Before string
	Limit  int
}

// Approvals lists approvals, newest first.
func (r Reader) Approvals(ctx context.Context, f ApprovalFilter) ([]*Approval, error) {
	before := cmp.Or(f.Before, "apr_g")
	if f.Status == "" {
		return list(ctx, r, scanJSON[*Approval], "approvals.all", before, f.AskerID, f.Limit)
	}
	return list(ctx, r, scanJSON[*Approval], "approvals.by_status", string(f.Status), before, f.AskerID, f.Limit)
}

// ApprovalsOf lists an owner's approvals, oldest first.
func (r Reader) ApprovalsOf(ctx context.Context, ownerID string) ([]*Approval, error) {
	return list(ctx, r, scanJSON[*Approval], "approvals.by_owner", ownerID)
}

// OverdueApprovals lists the approvals that are still pending past their expiry.
func (r Reader) OverdueApprovals(ctx context.Context, at time.Time) ([]*Approval, error) {
	return list(ctx, r, scanJSON[*Approval], "approvals.overdue", micros{&at})
}

// AddApprovalLink stores a reviewer's link under the digest of its key.
func (t *Tx) AddApprovalLink(ctx context.Context, digest, approvalID, recipient string) error {
	_, err := t.exec(ctx, "approvals.add_link", digest, approvalID, recipient)
	return err
}

// ApprovalLink returns whom a link to this approval was made for.
func (r Reader) ApprovalLink(ctx context.Context, digest, approvalID string) (recipient string, err error) {
	return column[string](r.row(ctx, "approvals.link", digest, approvalID))
}

// Served says whether a server is there to take up what a decision has queued.
// It can miss one for some seconds after another has crashed.
func (s *Store) Served(ctx context.Context) (bool, error) {
	leader, err := column[string](s.row(ctx, "approvals.queue_leader"))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return s.Alive(ctx, leader)
}
