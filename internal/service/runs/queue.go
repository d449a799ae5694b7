package runs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Queue does runs later: those that a caller does not wait for, and held ones once
// they are approved. It lives in the store, so any server may take a run up.
type Queue struct{ runs *Service }

// NewQueue returns the queue of a service that has a store.
func NewQueue(runs *Service) *Queue { return &Queue{runs} }

// runJob tells a server that a run has been queued.
type runJob struct {
	ID     string `json:"id"`
	Caller string `json:"caller,omitempty"`
}

func (runJob) Kind() string { return "run" }

var errTaken = errors.New("the run is no longer queued")

// Start accepts a run for a server to do later, and returns it queued, or
// pending under a profile that needs approval. It is on disk by then.
func (q *Queue) Start(ctx context.Context, caller Caller, req Request) (*store.Run, error) {
	p, err := q.runs.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	run, err := q.startPlan(ctx, p)
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return repeat.first, nil
	}
	return run, err
}

func (q *Queue) startPlan(ctx context.Context, p *Plan) (*store.Run, error) {
	if err := checkRepeat(ctx, q.runs.store.Reader, p.run); err != nil {
		return nil, err
	}
	if p.approval != "" { // the record does not keep it, so the run would not be bound to what was approved
		return nil, errors.New("a run under its parent's approval cannot be queued")
	}
	if p.needsApproval {
		return q.runs.hold(ctx, p)
	}
	return q.runs.accept(ctx, p, func(tx *store.Tx) error { return enqueue(ctx, tx, p.run, p.run.Caller.String()) })
}

// enqueue saves a run as queued, with the job that tells a server.
func enqueue(ctx context.Context, tx *store.Tx, run *store.Run, actor string) error {
	run.Status = sandbox.StatusQueued
	if err := tx.SaveRun(ctx, run, actor); err != nil {
		return err
	}
	return tx.Enqueue(ctx, runJob{run.ID, run.Caller.ID}, time.Time{})
}

// Serve has this process do queued runs. Call it before the store's StartJobs. Stop is that of an admission.Dispatcher.
func (q *Queue) Serve(ctx context.Context) (stop func(context.Context)) {
	d := &admission.Dispatcher{Store: q.runs.store, Queued: q.runs.store.QueuedRuns, Admit: q.admit, Log: q.runs.log}
	store.Work(q.runs.store, 16, func(_ context.Context, job runJob) error { d.Notify(job.Caller); return nil })
	return d.Start(ctx)
}

// Resume does a queued run in this process, unless it has been cancelled or
// another process has it. An error means that the run may still be queued, as it
// is while this process's probe fails or its disk is full.
func (q *Queue) Resume(ctx context.Context, id string) error {
	do, err := q.admit(ctx, id)
	if err != nil {
		return err
	}
	return do(ctx)
}

// admit is the half of Resume that waits for room. It returns the other half.
func (q *Queue) admit(ctx context.Context, id string) (do func(context.Context) error, _ error) {
	run, err := q.runs.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && run.Status != sandbox.StatusQueued) {
		return func(context.Context) error { return nil }, nil
	} else if err != nil {
		return nil, err
	} else if q.runs.store.Room() < 0 {
		return nil, store.ErrFull
	}
	ctx, span := startSpan(telemetry.WithTraceparent(ctx, run.Request.Traceparent), run)
	p := &Plan{service: q.runs, run: run, waitForRoom: true}
	p.request.Policy = run.Request.Policy
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go q.watch(waiting, id, run.Caller, p.demand(), stop)
	leave, err := q.runs.admit(waiting, p)
	if err != nil {
		span.End()
		return func(context.Context) error { return nil }, q.settle(ctx, id, cmp.Or(context.Cause(waiting), err))
	}
	return func(ctx context.Context) error {
		defer span.End()
		defer leave()
		return q.settle(ctx, id, q.execute(trace.ContextWithSpan(ctx, span), p))
	}, nil
}

// watch stops a run's wait for room once it has been cancelled or taken, or a new quota leaves it no hope.
func (q *Queue) watch(waiting context.Context, id string, caller Caller, demand admission.Demand, stop context.CancelCauseFunc) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-waiting.Done():
			return
		case <-ticks:
		}
		if state, err := q.runs.store.RunState(waiting, id); err == nil && state.Status != sandbox.StatusQueued {
			stop(errTaken)
		} else if err := q.runs.admission.Possible(caller, demand); err != nil {
			stop(err)
		}
	}
}

func (q *Queue) execute(ctx context.Context, p *Plan) error {
	// The wait may have been long. This spares a sandbox, and Service.begin has the last word.
	state, err := q.runs.store.RunState(ctx, p.run.ID)
	if err != nil || state.Status != sandbox.StatusQueued {
		return cmp.Or(err, errTaken)
	}
	if p.request, err = q.runs.reload(ctx, p.run, nil); err != nil {
		return err
	}
	through, err := q.runs.held.runFunc(ctx, p.run.Approval, p.run.ID)
	if err == nil {
		_, err = q.runs.execute(ctx, p, through)
	}
	return err
}

// settle ends a queued run that no server could do. It returns an error that may pass.
func (q *Queue) settle(ctx context.Context, id string, err error) error {
	if errors.As(err, new(*sandbox.RefusedError)) && !errors.As(err, new(health.UnsafeError)) || errors.As(err, new(*sandbox.RequestError)) {
		return q.runs.endIf(ctx, id, sandbox.StatusRefused, err.Error(), store.System(), func(state store.RunState) bool {
			return state.Status == sandbox.StatusQueued
		})
	} else if errors.Is(err, errTaken) {
		return nil
	}
	return err
}
