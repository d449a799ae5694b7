package admission

import (
	"cmp"
	"context"
	"sync"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

// Demand is what a sandbox takes. A kept one takes memory alone, and each call in it a place alone.
type Demand struct {
	Sandboxes int
	Memory    int64
}

// Possible says whether there can ever be room for a caller's demand.
func (a *Controller) Possible(caller store.Caller, d Demand) error {
	if most := a.capacity.Memory; most > 0 && d.Memory > most {
		return tooMuchMemory(d.Memory, most, "the server's whole budget", "server.memory_budget")
	} else if most := int64(a.Quota(caller).Memory); most > 0 && d.Memory > most {
		return tooMuchMemory(d.Memory, most, "this token's whole quota", "quota.memory")
	}
	return nil
}

func tooMuchMemory(asked, most int64, of, setting string) error {
	return spec.Invalid("limits.memory_bytes", "%s is more than %s of %s; ask for less, or raise %s", bytesize.Format(asked), of, bytesize.Format(most), setting)
}

// Enter waits for room for a sandbox, which the caller has until it calls leave. A patient
// caller waits for as long as that takes, and does not count against the length of the queue.
func (a *Controller) Enter(ctx context.Context, caller store.Caller, d Demand, patient bool) (leave func(), err error) {
	if err := a.Possible(caller, d); err != nil {
		return nil, err
	}
	c := &claim{caller: caller, holding: holding{places: d.Sandboxes, memory: d.Memory}, patient: patient}
	if d.Memory > 0 {
		c.claims = 1
	}
	if d.Sandboxes == 0 {
		c.parked = d.Memory
	} else if !patient { // it would wait in vain for the caller's own kept sandboxes
		a.locked(func() { err = a.overSandboxQuota(c, a.kept(caller)) })
	}
	if err == nil {
		err = a.sandboxes.enter(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { a.sandboxes.leave(c) }), nil
}

// kept is what a caller's kept sandboxes hold. The controller's lock must be held.
func (a *Controller) kept(caller store.Caller) holding {
	return holding{memory: a.keptMemory[caller.ID], claims: int(a.keptCount[caller.ID])}
}

// overSandboxShare keeps the last place for a caller who has none, while several are
// active. A running sandbox is never taken away, so that caller could otherwise wait for long.
func (a *Controller) overSandboxShare(c *claim, own, used holding) error {
	if q := &a.sandboxes; q.places > 2 && used.places == q.places-1 && c.places > 0 && own.places > 0 && q.shared() {
		return Busy(true, "this token has %d of server.max_sandboxes, and the last is kept for one that has none", own.places)
	}
	return a.overSandboxQuota(c, own)
}

// Heavy says that a caller has several sandboxes running on a server that is all but full, and that others are using too.
func (a *Controller) Heavy(callerID string) (heavy bool) {
	q := &a.sandboxes
	q.locked(func() {
		heavy = q.places > 0 && q.used.places >= q.places-1 && q.held[callerID].places > 1 && q.shared()
	})
	return heavy
}

func (a *Controller) overSandboxQuota(c *claim, own holding) error {
	switch quota := a.Quota(c.caller); {
	case c.memory == 0:
	case quota.Sandboxes > 0 && own.claims >= quota.Sandboxes:
		return Busy(true, "this token has %d sandboxes, kept ones included, which is its quota.sandboxes", own.claims)
	case quota.Memory > 0 && own.memory+c.memory > int64(quota.Memory):
		return Busy(true, "this token's sandboxes, kept ones included, have %s of its quota.memory of %s", bytesize.Format(own.memory), bytesize.Format(int64(quota.Memory)))
	}
	return nil
}

// keptMemory is the part of a memory budget that kept sandboxes may take. The rest is for throwaway runs.
func keptMemory(budget int64) int64 { return budget / 4 * 3 }

// Keep counts a kept sandbox against its caller until release is called. It does not wait, since the
// sandboxes in its way may last for hours. Enter then waits for the memory itself, which runs may have for now.
func (a *Controller) Keep(caller store.Caller, memory int64, perToken int) (release func(), err error) {
	room, closed := keptMemory(a.capacity.Memory), a.sandboxes.isClosed()
	if room > 0 && memory > room {
		return nil, tooMuchMemory(memory, room, "the kept sandboxes' share", "server.memory_budget")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	own := a.kept(caller)
	others := a.keptMemory.sum() - own.memory
	// The operator's quota takes the place of the share.
	overShare := own.claims > 0 && a.Quota(caller).Memory == 0 && !withinShare(own.memory+memory, others, room)
	switch {
	case closed:
		err = errClosed()
	case own.claims >= perToken:
		err = Busy(true, "this token has %d kept sandboxes running, the most that kept.per_token allows, so delete one", own.claims)
	case room > 0 && overShare:
		err = Busy(true, "this token's %d kept sandboxes have taken its share of server.memory_budget, so delete one, ask for less memory, or have the operator set its quota.memory", own.claims)
	case room > 0 && own.memory+others+memory > room:
		err = Busy(false, "kept sandboxes may take %s of server.memory_budget; other tokens' have %s, and this one's %s",
			bytesize.Format(room), bytesize.Format(others), bytesize.Format(own.memory))
	default:
		err = cmp.Or(a.Possible(caller, Demand{Memory: memory}), a.overSandboxQuota(&claim{caller: caller, holding: holding{memory: memory}}, own))
	}
	if err != nil {
		return nil, err
	}
	count := func(sign int64) {
		a.keptMemory.add(caller.ID, sign*memory)
		a.keptCount.add(caller.ID, sign)
	}
	count(+1)
	return sync.OnceFunc(func() { a.locked(func() { count(-1) }) }), nil
}

// Running reports whether a sandbox of this process may be running code.
func (a *Controller) Running() bool { return a.sandboxes.load().places > 0 }

// Sandboxes returns how many a caller has in this process, kept ones included, and the sum of their memory limits.
func (a *Controller) Sandboxes(callerID string) (d Demand) {
	a.sandboxes.locked(func() { d = Demand{a.sandboxes.held[callerID].claims, a.sandboxes.held[callerID].memory} })
	return d
}

// Requeue has those who wait judged again, after the quotas have changed.
func (a *Controller) Requeue() { a.sandboxes.locked(a.sandboxes.dispatch) }
