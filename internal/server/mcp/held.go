package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/termsafe"
)

const (
	// heldWait is short, since the user may learn of a question only from the model.
	heldWait = 2 * time.Second
	heldPoll = 500 * time.Millisecond
)

// told has the questions that a model has been told of, each with its expiry.
type told struct{ sync.Map }

func (t *told) add(a *store.Approval) {
	for id, expiry := range t.Range {
		if time.Now().After(expiry.(time.Time)) {
			t.Delete(id)
		}
	}
	t.Store(a.ID, a.ExpiresAt)
}

// newlyHeld says whether a call should answer now, with word of a request of this run or sandbox.
// A model that has heard of a question, and comes back to wait for its answer, may do so.
func (t *tools) newlyHeld(ctx context.Context, owner string) bool {
	open, _ := t.Requests.Waiting(ctx, owner) // the next look may work
	return slices.ContainsFunc(open, func(a *store.Approval) bool {
		_, known := t.told.Load(a.ID)
		return !known && time.Since(a.CreatedAt) >= heldWait
	})
}

// describeHeld tells of the requests of a run or a sandbox that wait for a person, if any do.
func (t *tools) describeHeld(ctx context.Context, owner string) string {
	open, _ := t.Requests.Waiting(ctx, owner) // the next call tells of them
	if len(open) == 0 {
		return ""
	}
	var lines []string
	for _, a := range open {
		t.told.add(a)
		lines = append(lines, fmt.Sprintf("The request %s waits for a person. Tell the user to decide on it %s.", termsafe.Line(a.Summary), t.whereToReview(a.ID)))
	}
	return strings.Join(lines, "\n") + "\nThe code is frozen meanwhile, and then goes on by itself. Do not send it again. "
}

func collectLater(id string) string { return "Call get_run with " + id + " for the result." }

// untilHeld answers with a run's result or, once one of its requests waits, with word of that. The run then outlasts the call.
func (t *tools) untilHeld(ctx context.Context, in *arguments, req *runs.Request, execute func(context.Context) (*store.Run, error)) (*sdk.CallToolResult, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	started, ended := make(chan string, 1), make(chan struct{})
	req.OnStart = func(id string) { started <- id }
	var run *store.Run
	var err error
	go func() {
		defer close(ended)
		defer cancel()
		run, err = execute(life)
	}()
	for id, began, tick := "", time.Now(), time.Tick(heldPoll); ; {
		select {
		case <-ended:
			if err != nil {
				return nil, err
			}
			return t.render(run), nil
		case id = <-started:
		case <-tick:
			// The code may have repeated a request that the model has heard of, and now waits with that.
			owner := cmp.Or(in.Sandbox, id)
			if id == "" || time.Since(began) < decisionWait && !t.newlyHeld(ctx, owner) {
				continue
			}
			if held := t.describeHeld(ctx, owner); held != "" {
				return answer(held + collectLater(id)), nil
			}
		}
	}
}
