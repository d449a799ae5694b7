package store

import (
	"context"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// ApprovalOutcome is what came of an approved action. Its summary and details are untrusted text.
type ApprovalOutcome struct {
	// Status is "applied", "undone" or "failed" for changes. For requests it is "sent", "not_sent",
	// "may_have_been_sent" or, if only some of a list were sent, "partly_sent".
	Status  string    `json:"status"`
	At      time.Time `json:"at"`
	Summary string    `json:"summary"`
	Details []string  `json:"details,omitempty"`
	// HTTPStatus is that of the answer to the last request that was tried, if one came. A success counts only if all before it were too.
	HTTPStatus int `json:"http_status,omitempty"`
	// Untried says that nothing has been tried so far.
	Untried bool `json:"untried,omitempty"`
	// Requests has an entry for each request that a workflow was to send, in order. Lists leave it out.
	Requests []RequestOutcome `json:"requests,omitempty"`
}

// RequestOutcome is what came of one approved request.
type RequestOutcome struct {
	// Index is the request's place in the action, from 0.
	Index  int          `json:"index"`
	Status spec.Outcome `json:"status"`
	// HTTPStatus is that of the answer, if one came. Otherwise Error may say why none did.
	HTTPStatus int    `json:"http_status,omitempty"`
	Error      string `json:"error,omitempty"`
	// UnsureBefore counts the earlier requests with no answer that says success, such as one that a crash cut off.
	UnsureBefore int       `json:"unsure_before,omitempty"`
	At           time.Time `json:"at,omitzero"`
}

func (o RequestOutcome) facts() Facts {
	fact := fmt.Sprint(o.Status, " ", o.HTTPStatus)
	if o.UnsureBefore > 0 {
		fact += fmt.Sprintf(", after %d with no answer that says success", o.UnsureBefore)
	}
	return Facts{fmt.Sprint(requestFact, o.Index+1): fact}
}

// SaveRequestOutcome stores what has come of one of an approval's requests, with an entry in the audit
// chain. It leaves the approval's own row alone, so its cost does not grow with the length of the list.
func (t *Tx) SaveRequestOutcome(ctx context.Context, approvalID string, o RequestOutcome) error {
	o.At = Now()
	if _, err := t.exec(ctx, "approvals.save_request", approvalID, o.Index, asJSON{o}); err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: "approval.request", Actor: System().String(), Subject: approvalID, Detail: o.facts()})
}

// RequestOutcomes returns up to limit of the outcomes that have been saved for an approval, the last request's first.
func (r Reader) RequestOutcomes(ctx context.Context, approvalID string, limit int) ([]RequestOutcome, error) {
	return list(ctx, r, func(row scanner) (o RequestOutcome, err error) {
		var n int
		err = row.Scan(&n, asJSON{&o})
		o.Index = n
		return o, err
	}, "approvals.requests", approvalID, limit)
}
