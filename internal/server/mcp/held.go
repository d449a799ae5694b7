package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"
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

// describeHeld tells of the requests of a run or a sandbox that wait for a person, if one has for that long.
func (t *tools) describeHeld(ctx context.Context, owner string, atLeast time.Duration) string {
	open, _ := t.Requests.Waiting(ctx, owner) // the next look may work
	if len(open) == 0 || time.Since(open[0].CreatedAt) < atLeast {
		return ""
	}
	var lines []string
	for _, a := range open {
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
	for id, tick := "", time.Tick(heldPoll); ; {
		select {
		case <-ended:
			if err != nil {
				return nil, err
			}
			return t.render(run), nil
		case id = <-started:
		case <-tick:
			if held := t.describeHeld(ctx, cmp.Or(in.Sandbox, id), heldWait); held != "" && id != "" {
				return answer(held + collectLater(id)), nil
			}
		}
	}
}
