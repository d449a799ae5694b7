package flow

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// Follow takes a run as far as it goes without a person: it drives the run, or
// watches while another process does, and sleeps through its timers. It then
// does the same for children that nobody waits for, and for a waiting parent.
func (e *Engine) Follow(ctx context.Context, id string) error {
	head, err := e.followTree(ctx, id)
	if err != nil || head.Parent == "" || head.EndedAt.IsZero() {
		return err
	}
	return e.Follow(ctx, head.Parent)
}

func (e *Engine) followTree(ctx context.Context, id string) (head store.FlowRun, err error) {
	for due := true; ; due = head.Status == StatusRunning || !time.Now().Before(head.WakeAt) {
		if due {
			if err := e.Advance(ctx, id); err != nil {
				return head, err
			}
		}
		if head, err = e.Store.FlowRun(ctx, id); err != nil {
			return head, err
		}
		if head.Status != StatusRunning && head.Status != StatusWaiting {
			break
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return head, err
		}
	}
	children, err := e.Store.OpenChildren(ctx, id)
	for _, child := range children {
		if child.Status != StatusRunning {
			continue
		}
		if _, err := e.followTree(ctx, child.ID); err != nil {
			return head, err
		}
	}
	return head, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Advance drives a run until it ends or pauses, unless it has ended or a live process has it.
func (e *Engine) Advance(ctx context.Context, id string) error {
	drive, err := e.admit(ctx, id)
	if err != nil {
		return err
	}
	return drive(ctx)
}

// admit is the half of Advance that waits for a place, and for the memory that the run needs so far. It returns the other half.
func (e *Engine) admit(ctx context.Context, id string) (drive func(context.Context) error, _ error) {
	head, err := e.Store.FlowRun(ctx, id)
	if err != nil {
		return nil, err
	}
	room, err := e.Admission.Begin(ctx, store.Caller{ID: head.CallerID}, admission.Work{Workflow: true, Memory: head.Weight, Patient: true})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		defer room.Leave()
		return e.advanceIn(ctx, id, room, head.Weight)
	}, nil
}

// advanceIn is Advance in a room that already counts so much of the run's memory. A child is driven in its
// parent's room, since a parent that waited for more while it held some could wait for ever.
func (e *Engine) advanceIn(ctx context.Context, id string, room *admission.Room, counted int64) error {
	if _, busy := e.driving.LoadOrStore(id, true); busy {
		return nil
	}
	err := e.driveClaimed(ctx, id, room, counted, nil)
	if lost, is := errors.AsType[unstorableError](err); is { // it goes back to its last checkpoint, and fails there
		err = e.driveClaimed(ctx, id, room, counted, lost)
	}
	e.driving.Delete(id)
	if errors.Is(err, errLost) {
		return nil
	} else if err != nil {
		return err
	}
	// A call that came between parking and the line above found the run busy.
	if head, err := e.Store.FlowRun(ctx, id); err != nil || head.Owner != "" || !head.Woken || !head.EndedAt.IsZero() {
		return err
	}
	return e.advanceIn(ctx, id, room, counted)
}

func (e *Engine) driveClaimed(ctx context.Context, id string, room *admission.Room, counted int64, doom error) error {
	head, err := e.claim(ctx, id)
	if err != nil {
		return err
	}
	use := &footprint{room: room, weight: head.Weight, counted: counted, doom: doom}
	use.count()
	defer func() { room.Grow(counted - use.counted) }()
	r, err := e.replay(ctx, head, nil)
	if _, unloadable := errors.AsType[*LoadError](err); unloadable || errors.Is(err, errDamaged) {
		// Left open, it would be taken up again for ever.
		return errors.Join(err, e.Store.Write(ctx, func(tx *store.Tx) error { return e.end(ctx, tx, &head, StatusError, store.System(), nil) }))
	} else if err != nil {
		return err
	}
	ctx, span := telemetry.Tracer().Start(telemetry.WithTraceparent(ctx, r.origin.Trace), "flow.run", trace.WithAttributes(
		attribute.String("glovebox.flow.run.id", id), attribute.String("glovebox.flow.name", head.Flow)))
	defer span.End()
	d := &driver{Engine: e, run: r, footprint: use, woken: true, running: map[*vertex]context.CancelFunc{}, changed: make(chan struct{}, 1)}
	var release func()
	d.services, release = e.services(head, r.origin, d.interrupt)
	defer release()
	err = d.drive(ctx)
	span.SetAttributes(attribute.String("glovebox.status", d.head.Status))
	return err
}

// claim makes this process a run's owner, or returns errLost.
func (e *Engine) claim(ctx context.Context, id string) (store.FlowRun, error) {
	head, err := e.Store.FlowRun(ctx, id)
	if err != nil {
		return head, err
	}
	previous := head.Owner
	if owned, err := e.ownedElsewhere(ctx, head); err != nil || owned || !head.EndedAt.IsZero() {
		return head, cmp.Or(err, errLost)
	}
	err = e.Store.Write(ctx, func(tx *store.Tx) error {
		if head, err = tx.FlowRun(ctx, id); err != nil || head.Owner != previous && head.Owner != "" || !head.EndedAt.IsZero() {
			return cmp.Or(err, errLost)
		}
		head.Owner, head.Status, head.Woken, head.WakeAt = e.Store.Owner(), StatusRunning, false, time.Time{}
		return tx.UpdateFlowRun(ctx, head)
	})
	return head, err
}

func (e *Engine) ownedElsewhere(ctx context.Context, head store.FlowRun) (bool, error) {
	if head.Owner == "" || head.Owner == e.Store.Owner() {
		return false, nil
	}
	return e.Store.Alive(ctx, head.Owner)
}
