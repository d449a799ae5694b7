package web

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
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
	return writeReview(w, caller, a)
}

// outcomeByLink is how long after the decision a used link still tells what came of a held request.
// It outlasts the time for which a yes waits for a client's retry.
const outcomeByLink = 10 * time.Minute

// showOutcome lets a page follow a held request, which is sent only after the decision has been answered.
func (s *site) showOutcome(w http.ResponseWriter, r *http.Request) error {
	_, a, err := s.openReview(r)
	if errors.Is(err, approval.ErrClosed) { // only the right key gets this error
		used, failure := s.Approvals.Get(r.Context(), store.System(), r.PathValue("id"))
		if failure != nil {
			return failure
		}
		if used.Owner.Kind == store.OwnerRequest && used.Outcome != nil && time.Since(used.Decision.At) < outcomeByLink {
			used.Outcome.Details = nil // they name other requests, which the link was not for
			a, err = used, nil
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(w, a.Outcome)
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
	return writeReview(w, caller, a)
}

func writeReview(w http.ResponseWriter, caller store.Caller, a *approval.Approval) error {
	return writeJSON(w, review{a, approval.Describe(a.Kind, a.Final()), approval.MayDecide(caller, a) == nil})
}
