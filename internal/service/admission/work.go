package admission

import (
	"context"
	"fmt"
	"sync"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
)

// Work is what is done in the server's own memory.
type Work struct {
	// Workflow says that it is the driving of a workflow run, which also takes a place.
	Workflow bool
	// Memory is an estimate.
	Memory int64
	// Patient is as for Enter.
	Patient bool
}

// Room is the memory that a piece of Work has been given.
type Room struct {
	owner *Controller
	claim claim
	// needs is the estimate so far, which may be more than the claim counts.
	needs int64
	left  sync.Once
}

// counted lets work of any size be done, one piece at a time, and still leaves room for small pieces beside it.
func (a *Controller) counted(memory int64) int64 {
	if a.capacity.WorkMemory == 0 {
		return memory
	}
	return min(memory, a.capacity.WorkMemory-a.work.aside)
}

// Begin waits for room for a piece of work. With a context that has ended, it takes only room that is free now.
func (a *Controller) Begin(ctx context.Context, caller store.Caller, w Work) (*Room, error) {
	r := &Room{owner: a, needs: w.Memory, claim: claim{caller: caller, holding: holding{memory: a.counted(w.Memory), claims: 1}, patient: w.Patient}}
	if w.Workflow {
		r.claim.places = 1
	}
	if err := a.work.enter(ctx, &r.claim); err != nil {
		return nil, err
	}
	return r, nil
}

// smallWork is let past a caller's share, so that one large piece does not hold up all its other calls.
const smallWork = 1 << 20

func (a *Controller) overWorkShare(c *claim, own, used holding) error {
	switch places, memory := int64(a.capacity.Workflows), a.capacity.WorkMemory; {
	case places > 0 && c.places > 0 && own.places > 0 && !withinShare(int64(own.places+1), int64(used.places-own.places), places):
		return Busy(true, "this token has its share of the workflow runs that a server drives at once")
	case memory > 0 && c.memory > smallWork && own.memory > memory/8 && !withinShare(own.memory+c.memory, used.memory-own.memory, memory):
		return Busy(true, "this token's workflow runs and large bodies have taken its share of server.work_memory")
	}
	return nil
}

// Grow counts memory that the work has come to use, or with a negative figure has given back.
// It says whether there was room. If not, the work should stop where it can, and Begin again.
func (r *Room) Grow(more int64) (fits bool) {
	q, c := &r.owner.work, &r.claim
	q.locked(func() {
		q.change(c.caller.ID, c.holding, -1)
		r.needs += more
		c.memory = r.owner.counted(r.needs)
		fits = q.fits(holding{memory: q.used.memory + c.memory}) && q.over(&claim{holding: holding{memory: c.memory}}, q.held[c.caller.ID], q.used) == nil
		q.change(c.caller.ID, c.holding, +1)
		q.dispatch()
	})
	return fits
}

// Leave gives the room back. Calling it again does nothing.
func (r *Room) Leave() { r.left.Do(func() { r.owner.work.leave(&r.claim) }) }

// CheckWork says why one workflow run may not come to need so much memory. The bound is
// above the budget, so that the largest input can always be worked on, if only by itself.
func (a *Controller) CheckWork(memory int64) error {
	if most := 2 * a.capacity.WorkMemory; most > 0 && memory > most {
		return fmt.Errorf("the run's data would take over %s of the server's memory, which is twice server.work_memory", bytesize.Format(most))
	}
	return nil
}
