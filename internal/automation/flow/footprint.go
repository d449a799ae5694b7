package flow

import (
	"cmp"
	"context"
	"fmt"

	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
)

// The limits of one run.
const (
	maxEvents = 1_000_000
	maxStored = 256 << 20
	// maxVisits also counts the nodes that a loop skips, which leave no event.
	maxVisits = 10 * maxEvents
	// maxParallel bounds the steps of a run that block at the same time.
	maxParallel = 8
)

// countEvery is how far a run may grow, in memory or in the store, before admission is asked again.
const countEvery = 256 << 10

// footprint is what a run that is being driven takes of the server.
type footprint struct {
	room *admission.Room
	// weight is about how much memory the run needs, and counted how much of that its room has.
	weight, counted int64
	// crowded says that it has outgrown its room. It then begins no step, and goes back to the queue.
	crowded bool
	// unchecked is how much it has stored since the disk and its caller's quota were last looked at.
	unchecked int64
	// doom, when set, fails the next step.
	doom error
}

// count has the room take the run's whole weight, and says whether that fits.
func (f *footprint) count() (fits bool) {
	more := max(0, f.weight-f.counted)
	f.counted += more
	return f.room.Grow(more)
}

func (f *footprint) grow(e *event) {
	if f.weight += jsonshape.Weight(e.Value) + jsonshape.Weight(e.State); f.weight-f.counted >= countEvery {
		f.crowded = !f.count()
	}
}

// unstorableError says that the disk, or a quota, has no room for what a run's steps have made.
type unstorableError struct{ cause string }

func (e unstorableError) Error() string { return "its result could not be stored: " + e.cause }

// checkStorage is called with each checkpoint's size. Small ones pass, so that a run can always record that it has failed.
func (d *driver) checkStorage(ctx context.Context, tx *store.Tx, size int) error {
	if d.unchecked += int64(size); d.unchecked < countEvery || d.doom != nil {
		return nil
	}
	d.unchecked = 0
	err := d.Admission.CheckStorage(ctx, d.Store, tx.Reader, d.origin.Caller, int64(size))
	if admission.IsStorage(err) {
		return unstorableError{err.Error()}
	}
	return err
}

func (d *driver) pastLimit() error {
	err := cmp.Or(d.doom, d.Admission.CheckWork(d.weight))
	if d.events > maxEvents || d.stored > maxStored {
		err = fmt.Errorf("the run is past its limit of %d steps or %d MiB of checkpoints", maxEvents, maxStored>>20)
	}
	if err == nil {
		return nil
	}
	return node.Final(err)
}

// headToRead is Head, once the call has the memory that reading the run back takes.
func (e *Engine) headToRead(ctx context.Context, caller store.Caller, id string) (store.FlowRun, error) {
	head, err := e.Head(ctx, caller, id)
	if err != nil {
		return head, err
	}
	return head, store.Reserve(ctx, head.Weight)
}

// Read is Get for a server, which first waits for that memory.
func (e *Engine) Read(ctx context.Context, caller store.Caller, id string) (*Result, error) {
	if _, err := e.headToRead(ctx, caller, id); err != nil {
		return nil, err
	}
	return e.Get(ctx, caller, id)
}
