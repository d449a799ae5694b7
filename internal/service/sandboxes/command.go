package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// maxBackgroundStdin bounds the input that a background command holds in memory for all its life.
	maxBackgroundStdin = 1 << 20
	// maxListedCommands is how many a list has, beside older ones that still run.
	maxListedCommands = 100
)

// Command is a program to run in a kept sandbox.
type Command struct {
	// Script is a line, or more, for bash. A command has either this or Argv.
	Script string
	Argv   []string
	// Dir is absolute, or relative to the workspace.
	Dir string
	// Env is added to the sandbox's variables.
	Env map[string]string
	// Stdin is all of the input. Without it the input is empty, or stays open for Input in the background.
	Stdin *string
	// OpenInput keeps the input open in the foreground too.
	OpenInput bool
	Terminal  *sandbox.Terminal
	// Limits may tighten those of time and output.
	Limits sandbox.Limits
	// Background makes the command outlast the call that starts it.
	Background     bool
	IdempotencyKey string

	// Linger and Login are as in a sandbox.Command.
	Linger, Login bool
	// CapTimeout lowers a time limit that is above the sandbox's, where that would otherwise be refused.
	CapTimeout bool
	// Note is the caller's own, and comes back in a Process.
	Note any

	// These are as in a runs.Request, and for the foreground only.
	Stdout, Stderr io.Writer
	OnStart        func(id string)
}

func (c Command) check() error {
	switch field := fixedField(runs.Request{Limits: c.Limits}, ""); {
	case (c.Script == "") == (c.Argv == nil):
		return &sandbox.RequestError{Field: "command", Reason: "send either command, which is text for bash, or argv"}
	case field != "":
		return &sandbox.RequestError{Field: field, Reason: "is fixed when a kept sandbox is created"}
	case c.Background && c.Stdin != nil && len(*c.Stdin) > maxBackgroundStdin:
		return spec.Invalid("stdin", "is over %s; leave it out, and send the input once the command has started", bytesize.Format(maxBackgroundStdin))
	}
	return nil
}

// request connects the command's streams to what its followers use.
func (c Command) request(live *liveCommand) runs.Request {
	req := runs.Request{
		Argv: c.Argv, Dir: c.Dir, Env: c.Env, Terminal: c.Terminal, Limits: c.Limits, IdempotencyKey: c.IdempotencyKey,
		Stdout: io.MultiWriter(live.output.writer(false), live.attached.writer(false)),
		Stderr: io.MultiWriter(live.output.writer(true), live.attached.writer(true)),
	}
	if c.Script != "" {
		req.Argv = []string{"bash", "-c", c.Script}
	}
	if (c.Background || c.OpenInput) && c.Stdin == nil {
		req.Stdin = live.input
	} else {
		live.input.end()
	}
	if c.Background {
		return req
	}
	req.OnStart = c.OnStart
	if c.Stdout != nil {
		req.Stdout = io.MultiWriter(req.Stdout, c.Stdout)
	}
	if c.Stderr != nil {
		req.Stderr = io.MultiWriter(req.Stderr, c.Stderr)
	}
	return req
}

// StartCommand runs a command beside whatever else is in a sandbox, and records it as
// a run. In the foreground it returns the ended run, and ending ctx cancels the command.
// In the background it returns the running one, and ctx bounds the start alone.
func (s *Service) StartCommand(ctx context.Context, caller store.Caller, id string, cmd Command) (*store.Run, error) {
	return s.startCommand(ctx, caller, id, cmd, newLiveCommand(id, caller, cmd.Note))
}

