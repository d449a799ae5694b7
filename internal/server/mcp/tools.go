package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

// decisionWait is well under the minute after which hosts give a call up.
const decisionWait = 20 * time.Second

func (t *tools) request(in *arguments) (req runs.Request, err error) {
	req.Profile, req.Override, req.NoCache = t.profile.Name, t.Override, t.NoCache
	req.Code, req.Language, req.Requirements = in.Code, in.Language, in.Requirements
	req.OnPhase, req.Stdout = in.progress.enter, in.progress
	req.Files, err = t.Read.load(in.spool, in.Files, t.profile.Policy.Limits.Input)
	return req, err
}

func (t *tools) runCode(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	req, err := t.request(in)
	if err != nil {
		return nil, err
	}
	var run *store.Run
	if in.Sandbox == "" {
		run, err = t.Runs.Run(ctx, t.caller, req)
	} else {
		run, err = t.Sandboxes.Run(ctx, t.caller, in.Sandbox, req)
	}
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
	limited, cancel := context.WithTimeout(ctx, decisionWait)
	defer cancel()
	if ended, err := t.Runs.Wait(limited, t.caller, in.Run); err == nil {
		run = ended
	} else if limited.Err() == nil {
		return nil, err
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

func (t *tools) createSandbox(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	req, err := t.request(in)
	if err != nil {
		return nil, err
	}
	created, err := t.Sandboxes.Create(ctx, t.caller, req, sandboxes.Setup{})
	if err != nil {
		return nil, err
	}
	answer := fmt.Sprintf("Created %s; pass that as `sandbox`. It ends after %s without a call, or when it is %s old.", created.ID,
		time.Duration(created.IdleMS)*time.Millisecond, created.ExpiresAt.Sub(created.CreatedAt).Round(time.Second))
	return &sdk.CallToolResult{Content: text(answer, section("files", listing(req.Files)))}, nil
}

func (t *tools) deleteSandbox(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	return &sdk.CallToolResult{Content: text("Deleted " + in.Sandbox + ".")}, t.Sandboxes.Delete(ctx, t.caller, in.Sandbox)
}

func (t *tools) listFiles(ctx context.Context, in *arguments) (_ *sdk.CallToolResult, err error) {
	var files []sandbox.File
	if in.Sandbox == "" {
		files = t.Read.list(maxListed + 1)
	} else if files, err = t.Sandboxes.ListFiles(ctx, t.caller, in.Sandbox); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return &sdk.CallToolResult{Content: text("There are no files.")}, nil
	}
	return &sdk.CallToolResult{Content: text(listing(files))}, nil
}

func (t *tools) getFile(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	file, err := t.fetch(ctx, in)
	if err != nil {
		return nil, err
	}
	content, err := file.Bytes()
	if err != nil {
		return nil, err
	}
	if image := asImage(content); image != nil {
		return &sdk.CallToolResult{Content: []sdk.Content{image}}, nil
	}
	if len(content) == 0 || !utf8.Valid(content) || slices.Contains(content, 0) {
		return &sdk.CallToolResult{Content: text(fmt.Sprintf("%s has %d bytes, and is neither text nor an image small enough to show.", file.Path, file.Size))}, nil
	}
	return &sdk.CallToolResult{Content: text(modeltext.Cut(string(content)))}, nil
}

func (t *tools) fetch(ctx context.Context, in *arguments) (sandbox.File, error) {
	path := strings.TrimPrefix(in.Path, workspace)
	if (in.Sandbox == "") == (in.Run == "") {
		return sandbox.File{}, bad("arguments", "give either sandbox or run")
	} else if in.Sandbox != "" {
		return t.Sandboxes.GetFile(ctx, t.caller, in.Sandbox, path, in.spool.Save)
	}
	run, err := t.ownRun(ctx, in.Run)
	if err != nil {
		return sandbox.File{}, err
	}
	i := slices.IndexFunc(run.Files, func(f sandbox.File) bool { return f.Path == path })
	if i < 0 {
		return sandbox.File{}, fmt.Errorf("file %.200q of %s: %w", path, run.ID, store.ErrNotFound)
	}
	t.Runs.LoadFiles(ctx, run.Files[i:i+1])
	return run.Files[i], nil
}
