package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/sandbox"
)

// LinkPlaceholder stands for the reviewer's link on a hitl branch, until an http
// node sends it. It names the approval, so no text under review can contain it.
func LinkPlaceholder(approvalID string) string { return "review-link-for-" + approvalID }

// WithReviewLink is a pending payload as the hitl branch sees it.
func WithReviewLink(payload *expr.Object) *expr.Object {
	id, _ := payload.Get("requestId")
	summary, _ := payload.Get("summary")
	link, title := LinkPlaceholder(expr.Render(id)), expr.Render(summary)
	return payload.Clone().Set("reviewUrl", link).
		Set("shareText", "Review needed: "+title+"\n"+link).
		Set("shareMarkdown", "Review needed: "+title+"\n\n[Open the review]("+link+")")
}

// CheckEdit says whether an edited action has the shape of the original and lies
// within the run's policy. The policy is enforced again when the action is taken.
func (s *Services) CheckEdit(ctx context.Context, kind string, original, edited json.RawMessage) error {
	before, _ := expr.Decode(original)
	after, err := expr.Decode(edited)
	if err != nil {
		return err
	}
	if want := expr.TypeName(before); expr.TypeName(after) != want {
		return fmt.Errorf("the edit must be a JSON %s, as the original is", want)
	}
	switch kind {
	case approval.KindRequest, approval.KindRequests:
		requests, err := readRequests(edited, kind == approval.KindRequests)
		if err != nil {
			return err
		}
		return s.checkRequests(ctx, requests)
	case approval.KindCode:
		var action codeAction
		if err := jsonshape.DecodeStrict(edited, &action); err != nil {
			return err
		}
		if action.Params == nil {
			return errors.New(`the edit lacks "params"`)
		}
		return sandbox.Request{Code: action.Code, Params: action.Params, Policy: s.Policy}.Validate()
	case approval.KindStep, approval.KindInterrupted:
		return sameKeys(before.(*expr.Object), after.(*expr.Object), kind == approval.KindInterrupted)
	}
	return nil
}

// sameKeys refuses an edit that leaves a value to be worked out after the decision.
func sameKeys(before, after *expr.Object, sameTypes bool) error {
	for key, old := range before.All() {
		if v, ok := after.Get(key); !ok || sameTypes && expr.TypeName(v) != expr.TypeName(old) {
			return fmt.Errorf("the edit must keep %q, now a %s", key, expr.TypeName(old))
		}
	}
	if after.Len() != before.Len() {
		return errors.New("the edit can change values, but not add keys")
	}
	return nil
}
