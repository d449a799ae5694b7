package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/sandbox"
)

// ApprovalOwner is the Owner.Kind of the approvals that workflow runs ask for.
const ApprovalOwner = "flow"

// maxPendingText bounds the copy of an action that a pending payload carries.
const maxPendingText = 64 << 10

func (e *Engine) registerOwner() {
	e.Approvals.Register(ApprovalOwner, approval.Owner{
		CheckEdit: e.checkEdit,
		Decided: func(ctx context.Context, tx *store.Tx, a *approval.Approval) error {
			return e.wake(ctx, tx, a.Owner.ID)
		},
	})
}

func (e *Engine) checkEdit(ctx context.Context, a *approval.Approval) error {
	head, err := e.Store.FlowRun(ctx, a.Owner.ID)
	if err != nil {
		return err
	}
	o, err := readOrigin(ctx, e.Store.Reader, head)
	if err != nil {
		return err
	}
	services, release := e.services(head, o, nil)
	defer release()
	return services.CheckEdit(ctx, a.Kind, a.Action, a.Edit)
}

func (d *driver) owner(v *vertex) store.ApprovalOwner {
	return store.ApprovalOwner{Kind: ApprovalOwner, ID: d.id, Name: d.head.Flow, Step: v.label}
}

// ask stores a question and the pause that waits for it, both or neither.
func (d *driver) ask(ctx context.Context, v *vertex, e *event, q node.Question) {
	if v.notifier != nil {
		d.classify(v, e, node.Final(fmt.Errorf("a hitl branch cannot wait for a person: %s", q.Summary)))
		d.record(ctx, e)
		return
	}
	ctx = context.WithoutCancel(ctx)
	d.checkpoint(ctx, true, func(tx *store.Tx, _ *store.FlowRun) error {
		a, err := d.Approvals.Ask(ctx, tx, approval.Question{
			Kind: q.Kind, Summary: q.Summary, Action: q.Action, Bound: q.Bound, Expires: q.Expires,
			Context: expr.Encode(d.background(v)), Owner: d.owner(v), AskedBy: d.origin.Caller,
		})
		if errors.As(err, new(*sandbox.RequestError)) || errors.As(err, new(*admission.QuotaError)) {
			d.classify(v, e, node.Final(err))
		} else if err != nil {
			return err
		} else {
			e.Approval, e.Person, e.value = a.ID, true, pendingPayload(a)
		}
		d.note(e)
		return nil
	})
}

// background is the data that led to a node: the outputs of its ancestors, nearest first.
func (m *machine) background(v *vertex) *expr.Object {
	data, room := expr.NewObject(), int64(200<<10)
	seen := make(set, len(m.states))
	for todo := slices.Clone(v.in); len(todo) > 0 && data.Len() < 20; todo = todo[1:] {
		if n := todo[0].from; !seen[n.index] && m.stateOf(n).output != nil {
			seen[n.index], todo = true, append(todo, n.in...)
			data.Set(n.label, within(m.stateOf(n).output, 100<<10, &room))
		}
	}
	return data
}

// pendingPayload is what the requester sees of an approval. It has no link.
func pendingPayload(a *approval.Approval) *expr.Object {
	draft, isText := approval.Text(a.Action)
	if !isText {
		draft = string(a.Action)
	}
	draft, _ = sandbox.Cut(draft, maxPendingText)
	payload := expr.NewObject().Set("decision", nil).Set("summary", a.Summary).Set("draftText", draft).
		Set("requestId", a.ID).Set("expiresAt", a.ExpiresAt.Format(time.RFC3339))
	if a.Count > 0 {
		payload.Set("count", a.Count).Set("totals", approval.Totals(a.ApprovalTally))
	}
	return payload
}

// cutOff asks a person about an effect that was marked by a process that then died.
func (d *driver) cutOff(ctx context.Context, v *vertex) {
	c := d.stateOf(v)
	d.ask(ctx, v, &event{Kind: eventCutOff, Node: v.index}, node.Question{
		Kind:    approval.KindInterrupted,
		Summary: fmt.Sprintf("%s was cut off, and this may or may not have happened: %s", v.label, c.effect),
		Action:  json.RawMessage(`{"repeat":true}`),
		Bound: expr.Encode(expr.NewObject().Set("effect", c.effect).Set("completed_before", len(c.parts)).
			Set("choices", `Approve to do it again. Edit "repeat" to false if it did happen, to go on without it. Refuse to stop here.`)),
	})
}

// collectDecisions resumes the nodes whose approval or child may have ended.
func (d *driver) collectDecisions(ctx context.Context) {
	d.woken = false
	for _, v := range slices.Clone(d.active) {
		switch p := d.stateOf(v).pause; {
		case p == nil || d.halted || d.broken != nil:
		case d.notifying(v):
			d.woken = true
		case p.Child != "":
			d.record(ctx, &event{Kind: eventResume, Node: v.index})
		case p.Approval != "":
			d.collect(context.WithoutCancel(ctx), v, p.Approval)
		}
	}
}

func (d *driver) collect(ctx context.Context, v *vertex, id string) {
	a, err := d.Approvals.Get(ctx, store.System(), id)
	if err == nil && a.Status == store.ApprovalPending {
		return
	}
	d.checkpoint(ctx, true, func(tx *store.Tx, _ *store.FlowRun) error {
		if err == nil && a.Granted() {
			a, err = d.Approvals.Use(ctx, tx, id)
		}
		switch {
		case errors.Is(err, store.ErrUnavailable):
			return err
		case err != nil:
			d.note(&event{Kind: eventFailed, Node: v.index, Text: err.Error()})
		default:
			d.note(resumption(v, a))
		}
		return nil
	})
}

func resumption(v *vertex, a *approval.Approval) *event {
	by := cmp.Or(a.Decision, &store.ApprovalDecision{})
	decision := &node.Decision{ID: a.ID, Verdict: node.Refused, Reason: by.Reason, By: by.By.Name}
	if a.Granted() {
		decision.Verdict, decision.Action = node.Accepted, a.Final()
	}
	if a.Status == store.ApprovalEdited {
		decision.Verdict = node.Edited
	}
	note := node.Note{Kind: "decision", Summary: fmt.Sprintf("%s by %s", a.Status, by.By.Name), Ref: a.ID}
	if by.Reason != "" {
		note.Summary += ": " + by.Reason
	}
	return &event{Kind: eventResume, Node: v.index, Decision: decision, Notes: []node.Note{note}}
}

func (d *driver) announceFailure(ctx context.Context, tx *store.Tx) error {
	if d.failure == nil {
		return nil
	}
	return d.Approvals.NotifyFailure(ctx, tx, d.owner(d.flow.nodes[d.failure.Node]), d.origin.Caller, d.failure.Text)
}

func (e *Engine) reviewLink(approvalID string) func(context.Context) (string, string, error) {
	return func(ctx context.Context) (placeholder, link string, err error) {
		link, err = e.Approvals.Link(ctx, approvalID, "the hitl branch")
		return node.LinkPlaceholder(approvalID), link, err
	}
}
