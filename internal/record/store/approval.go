package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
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
	// Currency is set for money alone. Currencies are summed apart.
	Currency string      `json:"currency,omitempty"`
	Count    int         `json:"count"`
	Sum      json.Number `json:"sum"`
	Min      json.Number `json:"min"`
	Max      json.Number `json:"max"`
	// Unread counts the values that are not numbers, which Sum leaves out. UnreadValues has the first few, as JSON.
	Unread       int      `json:"unread,omitempty"`
	UnreadValues []string `json:"unread_values,omitempty"`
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

func (a Approval) head() []byte {
	a.Action, a.Bound, a.Context, a.Edit = nil, nil, nil, nil
	text, _ := jsonshape.Marshal(a) // without the contents it is plain data
	return text
}

// DigestOf covers an action, with the approval's kind and what it is bound to. The parts are joined by line feeds, which compact JSON never holds.
func (a *Approval) DigestOf(action json.RawMessage) string {
	return "sha256:" + Digest(bytes.Join([][]byte{[]byte(a.Kind), action, a.Bound}, []byte("\n")))
}

// Intact says whether the contents are those that the approval's digests name.
func (a *Approval) Intact() bool {
	return a.DigestOf(a.Action) == a.Digest && (!a.Granted() || a.Decision != nil && a.DigestOf(a.Final()) == a.Decision.Digest)
}

// facts are what the audit chain says of an approval. It is never pruned, so they are digests, and no text of anyone's.
func (a *Approval) facts(head []byte) Facts {
	f := Facts{"kind": a.Kind, "digest": a.Digest, "owner": a.Owner.ID, "row": Digest(head)}
	if d := a.Decision; d != nil {
		if d.Digest != "" {
			f["granted"] = d.Digest
		}
		if m := d.More; m != nil {
			f["more"] = fmt.Sprintf("%d in %d ms, at sha256:%s", m.Count, m.DurationMS, Digest([]byte(m.Path)))
		}
		if d.Reason != "" {
			f["reason"] = "sha256:" + Digest([]byte(d.Reason))
		}
	}
	if a.Outcome != nil {
		f["outcome"] = a.Outcome.Status
	}
	return f
}

// AddApproval stores a new approval, with its entry in the audit chain.
func (t *Tx) AddApproval(ctx context.Context, a *Approval) error {
	head := a.head()
	_, err := t.exec(ctx, "approvals.add", a.ID, string(a.Status), a.Owner.ID, a.AskedBy.ID, micros{&a.ExpiresAt},
		string(head), []byte(a.Action), []byte(a.Bound), []byte(a.Context))
	if err != nil {
		return err
	}
	if err := t.charge(ctx, a.AskedBy.ID, Account{Bytes: int64(len(a.Action) + len(a.Bound) + len(a.Context))}); err != nil {
		return err
	}
	facts := a.facts(head)
	facts["context"] = Digest(a.Context)
	return t.Audit(ctx, Event{Kind: approvalAsked, Actor: a.AskedBy.String(), Subject: a.ID, Detail: facts})
}

// UpdateApproval stores what has become of an approval, with an entry "approval.VERB" that also has
// any further facts. No statement changes what was asked.
func (t *Tx) UpdateApproval(ctx context.Context, a *Approval, verb string, actor Caller, further Facts) error {
	head := a.head()
	if _, err := t.exec(ctx, "approvals.update", a.ID, string(a.Status), string(head), []byte(a.Edit)); err != nil {
		return err
	}
	facts := a.facts(head)
	maps.Copy(facts, further)
	return t.Audit(ctx, Event{Kind: "approval." + verb, Actor: actor.String(), Subject: a.ID, Detail: facts})
}

// dropApprovals deletes an owner's approvals. The audit chain keeps who decided what.
func (t *Tx) dropApprovals(ctx context.Context, ownerID, actor string) error {
	ids, err := list(ctx, t.Reader, column[string], "approvals.ids_by_owner", ownerID)
	for _, id := range ids {
		if err := t.dropApproval(ctx, id, actor); err != nil {
			return err
		}
	}
	return err
}

func (t *Tx) dropApproval(ctx context.Context, id, actor string) error {
	var asker string
	var size int64
	if err := t.row(ctx, "approvals.charged", id).Scan(&asker, &size); err != nil {
		return err
	}
	for _, name := range []string{"approvals.drop_links", "approvals.drop"} {
		if _, err := t.exec(ctx, name, id); err != nil {
			return err
		}
	}
	return cmp.Or(t.charge(ctx, asker, Account{Bytes: -size}), t.Audit(ctx, Event{Kind: approvalDeleted, Actor: actor, Subject: id}))
}

// Approval returns an approval with its contents.
func (r Reader) Approval(ctx context.Context, id string) (*Approval, error) {
	return scanApproval(r.row(ctx, "approvals.get", id))
}

func scanApproval(row scanner) (*Approval, error) {
	a := new(Approval)
	err := row.Scan(asJSON{a}, (*[]byte)(&a.Action), (*[]byte)(&a.Bound), (*[]byte)(&a.Context), (*[]byte)(&a.Edit))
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
	return page(ctx, r, scanJSON[*Approval], "approvals.list", []any{cmp.Or(f.Before, "apr_g"), f.Limit},
		[][2]string{{"status", string(f.Status)}, {"asker_id", f.AskerID}})
}

// PendingApprovals counts those that wait for a person.
func (r Reader) PendingApprovals(ctx context.Context) (int64, error) {
	return column[int64](r.row(ctx, "approvals.count_pending"))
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
