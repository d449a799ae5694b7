package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// Run executes code, or a command, in a sandbox that no other run has used or will use.
//
// However the code ends, a timeout, a failed install and a canceled context
// included, that is a Result. An error is a *RequestError, a *RefusedError or
// a failure of Glovebox itself. One that interrupts the code, such as a lost
// daemon or a failed SaveFile, comes with a Result that has its output and its
// network decisions.
func (r *Runner) Run(ctx context.Context, req Request) (*Result, error) {
	return r.run(ctx, req, ownRights{})
}

// ownRights are what the runs of the installer and the compiler have, and no caller may ask for.
type ownRights struct {
	layers []spec.Layer
	// proxy stands in for the policy's.
	proxy *runProxy
}

func (r *Runner) run(ctx context.Context, req Request, rights ownRights) (*Result, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if req.Disk != nil && req.Project == nil {
		return nil, spec.Invalid("disk", "is for Open and Keep; nothing outlasts a run")
	}
	launch, result, err := r.prepare(ctx, &req)
	if launch == nil {
		return settle(ctx, result, err)
	}
	launch.box.Layers = append(launch.box.Layers, rights.layers...)
	job, err := r.compile(ctx, &req, false)
	if err == nil {
		err = launch.openDisk(ctx, req.Disk)
	}
	if err != nil {
		launch.release()
		return settle(ctx, result, err)
	}

	req.enter(PhaseStart)
	s, pooled, err := r.obtain(ctx, launch, &req, rights.proxy)
	if err != nil {
		return settle(ctx, result, err)
	}
	result.Sandbox.Pooled = pooled
	err = s.execute(ctx, &req, job, result, func() { s.end(nil) })
	if s.end(nil); result.Status != StatusOK || req.Project != nil { // a good answer need not wait for the kernel's clean-up, unless a disk is read next
		<-s.Done()
	}
	return settle(ctx, result, err)
}

// obtain returns a sandbox that is ready for the request's code: the pool's, if it has one that works.
func (r *Runner) obtain(ctx context.Context, launch *launchSpec, req *Request, proxy *runProxy) (s *Sandbox, pooled bool, err error) {
	load := func(s *Sandbox) error {
		if proxy != nil {
			s.setProxy(proxy)
		}
		err := s.load(ctx, r.config.Network, req, s.codeFiles(req))
		if err == nil {
			err = s.awaitPython(ctx, startTimeout)
		}
		if err == nil && s.Err() == nil {
			return nil
		}
		if s.Err() != nil && s.usage().OOMKills > 0 {
			err = errNoMemory
		}
		return errors.Join(err, s.Err(), s.Close())
	}
	if s = r.pool.take(launch, req); s != nil {
		req.enter(PhaseLoad)
		if load(s) == nil {
			launch.release() // the pool's sandbox has its own hold on the same packages
			return s, true, nil
		}
	}
	if s, err = r.start(ctx, launch, req, startOptions{python: req.forksPython()}); err == nil {
		err = load(s)
	}
	return s, false, err
}

