package runs

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// maxCommandStdin is the most streamed input that a command's record keeps. It is
// less than a run's, since many commands at once may each hold theirs for hours.
const maxCommandStdin = 1 << 20

// CommandOptions say how RunCommand runs a plan.
type CommandOptions struct {
	// Stdin, when set, is all of the input, in place of the request's stream.
	Stdin *string
	// Background keeps a server that is shutting down from waiting for the command.
	Background bool
	// Linger and Login are as in a sandbox.Command.
	Linger, Login bool
	// Started gets the process, and a copy of its running record, once it has been started.
	Started func(*sandbox.Process, *store.Run)
	// Warnings gives what the record should say beside the result's own, once the command has ended.
	Warnings func() []string
}

// RunCommand runs the plan of PlanIn beside whatever else is in the sandbox,
// between two writes to the record. It returns when the command has ended.
func (s *Service) RunCommand(ctx context.Context, p *Plan, in *sandbox.Sandbox, o CommandOptions) (*store.Run, error) {
	ctx, span := startSpan(ctx, p.run)
	defer span.End()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.active.add(ctx, p.run.ID, cancel)()
	if o.Background {
		s.active.background.Add(1)
		defer s.active.background.Add(-1)
	}

	run, req := p.run, p.request
	run.Request.Background, run.Sandbox = o.Background, in.Provenance()
	run.Sandbox.Policy = req.Policy.Digest()
	provenance := run.Sandbox
	if err := s.begin(ctx, p); err != nil {
		if repeat, ok := errors.AsType[*repeatError](err); ok && o.Background {
			return repeat.first, nil
		} else if ok {
			return s.awaitRepeat(ctx, repeat.first)
		}
		return nil, err
	}
	if p.onStart != nil {
		p.onStart(run.ID)
	}

	defer s.requests.Running(run)()
	stdin := captureStdin(&req, maxCommandStdin)
	if o.Stdin != nil && *o.Stdin != "" {
		req.Stdin = strings.NewReader(*o.Stdin)
	}
	var printed atomic.Int64
	var result *sandbox.Result
	limits := req.Policy.Limits
	process, failure := in.Start(ctx, sandbox.Command{
		Argv: req.Argv, Dir: req.Dir, Env: req.Env, Terminal: req.Terminal, Stdin: req.Stdin,
		Stdout: &countingWriter{req.Stdout, &printed}, Stderr: &countingWriter{req.Stderr, &printed},
		Timeout: limits.Timeout, MaxStdout: limits.Stdout, MaxStderr: limits.Stderr, Linger: o.Linger, Login: o.Login,
	})
	if failure == nil {
		running := *run
		running.Request = new(*run.Request)
		o.Started(process, &running)
		result, failure = process.Wait()
	}

	if run.Request.Stdin = stdin.file(); o.Stdin != nil && *o.Stdin != "" {
		run.Request.Stdin = new(spec.NewFile("stdin", []byte(*o.Stdin)))
	}
	conclude(run, result, failure, process != nil, context.Cause(ctx))
	run.Sandbox, run.PrintedBytes, run.Warnings = provenance, printed.Load(), append(run.Warnings, o.Warnings()...)
	if err := s.finish(context.WithoutCancel(ctx), run); err != nil {
		return nil, err
	}
	s.observe(ctx, run)
	if failure != nil {
		return nil, failure
	}
	return run, nil
}

type countingWriter struct {
	to    io.Writer
	total *atomic.Int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	if w.total.Add(int64(len(p))); w.to == nil {
		return len(p), nil
	}
	return w.to.Write(p)
}
