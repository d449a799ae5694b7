package approval

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

// sendsRequests says that an approval is of a workflow's requests. One that a sandbox's proxy holds has its outcome in its own row.
func sendsRequests(a *Approval) bool {
	return a.Owner.Kind != store.OwnerRequest && (a.Kind == KindRequest || a.Kind == KindRequests)
}

// describeRequests gives a workflow's granted approval of requests its outcome, and with each that of every request.
// They are sent in order and none after a failure, so the last one that was tried tells of them all.
func (s *Service) describeRequests(ctx context.Context, a *Approval, each bool) error {
	if !a.Granted() || !sendsRequests(a) {
		return nil
	}
	total, limit := 1, 1
	if a.Kind == KindRequests {
		if total = a.Count; a.Status == store.ApprovalEdited {
			total = a.Decision.Count
		}
	}
	if each {
		limit = total
	}
	tried, err := s.store.RequestOutcomes(ctx, a.ID, limit)
	if err != nil || len(tried) == 0 && !a.UsedAt.IsZero() {
		return err // an earlier release acted on it, and did not keep these
	}
	last := store.RequestOutcome{Status: spec.NotSent, At: a.Decision.At}
	if len(tried) > 0 {
		last = tried[0]
	}
	a.Outcome = summarizeRequests(last, total)
	for i := 0; each && i < total; i++ {
		a.Outcome.Requests = append(a.Outcome.Requests, store.RequestOutcome{Index: i, Status: spec.NotSent})
	}
	for _, o := range tried {
		if each && o.Index < total {
			a.Outcome.Requests[o.Index] = o
		}
	}
	return nil
}

func summarizeRequests(last store.RequestOutcome, total int) *store.ApprovalOutcome {
	o := &store.ApprovalOutcome{Status: string(last.Status), At: last.At, HTTPStatus: last.HTTPStatus}
	switch {
	case last.HTTPStatus != 0:
		o.Summary = strings.TrimSpace(fmt.Sprintf("sent once, and answered with %d %s", last.HTTPStatus, http.StatusText(last.HTTPStatus)))
	case last.Status == spec.Sent:
		o.Summary = "sent: " + last.Error
	case last.Status == spec.MaybeSent:
		o.Summary = "may have been sent: " + cmp.Or(last.Error, "no answer has been recorded")
	case last.Error != "":
		o.Summary = "not sent: " + last.Error
	default:
		o.Summary, o.Untried = "not sent so far", true
		return o
	}
	if total == 1 {
		return o
	}
	after := total - 1 - last.Index
	if after == 0 && last.HTTPStatus/100 == 2 {
		o.Summary = fmt.Sprintf("all %d sent, and answered with success", total)
		if last.UnsureBefore > 0 {
			o.Summary, o.HTTPStatus = fmt.Sprintf("all %d sent, %d of them with no answer that says success", total, last.UnsureBefore), 0
		}
		return o
	}
	o.Summary = fmt.Sprintf("request %d of %d: %s; %d before it sent, %d after it not sent", last.Index+1, total, o.Summary, last.Index, after)
	if someSent := last.Index > 0 || last.Status == spec.Sent; someSent && (after > 0 || last.Status == spec.NotSent) {
		o.Status = "partly_sent"
	}
	return o
}
