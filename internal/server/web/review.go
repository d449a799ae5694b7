package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
)

// keyHeader carries the key of a reviewer's link. These routes exist because
// the API takes only tokens. The rules are the approval service's, as they are there.
const keyHeader = "Glovebox-Review-Key"

type review struct {
	Approval *approval.Approval `json:"approval"`
	// Sections lay out the final action as the command line does, with no number rounded.
	Sections  []approval.Section `json:"sections"`
	MayDecide bool               `json:"may_decide"`
	sequel
}

// sequel is what has followed a decision so far.
type sequel struct {
	Outcome *store.ApprovalOutcome `json:"outcome,omitempty"`
	// Work is the status of the run or the workflow run that was let go on.
	Work string `json:"work,omitempty"`
}

func (s *site) sequelOf(ctx context.Context, a *approval.Approval) sequel {
	after := sequel{Outcome: a.Outcome}
	// Work that cannot be read, as after retention, has no status to show.
	if a.Granted() && a.Owner.Kind == runs.ApprovalOwner {
		run, _ := s.Store.RunState(ctx, a.Owner.ID)
		after.Work = string(run.Status)
	} else if a.Granted() && a.Owner.Kind == flow.ApprovalOwner {
		head, _ := s.Store.FlowRun(ctx, a.Owner.ID)
		after.Work = head.Status
	}
	return after
}

// openReview returns the approval of a request, and who is looking at it.
func (s *site) openReview(r *http.Request) (store.Caller, *approval.Approval, error) {
	ctx, id, key := r.Context(), r.PathValue("id"), r.Header.Get(keyHeader)
	t, err := s.session(r)
	person, signedIn := t.Caller("web"), err == nil
	caller := person
	if key != "" {
		caller, err = s.Approvals.OpenLink(ctx, id, key)
	}
	if errors.Is(err, approval.ErrBadLink) {
		err = huma.Error403Forbidden(err.Error())
	}
	if err == nil {
		_, err = api.Open(r, caller)
	}
	if err != nil {
		return caller, nil, err
	}
	a, err := s.Approvals.Get(ctx, caller, id)
	if err == nil && signedIn && approval.MayDecide(person, a) == nil {
		caller = person // a name is better evidence than a link
	}
	return caller, a, err
}

func (s *site) showReview(w http.ResponseWriter, r *http.Request) error {
	caller, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	// An open page asks every few seconds, and an action can be megabytes.
	if a.Status == store.ApprovalPending && r.URL.Query().Get("seen") == a.Digest {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return s.writeReview(w, r, caller, a)
}

// outcomeByLink is how long after the decision a used link still tells what came of it.
// It outlasts the time for which a yes waits for a client's retry.
const outcomeByLink = 10 * time.Minute

// showOutcome lets a page follow an action, which is taken only after the decision has been answered.
func (s *site) showOutcome(w http.ResponseWriter, r *http.Request) error {
	_, a, err := s.openReview(r)
	if errors.Is(err, approval.ErrClosed) { // only the right key gets this error
		used, failure := s.Approvals.Get(r.Context(), store.System(), r.PathValue("id"))
		if failure != nil {
			return failure
		}
		if used.Granted() && time.Since(used.Decision.At) < outcomeByLink {
			if a, err = used, nil; a.Outcome != nil && len(a.Outcome.Details) > 0 {
				a.Outcome.Details = nil // they name other requests, or the host's files, which the link was not for
				if a.Outcome.Status == "applied" {
					a.Outcome.Details = []string{"Sign in to see which files were left alone."}
				}
			}
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(w, s.sequelOf(r.Context(), a))
}

func (s *site) decide(w http.ResponseWriter, r *http.Request) error {
	caller, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	var in struct {
		Verdict        approval.Verdict
		Action         json.RawMessage
		Reason, Digest string
		More           *spec.More
	}
	if err := readJSON(w, r, approval.MaxAction+64<<10, &in); err != nil {
		return err
	}
	if in.Digest == "" {
		return huma.Error422UnprocessableEntity("digest: a page must say which action it showed")
	}
	d := approval.Decision{Verdict: in.Verdict, Action: in.Action, Reason: in.Reason, Digest: in.Digest, More: in.More}
	if a, err = s.Approvals.Decide(r.Context(), caller, a.ID, d); err != nil {
		return err
	}
	return s.writeReview(w, r, caller, a)
}

// previewEdit gives the totals of an edit, or says what is wrong with it, before it is sent.
func (s *site) previewEdit(w http.ResponseWriter, r *http.Request) error {
	caller, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	var in struct{ Action json.RawMessage }
	if err := readJSON(w, r, approval.MaxAction+64<<10, &in); err != nil {
		return err
	}
	tally, err := s.Approvals.Preview(r.Context(), caller, *a, in.Action)
	if err != nil {
		return err
	}
	return writeJSON(w, tally)
}

func (s *site) writeReview(w http.ResponseWriter, r *http.Request, caller store.Caller, a *approval.Approval) error {
	return writeJSON(w, review{a, approval.Describe(a.Kind, a.Final()), approval.MayDecide(caller, a) == nil, s.sequelOf(r.Context(), a)})
}
