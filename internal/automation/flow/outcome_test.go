package flow

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/approval"
)

// wantOutcome checks what a run's first approval says of all its requests, and then the start of what it says of each.
func (r rig) wantOutcome(id, status string, each ...string) *store.ApprovalOutcome {
	r.t.Helper()
	all, err := r.Store.ApprovalsOf(r.t.Context(), id)
	r.must(err)
	a, err := r.Approvals.Get(r.t.Context(), admin, all[0].ID)
	r.must(err)
	listed, _, err := r.Approvals.List(r.t.Context(), admin, store.ApprovalFilter{Limit: 1000})
	r.must(err)
	inList := listed[slices.IndexFunc(listed, func(other *approval.Approval) bool { return other.ID == a.ID })].Outcome
	if a.Outcome.Status != status || inList.Summary != a.Outcome.Summary || !slices.EqualFunc(a.Outcome.Requests, each, func(o store.RequestOutcome, want string) bool {
		return strings.HasPrefix(fmt.Sprint(o.Status, " ", o.HTTPStatus), want)
	}) {
		r.t.Errorf("the outcome is %+v, and in a list %+v; want %s %q", a.Outcome, inList, status, each)
	}
	return a.Outcome
}

func (r rig) wantSoundRecord(place store.Options) {
	r.t.Helper()
	if report, err := audit.New(r.Store, place.Home).Verify(r.t.Context(), nil, ""); err != nil || !report.OK {
		r.t.Errorf("the chain: %+v, %v", report, err)
	}
}

func requestNotes(result *Result) (told []string) {
	for _, step := range result.Nodes {
		for _, note := range step.Trace {
			if note.Kind == "request" {
				told = append(told, note.Summary[strings.LastIndex(note.Summary, ": ")+2:])
			}
		}
	}
	return told
}

func TestTheRecordSaysOfEachApprovedRequestWhetherItWasSent(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		r := rigOn(t, storetest.Open(t, place), nil)
		cut := make(chan func(), 1)
		s := newSite(t, func(w http.ResponseWriter, request *http.Request, body string) {
			switch body {
			case "large":
				w.WriteHeader(http.StatusCreated)
				_, _ = w.Write(bytes.Repeat([]byte("x"), 12<<20))
			case "bad":
				w.WriteHeader(http.StatusPaymentRequired)
			case "cut":
				(<-cut)()
				<-request.Context().Done()
			}
		})
		pay := func(address, rows string) *Result {
			return r.run(`{"rows": `+rows+`}`, in, request("pay", "curl "+address+" -d $item", gated+`, "forEach": "$in.rows"`), "in > pay")
		}
		approve := func(waiting *Result) {
			_, err := r.Approvals.Decide(t.Context(), reviewer, r.question(waiting).ID, approval.Decision{Verdict: approval.Approve})
			r.must(err)
		}

		large := r.decide(pay(s.URL, `["large", "large", "large", "large"]`), approval.Approve, "")
		r.want(large, StatusError, "all 4 requests were sent")
		r.wantOutcome(large.ID, "sent", "sent 201", "sent 201", "sent 201", "sent 201")

		declined := r.decide(pay(s.URL, `["a", "bad", "c"]`), approval.Approve, "")
		r.wantOutcome(declined.ID, "partly_sent", "sent 200", "sent 402", "not_sent")

		closed := newSite(t, nil)
		closed.Close()
		r.wantOutcome(r.decide(pay(closed.URL, `["a", "b"]`), approval.Approve, "").ID, "not_sent", "not_sent", "not_sent")

		// The process stops during the second request, and a person is asked whether to go on.
		interrupt := func(verdict approval.Verdict, edit string) *Result {
			run := pay(s.URL, `["a", "cut", "c"]`)
			approve(run)
			r.wantOutcome(run.ID, "not_sent", "not_sent", "not_sent", "not_sent")
			stopping, stop := context.WithCancel(t.Context())
			cut <- stop
			if r.Advance(stopping, run.ID) == nil {
				t.Fatal("the run was not cut off")
			}
			return r.decide(r.follow(run.ID), verdict, edit)
		}
		if o := r.wantOutcome(interrupt(approval.Edit, `{"repeat": false}`).ID, "sent", "sent 200", "sent 0", "sent 200"); o.HTTPStatus != 0 || !strings.Contains(o.Summary, "1 of them with no answer") {
			t.Errorf("with one request unanswered, the outcome is %+v", o)
		}
		interrupted := interrupt(approval.Refuse, "")
		r.wantOutcome(interrupted.ID, "partly_sent", "sent 200", "may_have_been_sent", "not_sent")
		if interrupted.Status != StatusRefused || !slices.Equal(requestNotes(interrupted), []string{"200"}) || !strings.Contains(fmt.Sprint(interrupted.Warnings), "the 1 before it did") {
			t.Errorf("the run is %s, with %q and %q", interrupted.Status, requestNotes(interrupted), interrupted.Warnings)
		}

		canceled := pay(s.URL, `["a", "cut", "c"]`)
		approve(canceled)
		cut <- func() { _ = r.Cancel(t.Context(), admin, canceled.ID) }
		r.want(r.follow(canceled.ID), StatusCanceled)
		r.wantOutcome(canceled.ID, "partly_sent", "sent 200", "may_have_been_sent", "not_sent")

		if got := slices.Concat(requestNotes(large), requestNotes(declined)); !slices.Equal(got, []string{"201", "201", "201", "201", "200", "402"}) {
			t.Errorf("the traces have %q", got)
		}
		r.wantSoundRecord(place)
	})
}
