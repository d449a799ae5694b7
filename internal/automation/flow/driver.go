package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	// shortWait is the longest pause for which a run keeps its process. The job
	// queue looks at its timers about this often, so it would be late.
	shortWait    = 5 * time.Second
	pollInterval = 100 * time.Millisecond
)

// errLost stops a driver whose run was canceled, or taken for abandoned.
var errLost = errors.New("the run is no longer this process's")

// errStopping leaves a run to the next server.
var errStopping = errors.New("the server is stopping")

// driver runs one workflow run until it ends or has only long pauses left.
type driver struct {
	*Engine
	*run
	services *node.Services

	// mu guards the machine and all below. It is not held while a node runs.
	mu sync.Mutex
	*footprint
	unsaved []*event
	running map[*vertex]context.CancelFunc
	// woken says that an approval or a child may have ended since they were last read.
	woken bool
	// broken ends the drive. Nothing is written after it.
	broken    error
	inherited *expr.Object // read when $global is first used

	changed chan struct{}
	steps   sync.WaitGroup
}

func (d *driver) drive(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer d.steps.Wait()
	defer stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.broken == nil && ctx.Err() == nil {
		if d.woken {
			d.collectDecisions(ctx)
		}
		if d.advance(ctx) {
			continue
		}
		next := d.nextTimer()
		switch {
		case len(d.running) > 0 || !d.halted && !d.stopping.Load() && !next.IsZero() && time.Until(next) <= shortWait:
			d.save(ctx)
			d.await(ctx, next)
		case d.stopping.Load() && len(d.active) > 0 && !d.halted:
			d.save(ctx)
			return cmp.Or(d.broken, errStopping)
		case d.crowded && len(d.active) > 0 && !d.halted:
			d.checkpoint(ctx, false, func(_ *store.Tx, head *store.FlowRun) error { head.Owner = ""; return nil })
			return d.broken
		case d.halted && !d.recovering:
			d.record(ctx, &event{Kind: eventRecover})
			d.checkpoint(ctx, false, func(tx *store.Tx, _ *store.FlowRun) error { return d.abandon(ctx, tx, d.id, store.System()) })
		case d.halted || len(d.active) == 0:
			d.conclude(ctx)
			return d.broken
		case d.park(ctx, next):
			return d.broken
		}
	}
	return errors.Join(d.broken, ctx.Err())
}

// advance starts or resumes what it can, and says whether it did anything.
func (d *driver) advance(ctx context.Context) (moved bool) {
	for _, v := range slices.Clone(d.active) {
		c := d.stateOf(v)
		switch {
		case d.halted || d.broken != nil:
			return moved
		case c.phase != active || d.running[v] != nil:
			continue
		case c.pause != nil:
			if c.pause.Until.IsZero() || time.Now().Before(c.pause.Until) || d.notifying(v) {
				continue
			}
			d.record(ctx, &event{Kind: eventResume, Node: v.index})
		case c.dropped:
			output, _ := node.Outcome(c.decision)
			warning := "stopped by a refusal; the step that was cut off may or may not have happened"
			if len(c.parts) > 0 {
				warning += fmt.Sprintf(", and the %d before it did", len(c.parts))
			}
			d.record(ctx, &event{Kind: eventRefused, Node: v.index, value: output, Warnings: []string{warning}})
		case c.effect != "" && d.doom == nil:
			d.cutOff(ctx, v)
		case d.pastLimit() != nil:
			d.record(ctx, &event{Kind: eventFailed, Node: v.index, Text: d.pastLimit().Error()})
		case d.crowded:
			continue
		case v.Instant || v.Review != nil && c.approved == nil:
			d.call(ctx, v)
		case len(d.running) < maxParallel && !d.stopping.Load():
			d.launch(ctx, v)
		default:
			continue
		}
		moved = true
	}
	return moved
}

func (d *driver) launch(ctx context.Context, v *vertex) {
	d.record(ctx, &event{Kind: eventStart, Node: v.index})
	// What led here is stored first, so that a restart gives the step the same inputs.
	if d.save(ctx); d.broken != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	d.running[v] = cancel
	d.steps.Go(func() {
		defer cancel()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.call(ctx, v)
		delete(d.running, v)
		d.save(ctx)
		select {
		case d.changed <- struct{}{}:
		default:
		}
	})
}

// interrupt ends the drive without failing a node, for a cause that will pass.
func (d *driver) interrupt(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.broken = cmp.Or(d.broken, cause)
}

// notifying says that a gate's hitl branch has a step to make before the gate goes on.
func (d *driver) notifying(v *vertex) bool {
	return slices.ContainsFunc(v.notifies, func(n *vertex) bool { return d.stateOf(n).phase == active && d.stateOf(n).pause == nil })
}

func (d *driver) nextTimer() (next time.Time) {
	for _, v := range d.active {
		if p := d.stateOf(v).pause; p != nil && !p.Until.IsZero() && (next.IsZero() || p.Until.Before(next)) {
			next = p.Until
		}
	}
	return next
}

