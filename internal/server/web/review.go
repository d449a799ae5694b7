package web

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
)

// keyHeader carries the key of a reviewer's link. These two routes exist because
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

func (s *site) decide(w http.ResponseWriter, r *http.Request) error {
	caller, a, err := s.openReview(r)
	if err != nil {
		return err
	}
	var in struct {
		Verdict        approval.Verdict
		Action         json.RawMessage
		Reason, Digest string
	}
	if err := readJSON(w, r, approval.MaxAction+64<<10, &in); err != nil {
		return err
	}
	if in.Digest == "" {
		return huma.Error422UnprocessableEntity("digest: a page must say which action it showed")
	}
	d := approval.Decision{Verdict: in.Verdict, Action: in.Action, Reason: in.Reason, Digest: in.Digest}
	if a, err = s.Approvals.Decide(r.Context(), caller, a.ID, d); err != nil {
		return err
	}
	return writeReview(w, caller, a)
}

func writeReview(w http.ResponseWriter, caller store.Caller, a *approval.Approval) error {
	return writeJSON(w, review{a, approval.Describe(a.Kind, a.Final()), approval.MayDecide(caller, a) == nil})
}
