package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// longestWait leaves time to answer within the minute after which hosts give a call up.
	longestWait = 45 * time.Second
	// backgroundWait is enough to show a command that fails at once.
	backgroundWait = time.Second
	followWait     = 10 * time.Second
	// inputWait bounds the wait for a command that does not read its input.
	inputWait = 10 * time.Second
)

// deadline is when a call answers even though its command still runs.
func (in *arguments) deadline(usual time.Duration) time.Time {
	if in.Wait != nil {
		usual = time.Duration(min(max(*in.Wait, 0), longestWait.Seconds()) * float64(time.Second))
	} else if in.Until != "" {
		usual = longestWait
	}
	return time.Now().Add(usual)
}

func (t *tools) runCommand(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	deadline := in.deadline(longestWait)
	if in.Background {
		deadline = in.deadline(backgroundWait)
	}
	if strings.TrimSpace(in.Command) == "" {
		return nil, spec.Invalid("command", "is empty")
	}
	lease, err := t.lease(ctx, in) // or else the warnings would come only with the command's end
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	// The command outlasts a call that has answered, but not one that was canceled.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	started, returned := make(chan string, 2), make(chan error, 1)
	go func() {
		defer cancel()
		defer close(started)
		run, err := t.Sandboxes.StartCommand(life, t.caller, in.Sandbox, sandboxes.Command{
			Script: in.Command, Dir: in.Cwd, Background: in.Background, OnStart: func(id string) { started <- id },
		})
		if returned <- err; err == nil {
			started <- run.ID // a background command has no OnStart
		}
	}()
	if in.Run = <-started; in.Run == "" {
		return nil, <-returned
	}
	result, ended, err := t.follow(ctx, in, deadline)
	if ended { // a command that could not be started has a record too, but only the error says why
		err = cmp.Or(<-returned, err)
	} else if err != nil {
		cancel()
	}
	return result, err
}

func (t *tools) followCommand(ctx context.Context, in *arguments) (*sdk.CallToolResult, error) {
	deadline := in.deadline(followWait)
	if err := t.control(ctx, in); errors.Is(err, sandboxes.ErrCommandEnded) {
		in.warnings = append(in.warnings, "the command had already ended, so nothing was sent to it")
	} else if err != nil {
		return nil, err
	}
	result, _, err := t.follow(ctx, in, deadline)
	return result, err
}

// control sends a command the input and the signal that a call has for it.
func (t *tools) control(ctx context.Context, in *arguments) error {
	if in.Input != "" || in.CloseInput {
		limited, cancel := context.WithTimeout(ctx, inputWait)
		defer cancel()
		err := t.Sandboxes.Input(limited, t.caller, in.Sandbox, in.Run, strings.NewReader(in.Input), in.CloseInput)
		if errors.Is(err, context.DeadlineExceeded) {
			return spec.Invalid("input", "the command is not reading, and may have taken only a part")
		} else if err != nil {
			return err
		}
	}
	if in.Signal == "" {
		return nil
	}
	return t.Sandboxes.Signal(ctx, t.caller, in.Sandbox, in.Run, in.Signal)
}

// follow collects a command's output until it ends, prints the awaited text, or reaches the deadline.
func (t *tools) follow(ctx context.Context, in *arguments, deadline time.Time) (_ *sdk.CallToolResult, ended bool, _ error) {
	printed, offset := tail{awaited: []byte(in.Until)}, in.Offset
	look := time.Tick(heldPoll) // not for each piece of output
	held := func() bool {
		select {
		case <-look:
			return t.newlyHeld(ctx, in.Sandbox)
		default:
			return false
		}
	}
	for waiting := true; waiting; waiting = !ended && !printed.found && time.Now().Before(deadline) && !held() {
		out, err := t.Sandboxes.Follow(ctx, t.caller, in.Sandbox, in.Run, offset, min(time.Until(deadline), heldPoll))
		if err != nil {
			return nil, false, err
		} else if ctx.Err() != nil {
			return nil, false, ctx.Err()
		}
		printed.skip(out.Offset - offset)
		for _, chunk := range out.Chunks {
			printed.add(chunk.Data)
			_, _ = in.progress.Write(chunk.Data) // it cannot fail
		}
		offset, ended = out.Next, out.Ended != nil
	}
	if !ended {
		return answer(printed.String(), t.describeHeld(ctx, in.Sandbox)+fmt.Sprintf("%s is still running. For more, call follow_command with offset %d.", in.Run, offset)), false, nil
	}
	run, err := t.Sandboxes.Command(ctx, t.caller, in.Sandbox, in.Run)
	if err != nil {
		return nil, true, err
	}
	result := answer(printed.String(), modeltext.CutError(strings.Join(t.notes(run), "\n")))
	result.IsError = run.Status != sandbox.StatusOK && in.Signal == ""
	return result, true, nil
}

// tail keeps the end of a command's output, which is where a build or a test says how it went.
type tail struct {
	kept    []byte
	dropped int64
	awaited []byte
	found   bool
}

func (t *tail) add(data []byte) {
	t.kept = append(t.kept, data...)
	t.found = t.found || len(t.awaited) > 0 && bytes.Contains(t.kept, t.awaited)
	if extra := len(t.kept) - maxText; extra > 0 {
		t.kept, t.dropped = slices.Delete(t.kept, 0, extra), t.dropped+int64(extra)
	}
}

// skip notes a gap in the output. What came before it is no longer part of the end.
func (t *tail) skip(gap int64) {
	if gap > 0 {
		t.kept, t.dropped = nil, t.dropped+int64(len(t.kept))+gap
	}
}

func (t *tail) String() string {
	kept := strings.ToValidUTF8(string(t.kept), "\uFFFD")
	if t.dropped == 0 {
		return kept
	}
	return fmt.Sprintf("[... %d bytes cut ...]\n%s", t.dropped, kept)
}
