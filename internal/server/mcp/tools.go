package mcp

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// decisionWait is well under the minute after which hosts give a call up.
const decisionWait = 20 * time.Second

func (t *tools) request(in *arguments) (req runs.Request, err error) {
	req.Profile, req.Override, req.NoCache = t.profile.Name, t.Override, t.NoCache
	req.Code, req.Language, req.Requirements, req.StdinText = in.Code, in.Language, in.Requirements, in.Stdin
	req.OnPhase, req.Stdout = in.progress.enter, in.progress
	req.Files, err = t.Read.load(in.spool, in.Files, t.profile.Policy.Limits.Input)
	return req, err
}

func (t *tools) runCode(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	req, err := t.request(in)
	if err != nil {
		return nil, err
	}
	execute := func(ctx context.Context) (*store.Run, error) {
		if in.Sandbox == "" {
			return t.Runs.Run(ctx, t.caller, req)
		}
		return t.Sandboxes.Run(ctx, t.caller, in.Sandbox, req)
	}
	if len(t.profile.Policy.Ask) > 0 {
		return t.untilHeld(ctx, in, &req, execute)
	}
	run, err := execute(ctx)
	if err != nil {
		return nil, err
	}
	return t.render(run), nil
}

func (t *tools) getRun(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	run, err := t.ownRun(ctx, in.Run)
	if err != nil {
		return nil, err
	}
	for began := time.Now(); run.Open() && time.Since(began) < decisionWait && !t.newlyHeld(ctx, requests.OwnerOf(run)); {
		limited, cancel := context.WithTimeout(ctx, heldPoll)
		_, _ = t.Runs.Wait(limited, t.caller, in.Run) // Get reports any failure
		cancel()
		if run, err = t.Runs.Get(ctx, t.caller, in.Run); err != nil {
			return nil, err
		}
	}
	if run.Status == sandbox.StatusRunning {
		if held := t.describeHeld(ctx, requests.OwnerOf(run)); held != "" {
			return answer(held + collectLater(run.ID)), nil
		}
	}
	t.Runs.LoadFiles(ctx, run.Files)
	return t.render(run), nil
}

// ownRun keeps a model to the runs that came in by these tools, whatever else its token may read.
func (t *tools) ownRun(ctx context.Context, id string) (*store.Run, error) {
	run, err := t.Runs.Get(ctx, t.caller, id)
	if err == nil && (run.Caller.ID != t.caller.ID || run.Caller.Entrance != t.caller.Entrance) {
		return nil, fmt.Errorf("run %.80q: %w", id, store.ErrNotFound)
	}
	return run, err
}
