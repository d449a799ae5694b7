package runs

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Queue does runs later: those that a caller does not wait for, and held ones once
// they are approved. It lives in the store, so any server may take a run up.
type Queue struct{ runs *Service }

// NewQueue returns the queue of a service that has a store.
func NewQueue(runs *Service) *Queue { return &Queue{runs} }

// runJob has a server take up a queued run.
type runJob struct {
	ID string `json:"id"`
	// ahead is how many runs its caller had waiting.
	ahead int
}

// Priority lets a caller with few runs waiting pass another's backlog.
func (j runJob) Priority() int { return min(1+bits.Len(uint(j.ahead))/3, 4) }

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

// enqueue saves a run as queued, with the job that will take it up.
func enqueue(ctx context.Context, tx *store.Tx, run *store.Run, actor string) error {
	_, ahead, err := tx.CountWaitingRuns(ctx, run.Caller.ID)
	if err != nil {
		return err
	}
	run.Status = sandbox.StatusQueued
	if err := tx.SaveRun(ctx, run, actor); err != nil {
		return err
	}
	return tx.Enqueue(ctx, runJob{run.ID, ahead}, time.Time{})
}

// RegisterWorkers makes this process do queued runs once the store's jobs start.
func (q *Queue) RegisterWorkers() {
	// More workers than sandboxes, so that admission has callers to be fair between.
	store.Work(q.runs.store, max(4*q.runs.admission.Capacity().Sandboxes, 4), func(ctx context.Context, job runJob) error {
		return q.Resume(ctx, job.ID)
	})
}

// Resume does a queued run in this process, unless it has been cancelled or
// another process has it. An error means that the run may still be queued, as it
// is while this process's probe fails.
func (q *Queue) Resume(ctx context.Context, id string) error {
	run, err := q.runs.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && run.Status != sandbox.StatusQueued) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, span := startSpan(telemetry.WithTraceparent(ctx, run.Request.Traceparent), run)
	defer span.End()
	p := &Plan{service: q.runs, run: run, waitForRoom: true}
	p.request.Policy = run.Request.Policy
	leave, err := q.runs.admit(ctx, p)
	if err == nil {
		defer leave()
		p.request, err = q.runs.reload(ctx, run, nil)
	}
	var through RunFunc
	if err == nil {
		through, err = q.runs.held.runFunc(ctx, run.Approval, run.ID)
	}
	if err == nil {
		_, err = q.runs.execute(ctx, p, through)
	}
	var refused *sandbox.RefusedError
	var bad *sandbox.RequestError
	if errors.As(err, &refused) && !errors.As(err, new(health.UnsafeError)) || errors.As(err, &bad) {
		return q.runs.endIf(ctx, id, sandbox.StatusRefused, err.Error(), store.System(), func(state store.RunState) bool {
			return state.Status == sandbox.StatusQueued
		})
	}
	if errors.Is(err, errTaken) {
		return nil
	}
	return err
}
