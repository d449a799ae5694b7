package runs

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Run runs code and returns its record, whose output files can be read.
// Under a profile that needs approval it returns at once, with a pending run.
// Ending ctx cancels the run. An error means that there is no result to give.
func (s *Service) Run(ctx context.Context, caller Caller, req Request) (*store.Run, error) {
	p, err := s.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	run, err := s.runPlan(ctx, p)
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return s.awaitRepeat(ctx, repeat.first)
	}
	return run, err
}

func (s *Service) runPlan(ctx context.Context, p *Plan) (*store.Run, error) {
	if p.run.Request.IdempotencyKey != "" {
		if err := checkRepeat(ctx, s.store.Reader, p.run); err != nil {
			return nil, err
		}
	}
	if p.needsApproval {
		return s.hold(ctx, p)
	}
	through, err := s.held.runFunc(ctx, p.approval, p.run.Parent)
	if err != nil {
		return nil, err
	}
	ctx, span := startSpan(ctx, p.run)
	defer span.End()
	leave, err := s.admit(ctx, p)
	if err != nil {
		return nil, err
	}
	defer leave()
	return s.execute(ctx, p, through)
}

// admit waits for room for a plan's sandbox, which lasts until leave is called.
func (s *Service) admit(ctx context.Context, p *Plan) (leave func(), err error) {
	if err := s.health.Check(ctx, p.run.Profile, p.request.Policy); err != nil {
		return nil, err
	}
	_, span := telemetry.Tracer().Start(ctx, "queue")
	defer span.End()
	defer func(since time.Time) { s.metrics.waits.Observe(time.Since(since).Seconds()) }(time.Now())
	return s.admission.Enter(ctx, p.run.Caller, p.demand(), p.waitForRoom)
}

// Gate returns what holds the requests of a run or a kept sandbox, if its policy asks about any.
func (s *Service) Gate(id, profile string, caller Caller, policy sandbox.Policy) sandbox.Gate {
	return s.requests.Gate(id, profile, caller, policy)
}

// RunFunc is Runner.Run, or its twin on a kept sandbox.
type RunFunc func(context.Context, sandbox.Request) (*sandbox.Result, error)

// execute runs an admitted plan, between its two writes to the record.
func (s *Service) execute(ctx context.Context, p *Plan, through RunFunc) (*store.Run, error) {
	if s.store == nil {
		result, err := through(ctx, p.request)
		if err != nil {
			return nil, err
		}
		p.run.Result = *result
		p.ended(ctx)
		return p.run, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.active.add(ctx, p.run.ID, cancel)()

	// The first write overlaps the interpreter's start, when a core is idle. None of the caller's code
	// may run before it has committed, so OnPhase blocks the install and execute phases until then.
	// If the write failed, the context is canceled, and the runner does not enter the phase.
	write := sync.OnceValue(func() error { return s.begin(ctx, p) })
	begun := sync.OnceValue(func() error {
		err := write()
		if err != nil {
			cancel(err)
		} else if p.onStart != nil {
			p.onStart(p.run.ID)
		}
		return err
	})
	req, phases := p.request, phaseSpans{ctx: ctx}
	req.LowPriority = s.admission.Heavy(p.run.Caller.ID) // which also leaves the pool to the others
	req.Gate = s.Gate(p.run.ID, p.run.Profile, p.run.Caller, req.Policy)
	defer s.requests.Running(p.run)()
	req.OnPhase = func(phase sandbox.Phase) {
		if phase == sandbox.PhaseLoad {
			go write() //nolint:errcheck // begun returns it
			return
		}
		if phase != sandbox.PhaseStart && begun() != nil {
			return
		}
		phases.begin(phase)
		if p.request.OnPhase != nil {
			p.request.OnPhase(phase)
		}
	}
	outputs := &outputs{Spool: s.NewSpool(p.run.Caller)}
	defer outputs.Close()
	req.SaveFile = outputs.save
	stdin := captureStdin(&req, maxStdin)
	result, failure := through(ctx, req)
	phases.end()
	if failure != nil {
		outputs.Close() // it may have filled the disk, and the record needs room to say so
	}
	if err := begun(); err != nil {
		return nil, err
	}
	p.run.Request.Stdin = stdin.file()
	if result != nil && result.Install != nil {
		p.run.Index = s.index
	}
	conclude(p.run, result, failure, phases.executed, context.Cause(ctx))
	if outputs.lost != nil && len(p.run.Files) > 0 {
		loseOutputs(p.run, outputs.lost)
	}
	p.ended(ctx)
	if err := s.finish(context.WithoutCancel(ctx), p.run); err != nil {
		return nil, err
	}
	s.LoadFiles(ctx, p.run.Files) // the spool is about to close
	s.observe(ctx, p.run)
	if failure != nil {
		return nil, failure
	}
	return p.run, nil
}

func (p *Plan) ended(ctx context.Context) {
	if p.onEnd != nil {
		p.onEnd(context.WithoutCancel(ctx), p.run)
	}
}

// conclude puts in a run what came of it.
func conclude(run *store.Run, result *sandbox.Result, failure error, executed bool, canceled error) {
	switch {
	case failure != nil && executed:
		if result != nil { // what the code had printed and reached by then
			result.ID = run.ID
			run.Result = *result
		}
		end(run, sandbox.StatusInterrupted, failure.Error())
	case errors.Is(failure, context.Canceled):
		end(run, sandbox.StatusCanceled, "")
	case failure != nil:
		end(run, sandbox.StatusRefused, failure.Error())
	default:
		result.ID = run.ID
		run.Result, run.FinishedAt = *result, store.Now()
	}
	if run.Status == sandbox.StatusCanceled && errors.Is(canceled, ErrShutdown) {
		end(run, sandbox.StatusInterrupted, canceled.Error())
	}
}

// end closes a run that has no result of its own.
func end(run *store.Run, status sandbox.Status, why string) {
	run.Status, run.ExitCode, run.FinishedAt = status, exitNeverRan, store.Now()
	if status == sandbox.StatusCanceled {
		run.ExitCode = 130
	}
	if why != "" {
		run.Warnings = append(run.Warnings, why)
	}
}

// begin records a run as running: a new one, or a queued one that nobody else has taken.
func (s *Service) begin(ctx context.Context, p *Plan) error {
	run, queued := p.run, p.run.Status == sandbox.StatusQueued
	run.Status, run.StartedAt = sandbox.StatusRunning, store.Now()
	ctx = context.WithoutCancel(ctx) // a run that was cancelled this early is recorded too
	start := func(tx *store.Tx) (err error) {
		if run.Probe, err = s.health.Reference(ctx, tx.Reader, run.Sandbox.Policy); err != nil {
			return err
		}
		return tx.SaveRun(ctx, run, run.Caller.String())
	}
	if !queued {
		return s.create(ctx, run, s.store.Write, start)
	}
	// Durable, so that a power cut cannot put a run that has had effects back in the queue.
	return s.store.WriteDurable(ctx, func(tx *store.Tx) error {
		state, err := tx.RunState(ctx, run.ID)
		if err != nil {
			return err
		}
		if state.Status != sandbox.StatusQueued {
			return errTaken
		}
		if err := s.held.useApproval(ctx, tx, run); err != nil {
			return err
		}
		return start(tx)
	})
}