// await waits for a step to end, for a timer, or to look whether another process has called.
func (d *driver) await(ctx context.Context, timer time.Time) {
	wait := pollInterval
	if !timer.IsZero() && !d.halted {
		wait = max(min(wait, time.Until(timer)), time.Millisecond)
	}
	d.mu.Unlock()
	var head store.FlowRun
	var err error
	select {
	case <-d.changed:
	case <-ctx.Done():
	case <-time.After(wait):
		head, err = d.Store.FlowRun(ctx, d.id)
	}
	d.mu.Lock()
	// If the store is away, the next checkpoint will say so.
	if err == nil && head.ID != "" && (head.Woken || head.Owner != d.Store.Owner()) {
		d.checkpoint(ctx, false, nil)
	}
}

// record applies an event. It is stored with the next checkpoint.
func (d *driver) record(ctx context.Context, e *event) {
	d.note(e)
	if len(d.unsaved) >= d.batch {
		d.save(ctx)
	}
}

func (d *driver) note(e *event) {
	e.At = time.Now().UnixMicro()
	if e.value != nil {
		e.Value = d.codec.encode(e.value)
	}
	d.events, d.stored = d.events+1, d.stored+e.size()
	d.grow(e)
	d.unsaved = append(d.unsaved, e)
	d.apply(e)
	if d.halted {
		// An effect under way is left to end, so that its outcome is known.
		for v, cancel := range d.running {
			if d.stateOf(v).effect == "" {
				cancel()
			}
		}
	}
}

func (d *driver) save(ctx context.Context) {
	if len(d.unsaved) > 0 {
		d.checkpoint(ctx, false, nil)
	}
}

// checkpoint stores the unsaved events, in one transaction with whatever also
// does. It succeeds only while this process owns the run.
func (d *driver) checkpoint(ctx context.Context, durable bool, also func(*store.Tx, *store.FlowRun) error) {
	if d.broken != nil {
		return
	}
	// What has happened is written even while the process is being stopped.
	ctx = context.WithoutCancel(ctx)
	write := d.Store.Write
	if durable {
		write = d.Store.WriteDurable
	}
	d.atBoundary()
	d.broken = write(ctx, func(tx *store.Tx) error {
		head, err := tx.FlowRun(ctx, d.id)
		if err != nil {
			return err
		}
		if head.Owner != d.Store.Owner() || head.Checkpoints != d.head.Checkpoints {
			return errLost
		}
		d.woken, head.Woken = d.woken || head.Woken, false
		if also != nil {
			if err := also(tx, &head); err != nil {
				return err
			}
		}
		if err := d.appendEvents(ctx, tx, &head); err != nil {
			return err
		}
		d.head = head
		return tx.UpdateFlowRun(ctx, head)
	})
	d.atBoundary()
}

func (d *driver) appendEvents(ctx context.Context, tx *store.Tx, head *store.FlowRun) error {
	if len(d.unsaved) == 0 {
		return nil
	}
	data, err := jsonshape.Marshal(d.unsaved)
	if err = cmp.Or(err, d.checkStorage(ctx, tx, len(data))); err != nil {
		return err
	}
	d.unsaved, head.Answered = nil, d.answered
	return tx.AddFlowCheckpoint(ctx, head, data)
}

// park gives the run up until a timer or a decision, unless one has just come.
func (d *driver) park(ctx context.Context, timer time.Time) (parked bool) {
	ctx = context.WithoutCancel(ctx)
	d.checkpoint(ctx, false, func(tx *store.Tx, head *store.FlowRun) error {
		if parked = !d.woken; !parked {
			return nil
		}
		head.Owner, head.Status = "", StatusWaiting
		if slices.ContainsFunc(d.active, func(v *vertex) bool { p := d.stateOf(v).pause; return p != nil && p.Person }) {
			head.Status = StatusPending
		}
		if err := d.keepGlobals(ctx, tx); err != nil {
			return err
		}
		d.note(&event{Kind: eventPark})
		if head.WakeAt = timer; timer.IsZero() {
			return nil
		}
		d.Log.Info("waiting", "run", d.id, "until", timer.Format(time.RFC3339))
		return tx.Enqueue(ctx, wakeJob{Run: d.id}, timer)
	})
	return parked
}

func (d *driver) conclude(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	d.checkpoint(ctx, false, func(tx *store.Tx, head *store.FlowRun) error {
		status, outputs := d.result()
		// The events come first, since the end vouches for them.
		if err := cmp.Or(d.keepGlobals(ctx, tx), d.appendEvents(ctx, tx, head)); err != nil {
			return err
		}
		if status == StatusError {
			if err := d.announceFailure(ctx, tx); err != nil {
				return err
			}
		}
		return d.end(ctx, tx, head, status, d.origin.Caller, map[string]string{"outputs": store.Digest(expr.Encode(outputs))})
	})
}
