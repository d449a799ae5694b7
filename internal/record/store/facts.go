package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file is how tokens, approvals and workflow runs are held to the audit chain. Each row is read
// as a set of facts, and so is the run of entries about it. A sound row has the facts that its entries give.

const (
	tokenCreated    = "token.created"
	tokenRevoked    = "token.revoked"
	approvalAsked   = "approval.asked"
	approvalDeleted = "approval.deleted"
	flowStarted     = "flow.started"
	flowFinished    = "flow.finished"
	flowDeleted     = "flow.deleted"

	// requestFact, with a number, names the outcome of one of an approval's requests.
	requestFact = "request "
)

// Expect returns what an entry says of the token, the approval or the workflow run that is its subject, given what
// the entries before it said. It returns nil for any other subject, and for a row that has been deleted.
func Expect(before Facts, e Entry) Facts {
	f := before
	switch noun, verb, _ := strings.Cut(e.Kind, "."); {
	// A first entry also says what has yet to happen, so that it cannot be made up.
	case e.Kind == tokenCreated:
		f = Facts{"expiry": "", "revocation": ""}
	case e.Kind == approvalAsked:
		f = Facts{"status": string(ApprovalPending), "asker": e.Actor, "decider": "", "granted": "", "reason": "", "use": "", "requests": "0"}
	case e.Kind == flowStarted:
		f = Facts{"status": "open", "caller": e.Actor}
	case f == nil || e.Kind == approvalDeleted || e.Kind == flowDeleted:
		return nil
	case e.Kind == tokenRevoked:
		f["revocation"] = "revoked"
	case noun != "approval":
	case verb == "used":
		f["use"] = "used"
	case slices.Contains([]ApprovalStatus{ApprovalApproved, ApprovalEdited, ApprovalRefused, ApprovalExpired, ApprovalWithdrawn}, ApprovalStatus(verb)):
		f["status"], f["decider"] = verb, e.Actor
	}
	for name, value := range e.Detail {
		_, known := f[name]
		switch {
		case name == "input" || name == "outputs" || name == "request" || name == "profile": // no column has these
			continue
		case known && (name == "digest" || name == "kind" || name == "owner"): // a later entry repeats what the row had by then
			continue
		case !known && strings.HasPrefix(name, requestFact):
			n, _ := strconv.Atoi(f["requests"])
			f["requests"] = strconv.Itoa(n + 1)
		}
		f[name] = value
	}
	return f
}

// MayBeMissing says whether a row with these facts could have been deleted without an entry,
// as the first release did when retention took a workflow run or an approval's owner.
func (r Reader) MayBeMissing(ctx context.Context, id string, expected Facts) (bool, error) {
	var err error
	switch owner := expected["owner"]; {
	case IsID("flow", id):
		return expected["start"] == "" && expected["status"] != "open" && expected["ended_at"] == "", nil
	case !IsID("apr", id) || expected["row"] != "":
		return false, nil
	case IsID("flow", owner):
		_, err = r.FlowRun(ctx, owner)
	default:
		_, err = r.RunState(ctx, owner)
	}
	if errors.Is(err, ErrNotFound) {
		return true, nil
	}
	return false, err
}

// EachRow calls visit with the ID of every token, approval and workflow run.
func (r Reader) EachRow(ctx context.Context, visit func(id string) error) error {
	for _, query := range []string{"tokens.ids", "approvals.ids", "flow_runs.ids"} {
		for after := ""; ; {
			ids, err := list(ctx, r, column[string], query, after, 1000)
			if err != nil {
				return err
			} else if len(ids) == 0 {
				break
			}
			for _, after = range ids {
				if err := visit(after); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Observe reads a token, an approval or a workflow run as facts. Flaw names a part of it that contradicts the rest.
func (r Reader) Observe(ctx context.Context, id string) (_ Facts, flaw string, _ error) {
	switch {
	case IsID("apr", id):
		return r.observeApproval(ctx, id)
	case IsID("flow", id):
		return r.observeFlowRun(ctx, id)
	}
	token, err := scanToken(r.row(ctx, "tokens.by_id", id))
	f := token.facts()
	if !token.RevokedAt.IsZero() {
		f["revocation"] = "revoked"
	}
	return f, "", err
}

func (r Reader) observeApproval(ctx context.Context, id string) (_ Facts, flaw string, _ error) {
	var a, columns Approval
	var head []byte
	err := r.row(ctx, "approvals.row", id).Scan(&columns.Status, &columns.Owner.ID, &columns.AskedBy.ID, micros{&columns.ExpiresAt},
		&head, (*[]byte)(&a.Action), (*[]byte)(&a.Bound), (*[]byte)(&a.Context), (*[]byte)(&a.Edit))
	if err != nil {
		return nil, "", err
	}
	switch {
	case json.Unmarshal(head, &a) != nil || a.ID != id:
		flaw = "head"
	case a.Status != columns.Status:
		flaw = "status"
	case a.Owner.ID != columns.Owner.ID || a.AskedBy.ID != columns.AskedBy.ID:
		flaw = "owner"
	case a.ExpiresAt.UnixMicro() != columns.ExpiresAt.UnixMicro():
		flaw = "expiry"
	case !a.Intact():
		flaw = "action"
	}
	f := a.facts(head)
	f["status"], f["asker"], f["context"] = string(a.Status), a.AskedBy.String(), Digest(a.Context)
	if a.Decision != nil {
		f["decider"] = a.Decision.By.String()
	}
	if !a.UsedAt.IsZero() {
		f["use"] = "used"
	}
	outcomes, err := r.RequestOutcomes(ctx, id, math.MaxInt32)
	f["requests"] = strconv.Itoa(len(outcomes))
	for _, outcome := range outcomes {
		maps.Copy(f, outcome.facts())
	}
	return f, flaw, err
}

func (r Reader) observeFlowRun(ctx context.Context, id string) (_ Facts, flaw string, _ error) {
	run, err := r.FlowRun(ctx, id)
	if err != nil {
		return nil, "", err
	}
	f := run.facts()
	f["caller"], f["status"], f["checkpoints"], f["log"] = run.Caller, run.Status, strconv.Itoa(run.Checkpoints), run.log
	f["ended_at"] = strconv.FormatInt(run.EndedAt.UnixMicro(), 10)
	if run.EndedAt.IsZero() && slices.Contains([]string{"running", "waiting", "pending"}, run.Status) {
		f["status"] = "open"
	}
	if !strings.HasSuffix(run.Caller, "("+run.CallerID+")") {
		return f, "caller", nil
	}
	for part, digest := range map[string]string{"file": run.Source, "input": run.Start} {
		if intact, err := r.BlobIntact(ctx, digest); err != nil {
			return nil, "", err
		} else if !intact {
			return f, part, nil
		}
	}
	log := run.Start
	for n := range run.Checkpoints {
		events, err := column[[]byte](r.row(ctx, "flow_runs.checkpoint", id, n))
		if errors.Is(err, ErrNotFound) {
			return f, "steps", nil
		} else if err != nil {
			return nil, "", err
		}
		log = extendLog(log, events)
	}
	if run.log != "" && run.log != log {
		flaw = "steps"
	}
	return f, flaw, nil
}
