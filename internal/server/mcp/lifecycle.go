package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// lease starts a sandbox if it is stopped, and takes its warnings for this call's answer.
func (t *tools) lease(ctx context.Context, in *arguments) (*sandboxes.Lease, error) {
	lease, err := t.Sandboxes.Acquire(ctx, t.caller, in.Sandbox)
	if err == nil {
		in.warnings = append(in.warnings, lease.Warnings...)
	}
	return lease, err
}

func (t *tools) createSandbox(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	req, err := t.request(in)
	if err != nil {
		return nil, err
	}
	req.Env = in.Env
	created, err := t.Sandboxes.Create(ctx, t.caller, req, sandboxes.Setup{Persistent: in.Persistent, From: in.From, Metadata: in.Metadata})
	if err != nil {
		return nil, err
	}
	idle := time.Duration(created.IdleMS) * time.Millisecond
	life := fmt.Sprintf("It ends after %s without a call, or when it is %s old.", idle, created.ExpiresAt.Sub(created.CreatedAt).Round(time.Second))
	if created.Persistent {
		life = fmt.Sprintf("It stops after %s without a call, and the next call starts it. Its files are kept until %s at least.", idle, minute(created.ExpiresAt))
	}
	return answer(fmt.Sprintf("Created %s; pass that as `sandbox`. %s", created.ID, life), section("files", listing(req.Files))), nil
}

func (t *tools) deleteSandbox(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	remove := t.Sandboxes.Delete
	if store.IsID("snap", in.Sandbox) {
		remove = t.Sandboxes.DeleteSnapshot
	}
	return answer("Deleted " + in.Sandbox + "."), remove(ctx, t.caller, in.Sandbox)
}

func (t *tools) manageSandbox(ctx context.Context, in *arguments) (_ *sdk.CallToolResult, err error) {
	var b *store.Sandbox
	switch in.Action {
	case "pause":
		b, err = t.Sandboxes.Pause(ctx, t.caller, in.Sandbox)
	case "resume":
		b, in.warnings, err = t.Sandboxes.Resume(ctx, t.caller, in.Sandbox)
	case "extend":
		b, err = t.extend(ctx, in)
	case "snapshot":
		made, err := t.Sandboxes.Snapshot(ctx, t.caller, in.Sandbox)
		if err != nil {
			return nil, err
		}
		return answer(fmt.Sprintf("Made %s, of %d bytes; create_sandbox takes it as `from`.", made.ID, made.Size)), nil
	default:
		return nil, spec.Invalid("action", "must be pause, resume, extend or snapshot")
	}
	if err != nil {
		return nil, err
	}
	return answer(describeSandbox(b)), nil
}

// maxMinutes is a century. It keeps a duration from overflowing, and is more than any setting allows.
const maxMinutes = 100 * 365 * 24 * 60

func (t *tools) extend(ctx context.Context, in *arguments) (*store.Sandbox, error) {
	if in.Minutes < 1 {
		return nil, spec.Invalid("minutes", "must be at least 1 to extend")
	}
	b, err := t.Sandboxes.Extend(ctx, t.caller, in.Sandbox, time.Duration(min(in.Minutes, maxMinutes))*time.Minute)
	if refusal, is := errors.AsType[*sandbox.RequestError](err); is {
		return nil, spec.Invalid("minutes", "in milliseconds, it %s", refusal.Reason)
	}
	return b, err
}

// listSandboxes shows only the caller's own, and only those of this profile, since one of another may have more rights.
func (t *tools) listSandboxes(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	found, err := t.Sandboxes.List(ctx, t.caller, sandboxes.Filter{Metadata: in.Metadata, Profile: t.profile.Name})
	if err != nil {
		return nil, err
	}
	var lines, kept []string
	for _, b := range found {
		if b.Caller.ID != t.caller.ID {
			continue
		}
		running, err := t.runningCommands(ctx, b)
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, describeSandbox(b)), running...)
	}
	snapshots, err := t.Sandboxes.Snapshots(ctx, t.caller)
	for _, s := range snapshots {
		if s.Caller.ID == t.caller.ID {
			kept = append(kept, fmt.Sprintf("%s of %s, made %s, %d bytes", s.ID, s.Sandbox, minute(s.CreatedAt), s.Size))
		}
	}
	return answer(cmp.Or(modeltext.Cut(strings.Join(lines, "\n")), "There are no such sandboxes."), section("snapshots", modeltext.Cut(strings.Join(kept, "\n")))), err
}

func (t *tools) runningCommands(ctx context.Context, b *store.Sandbox) (lines []string, _ error) {
	if b.State == store.SandboxStopped {
		return nil, nil
	}
	commands, err := t.Sandboxes.Commands(ctx, t.caller, b.ID)
	for _, c := range commands {
		if c.Status == sandbox.StatusRunning {
			lines = append(lines, fmt.Sprintf("  %s runs %.100q", c.ID, strings.TrimPrefix(strings.Join(c.Argv, " "), "bash -c ")))
		}
	}
	return lines, err
}

func describeSandbox(b *store.Sandbox) string {
	line := fmt.Sprintf("%s is %s, until %s at most", b.ID, b.State, minute(b.ExpiresAt))
	if b.Disk != nil {
		line = fmt.Sprintf("%s is %s and persistent, kept until %s, with %d bytes used of %s", b.ID, b.State, minute(b.ExpiresAt), b.Disk.Bytes, bytesize.Format(b.Disk.MaxBytes))
	}
	if len(b.Metadata) > 0 {
		metadata, _ := json.Marshal(b.Metadata) // strings cannot fail
		line += fmt.Sprintf("; metadata %.300s", metadata)
	}
	return line + "."
}

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