// execute runs a request whose files are in place, and fills the result. It calls
// stop, which must keep the sandbox from running on, as soon as it has no more to ask.
func (s *Sandbox) execute(ctx context.Context, req *Request, job guest.Job, result *Result, stop func()) error {
	if s.launch.project == nil {
		s.session.Snapshot()
	}
	if s.interpreters.keep {
		s.session.NoteProcesses()
	}
	req.enter(PhaseExecute)
	if err := ctx.Err(); err != nil {
		return err
	}
	if proxy := s.proxy.Load(); proxy != nil {
		proxy.ExpectDrain()
	}
	ended := s.commandsEnded.Load()
	t := s.startRequest(req, job)
	if s.interpreters.keep {
		// Beside a command, the kernel's count does not say whose process it killed. Only the cell's own exit can.
		t.ownsMemoryKill = func() bool { return s.commandsStarted.Load() == ended && s.earlierProcessesLive() }
	} else {
		t.ownsMemoryKill, t.stops = func() bool { return true }, []func(){s.session.KillAll}
	}
	t.attended = req.Attended
	endPublishing := s.publish(req.Publish)
	t.supervise(ctx)
	endPublishing()
	if !s.interpreters.keep {
		// A stray child must not change the files as they leave. And should the
		// init have lied about the end, the code has lost its way out all the same.
		s.session.KillAll()
		s.closeProxy()
	}
	outputs, saveErr := t.collect(ctx, req)
	t.judge()
	stop()
	// Output is taken until here, since code whose end was a lie may have printed more.
	t.endOutput()() // which takes as long as the caller's writers like
	if t.lost != nil {
		s.closeProxy() // or a decision could come too late for this result
	}
	addSeen(result, s.drain())
	if t.lacksInterpreter(req) && len(result.Network)+len(outputs.files)+len(outputs.entries)+len(outputs.skipped) == 0 && saveErr == nil {
		return &RefusedError{Cause: fmt.Sprintf("the image %s has no %s", result.Sandbox.Image, req.program()),
			Fix: "install it with the system's package manager, or name an image that has it with --image"}
	}
	if err := cmp.Or(t.conclude(result, req.program()), saveErr); err != nil {
		result.Status = StatusInterrupted
		return err
	}
	addValue(result, req, t.reports.Result)
	outputs.addTo(result, t.lost == nil)
	t.explain(result, req)
	return nil
}

// lacksInterpreter reports whether the init says that the language's program could not
// start, and nothing of the task says otherwise. A copy of the init cannot be missing.
func (t *task) lacksInterpreter(req *Request) bool {
	claimed := req.Argv == nil && !req.forksPython() && t.exit.Failed == guest.StepProgram && t.exit.Status != 0
	return claimed && t.verdict == "" && t.lost == nil && t.stdout.total+t.stderr.total == 0 && t.reports.Empty()
}

func (s *Sandbox) startRequest(req *Request, job guest.Job) *task {
	if req.Argv == nil {
		return s.startCode(req, job)
	}
	cmd := Command{Argv: req.Argv, Dir: req.Dir, Env: req.Env, Stdin: req.Stdin, Stdout: req.Stdout, Stderr: req.Stderr, Terminal: req.Terminal}
	t, terminal := s.startCommand(cmd, req.Policy.Limits)
	if terminal != nil && req.Resize != nil {
		go func() {
			for {
				select {
				case size, open := <-req.Resize:
					if !open {
						return
					}
					terminal.Resize(size.Rows, size.Columns)
				case <-terminal.Done():
					return
				}
			}
		}()
	}
	return t
}

// earlierProcessesLive reports whether all that earlier calls left running still does.
// If not, it was one of those that the kernel killed for memory, and not the present call's.
func (s *Sandbox) earlierProcessesLive() bool {
	defer s.watchdog(s.grace()).stop()
	return !errors.Is(s.session.CheckProcesses().Wait(), guest.ErrNoProcess)
}

// Prepare fetches the image and installs the packages that a request needs,
// and runs nothing else. The Result's Sandbox and Install say what Run would
// stand on now; its Status is ok, install_failed or canceled.
func (r *Runner) Prepare(ctx context.Context, req Request) (*Result, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	launch, result, err := r.prepare(ctx, &req)
	if launch != nil {
		launch.release()
		result.Status, result.ExitCode = StatusOK, 0
	}
	return settle(ctx, result, err)
}

// settle sorts what went wrong into results and the errors that callers can tell apart.
func settle(ctx context.Context, result *Result, err error) (*Result, error) {
	switch {
	case err == nil:
		return result, nil
	case result == nil || errors.As(err, new(*RequestError)) || errors.As(err, new(*DiskFullError)):
	case errors.Is(err, errNoMemory):
		outOfMemory(result)
		return result, nil
	case ctx.Err() != nil:
		result.Status, result.ExitCode = StatusCanceled, exitCanceled
		return result, nil
	case result.Status == StatusInterrupted:
		return result, err
	}
	return nil, callerError(err)
}

// callerError returns a *RequestError or a *RefusedError as itself, without what was joined to it.
func callerError(err error) error {
	if bad, ok := errors.AsType[*RequestError](err); ok {
		return bad
	} else if refusal, ok := errors.AsType[*RefusedError](err); ok {
		return refusal
	}
	return err
}
