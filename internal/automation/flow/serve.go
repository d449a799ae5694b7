package flow

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
)

const (
	// maxDriven bounds the runs that a server drives from requests, and again those from its queue.
	maxDriven = 64
	// maxBacklog is how many runs may be running or queued before more are refused.
	maxBacklog    = 2000
	sweepInterval = 2 * time.Second
)

// wakeJob has a server look at a run. A spare one does no harm.
type wakeJob struct {
	Run string `json:"run"`
}

func (wakeJob) Kind() string { return "flow_wake" }

// serving is what an engine has once it serves.
type serving struct {
	life     context.Context
	slots    chan struct{}
	stopping atomic.Bool
}

// Serve registers the engine's jobs, so call it before the store's StartJobs, and
// takes over the runs of dead processes from then on. stop lets the steps in
// hand end, until its context does, and begins no more: the next server goes on.
func (e *Engine) Serve(ctx context.Context) (stop func(context.Context)) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	e.life, e.slots = life, make(chan struct{}, maxDriven)
	store.Work(e.Store, maxDriven, func(ctx context.Context, job wakeJob) error {
		if err := e.Safe(); err != nil {
			return err // here its code would be refused, and the run would fail
		}
		if err := e.Advance(ctx, job.Run); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return nil // pruned since
	})
	store.Work(e.Store, 4, func(ctx context.Context, job tickJob) error { return e.tick(ctx, store.FlowTick(job), time.Now()) })
	var sweeper sync.WaitGroup
	sweeper.Go(func() {
		for life.Err() == nil {
			if err := e.sweep(life); err != nil && life.Err() == nil {
				e.Log.Warn("look for abandoned workflow runs", "error", err)
			}
			_ = sleep(life, sweepInterval) // the loop's test sees the end
		}
	})
	return func(ctx context.Context) {
		defer context.AfterFunc(ctx, end)()
		e.stopping.Store(true)
		for range maxDriven { // each is given back when its run is let go
			e.slots <- struct{}{}
		}
		end()
		sweeper.Wait()
	}
}

// sweep queues the runs that nobody drives any more.
func (e *Engine) sweep(ctx context.Context) error {
	heads, err := e.Store.OpenFlowRuns(ctx, "", "", StatusRunning)
	for _, head := range heads {
		if _, mine := e.driving.Load(head.ID); mine || head.Owner == "" {
			continue
		}
		if owned, err := e.ownedElsewhere(ctx, head); err != nil {
			return err
		} else if !owned {
			err = e.requeue(ctx, head.ID, head.Owner)
			if err != nil {
				return err
			}
		}
	}
	return err
}

func (e *Engine) requeue(ctx context.Context, id, owner string) error {
	return e.Store.Write(ctx, func(tx *store.Tx) error {
		head, err := tx.FlowRun(ctx, id)
		if _, mine := e.driving.Load(id); err != nil || mine || head.Owner != owner {
			return err
		}
		head.Owner = ""
		return errors.Join(tx.UpdateFlowRun(ctx, head), tx.Enqueue(ctx, wakeJob{id}, time.Time{}))
	})
}

// Launch is Start for a server: the run goes on whether or not its caller stays.
// It begins at once if there is room, since the queue would add its own delay.
// left is closed when this process no longer has the run in hand.
func (e *Engine) Launch(ctx context.Context, caller store.Caller, req Request) (id string, left <-chan struct{}, err error) {
	select {
	case e.slots <- struct{}{}:
	default:
		id, err = e.queue(ctx, caller, req)
		return id, nil, err
	}
	if id, err = e.Start(ctx, caller, req); err != nil {
		<-e.slots
		return "", nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { <-e.slots }()
		if err := e.Advance(e.life, id); err != nil && !e.stopping.Load() {
			e.Log.Warn("drive a workflow run", "id", id, "error", err)
		}
	}()
	return id, done, nil
}

func (e *Engine) queue(ctx context.Context, caller store.Caller, req Request) (string, error) {
	backlog, err := e.Store.OpenFlowRuns(ctx, "", "", StatusRunning)
	if err != nil {
		return "", err
	}
	if len(backlog) >= maxBacklog {
		return "", &admission.BusyError{Reason: "too many workflow runs are waiting their turn", RetryAfter: 5 * time.Second}
	}
	id, err := e.Start(ctx, caller, req)
	if err != nil {
		return "", err
	}
	return id, e.requeue(ctx, id, e.Store.Owner())
}

// Await returns a run's head once ready accepts it, or as it is after timeout.
// It looks again at once when hint, which may be nil, is closed.
func (e *Engine) Await(ctx context.Context, caller store.Caller, id string, timeout time.Duration, hint <-chan struct{}, ready func(store.FlowRun) bool) (store.FlowRun, error) {
	for deadline := time.Now().Add(timeout); ; {
		head, err := e.Head(ctx, caller, id)
		if err != nil || ready(head) || !time.Now().Before(deadline) {
			return head, err
		}
		select {
		case <-ctx.Done():
			return head, ctx.Err()
		case <-hint:
			hint = nil
		case <-time.After(pollInterval):
		}
	}
}