func (s *Service) startCommand(ctx context.Context, caller store.Caller, id string, cmd Command, live *liveCommand) (*store.Run, error) {
	if err := cmd.check(); err != nil {
		return nil, err
	}
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if cmd.CapTimeout {
		cmd.Limits.Timeout = min(cmd.Limits.Timeout, lease.instance.policy.Limits.Timeout)
	}
	plan, err := s.runs.PlanIn(ctx, caller, cmd.request(live), lease.Shared)
	if err != nil {
		lease.Release()
		return nil, err
	}
	// The place lasts as long as this call, so a background command holds one only while it starts.
	leave, err := s.takePlace(ctx, caller)
	if err != nil {
		lease.Release()
		return nil, err
	}
	defer leave()
	if !cmd.Background {
		return s.runCommand(ctx, lease, plan, live, cmd, func(*store.Run) {})
	}

	type outcome struct {
		run *store.Run
		err error
	}
	first := make(chan outcome, 2) // the start, and the end that nobody may be waiting for
	go func() {
		run, err := s.runCommand(context.WithoutCancel(ctx), lease, plan, live, cmd, func(run *store.Run) { first <- outcome{run, nil} })
		select {
		case <-live.started:
			if err != nil {
				s.log.Error("run a background command", "run", plan.ID(), "error", err)
			}
		default:
		}
		first <- outcome{run, err}
	}()
	answer := <-first
	return answer.run, answer.err
}

// runCommand sees a command to its end, and then releases its lease.
func (s *Service) runCommand(ctx context.Context, lease *Lease, plan *runs.Plan, live *liveCommand, cmd Command, started func(*store.Run)) (*store.Run, error) {
	defer lease.Release()
	ctx, live.cancel = context.WithCancelCause(ctx)
	defer live.cancel(nil)
	live.id = plan.ID()
	if err := s.commands.add(live); err != nil {
		return nil, err
	}
	signal := 0
	run, err := s.runs.RunCommand(ctx, plan, lease.Kept.Sandbox(), runs.CommandOptions{
		Stdin: cmd.Stdin, Background: cmd.Background, Linger: cmd.Linger, Login: cmd.Login,
		Started: func(process *sandbox.Process, running *store.Run) {
			lease.Warnings = lease.instance.takeWarnings() // only now is an answer sure to carry them
			live.process, running.Warnings = process, lease.Warnings
			close(live.started)
			started(running)
			signal = live.watch(process)
		},
		Warnings: func() []string {
			if lease.Kept.Err() != nil && ctx.Err() == nil {
				return append(slices.Clip(lease.Warnings), "its sandbox stopped or ended meanwhile, and all of its processes with it")
			}
			return slices.Concat(lease.Warnings, lease.diskWarnings())
		},
	})
	s.commands.finish(live, run)
	err = lease.Explain(err)
	live.attached.end(endingOf(run, signal, err, lease))
	return run, err
}

// Commands lists a sandbox's latest commands and all that still run, newest first.
func (s *Service) Commands(ctx context.Context, caller store.Caller, id string) ([]store.RunSummary, error) {
	if _, err := s.Get(ctx, caller, id); err != nil {
		return nil, err
	}
	commands := []store.RunSummary{}
	filter := store.RunFilter{Parent: id, Limit: 2 * maxListedCommands}
	for {
		page, err := s.store.Runs(ctx, filter)
		if err != nil || len(page) == 0 {
			return commands, err
		}
		for _, run := range page {
			if filter.Before = run.ID; run.Language != store.LanguageCommand {
				continue
			}
			if commands = append(commands, run); len(commands) == maxListedCommands {
				filter.Status = string(sandbox.StatusRunning)
				break
			}
		}
	}
}

// Command returns the record of one of a sandbox's commands.
func (s *Service) Command(ctx context.Context, caller store.Caller, id, runID string) (*store.Run, error) {
	run, err := s.runs.Get(ctx, caller, runID)
	if errors.Is(err, store.ErrNotFound) || (err == nil && (run.Parent != id || !store.IsID("sbx", id) || run.Request.Argv == nil)) {
		return nil, fmt.Errorf("command %.80q of sandbox %.80q: %w", runID, id, store.ErrNotFound)
	}
	return run, err
}
