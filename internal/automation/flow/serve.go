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

const sweepInterval = 2 * time.Second

// wakeJob tells a server that a run may be able to go on. A spare one does no harm.
type wakeJob struct {
	Run string `json:"run"`
}

func (wakeJob) Kind() string { return "flow_wake" }

// serving is what an engine has once it serves.
type serving struct {
	dispatcher admission.Dispatcher
	// launched maps the ID of each run that Launch has queued, until its first drive is over, to a channel that is closed then.
	launched sync.Map
	stopping atomic.Bool
}

// Serve has this process drive queued runs, and take over those of dead processes. Call it before the store's
// StartJobs. stop lets the steps in hand end, until its context does, and begins no more: the next server goes on.
func (e *Engine) Serve(ctx context.Context) (stop func(context.Context)) {
	store.Work(e.Store, 16, e.wakeOnTime)
	store.Work(e.Store, 4, func(ctx context.Context, job tickJob) error { return e.tick(ctx, store.FlowTick(job), time.Now()) })
	d := &e.dispatcher
	d.Store, d.Queued, d.Admit, d.Log = e.Store, e.Store.QueuedFlowRuns, e.admitQueued, e.Log
	stopDriving := d.Start(ctx)

	life, end := context.WithCancel(context.WithoutCancel(ctx))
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
		e.stopping.Store(true)
		stopDriving(ctx)
		end()
		sweeper.Wait()
	}
}

// announce tells a server, this one or another, of a run that has been queued in this transaction.
func (e *Engine) announce(ctx context.Context, tx *store.Tx, head store.FlowRun) error {
	tx.OnCommit(func() { e.dispatcher.Notify(head.CallerID) })
	return tx.Enqueue(ctx, wakeJob{head.ID}, time.Time{})
}

// wakeOnTime queues a run that waits for a timer. If that is not yet due, its driver parks it again.
func (e *Engine) wakeOnTime(ctx context.Context, job wakeJob) error {
	asleep := func(head store.FlowRun) bool { return head.Status != StatusRunning && !head.WakeAt.IsZero() }
	head, err := e.Store.FlowRun(ctx, job.Run)
	if err == nil && asleep(head) {
		err = e.Store.Write(ctx, func(tx *store.Tx) error {
			if head, err = tx.FlowRun(ctx, job.Run); err != nil || !asleep(head) {
				return err
			}
			head.Status = StatusRunning
			return tx.UpdateFlowRun(ctx, head)
		})
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil // pruned since
	}
	e.dispatcher.Notify(head.CallerID)
	return err
}

func (e *Engine) admitQueued(ctx context.Context, id string) (func(context.Context) error, error) {
	// Here its code would be refused, and the run would fail. One that was started here is told that at once.
	if _, here := e.launched.Load(id); !here {
		if err := e.Safe(); err != nil {
			return nil, err
		}
	}
	if e.Store.Room() < 0 {
		return nil, store.ErrFull
	}
	drive, err := e.admit(ctx, id)
	return func(ctx context.Context) error {
		defer e.forgetLaunch(id)
		return drive(ctx)
	}, err
}

func (e *Engine) forgetLaunch(id string) {
	if left, found := e.launched.LoadAndDelete(id); found {
		close(left.(chan struct{}))
	}
}

// sweep queues the runs that nobody drives any more.
func (e *Engine) sweep(ctx context.Context) error {
	heads, err := e.Store.OwnedFlowRuns(ctx)
	for _, head := range heads {
		if _, mine := e.driving.Load(head.ID); mine {
			continue
		}
		if owned, err := e.ownedElsewhere(ctx, head); err != nil {
			return err
		} else if !owned {
			if err := e.requeue(ctx, head.ID, head.Owner); err != nil {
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
		return errors.Join(tx.UpdateFlowRun(ctx, head), e.announce(ctx, tx, head))
	})
}

// Launch is Start for a server: the run is queued, and goes on whether or not its caller stays.
// left is closed when this process has driven the run as far as it goes, or when ctx has ended.
func (e *Engine) Launch(ctx context.Context, caller store.Caller, req Request) (id string, left <-chan struct{}, err error) {
	fresh, done := store.NewID(runPrefix), make(chan struct{})
	e.launched.Store(fresh, done)
	context.AfterFunc(ctx, func() { e.forgetLaunch(fresh) })
	id, err = e.start(ctx, caller, req, store.FlowRun{ID: fresh})
	return id, done, err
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
