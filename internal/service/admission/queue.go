package admission

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// holding is what one claim, one caller or all of them have of a queue's room.
type holding struct {
	places int
	memory int64
	// claims counts those that have memory.
	claims int
	// parked is the part of the memory that kept sandboxes hold, perhaps for hours.
	parked int64
}

func (h holding) plus(o holding, sign int) holding {
	return holding{h.places + sign*o.places, h.memory + int64(sign)*o.memory, h.claims + sign*o.claims, h.parked + int64(sign)*o.parked}
}

// claim is a request for room, and then the room itself.
type claim struct {
	caller store.Caller
	holding
	patient bool
	// passed is the memory with which it was let past a claim that did not fit.
	passed int64
	// verdict gets nil when there is room, or why there will be none.
	verdict chan error
}

// queue shares places and memory fairly: room goes to the waiting caller who
// has the fewest places, and among equals to the one served longest ago.
type queue struct {
	places, length int
	memory         int64
	wait           time.Duration
	// aside is how much memory may be given past a claim that does not fit, and passed how much has been. No claim needs that part.
	aside, passed int64
	// noun names what is waited for.
	noun string
	// over says why a caller who holds own, of all that is used, must wait for more though there may be room.
	over func(c *claim, own, used holding) error

	mu     sync.Mutex
	closed bool
	used   holding
	held   map[string]holding
	// served is the turn on which each caller last got room, since the queue was last empty.
	served  map[string]uint64
	turn    uint64
	waiters []*claim // in order of arrival
	// last is the caller who got room last. Until sharedUntil, more than one counts as active.
	last        string
	sharedUntil time.Time
	unshare     *time.Timer
}

func (q *queue) init(c Capacity, places int, memory int64, noun string, over func(*claim, holding, holding) error) {
	q.places, q.memory, q.length, q.wait, q.noun, q.over = places, memory, c.Queue, c.Wait, noun, over
	q.held, q.served = map[string]holding{}, map[string]uint64{}
	q.unshare = time.AfterFunc(sharedFor, func() { q.locked(q.dispatch) })
	q.unshare.Stop()
}

func (q *queue) locked(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f()
}

// enter waits for a claim's room. A patient one waits for as long as that takes, and does not count against the length of the queue.
func (q *queue) enter(ctx context.Context, c *claim) error {
	c.verdict = make(chan error, 1)
	q.locked(func() {
		q.waiters = append(q.waiters, c)
		q.dispatch()
		q.shed()
	})
	var timeout <-chan time.Time
	if !c.patient && q.wait > 0 {
		timeout = time.After(q.wait)
	}
	var why error
	select {
	case verdict := <-c.verdict:
		return verdict
	case <-ctx.Done():
		why = ctx.Err()
	case <-timeout:
	}
	q.locked(func() { // it may have had its verdict in the meantime
		q.answer(c, cmp.Or(why, q.over(c, q.held[c.caller.ID], q.used), Busy(false, "%s did not come free in %s, which is server.queue_wait", q.noun, q.wait)))
		q.dispatch()
	})
	return <-c.verdict
}

// change adds to what a caller holds, or with a negative sign takes away.
func (q *queue) change(callerID string, by holding, sign int) {
	q.used, q.held[callerID] = q.used.plus(by, sign), q.held[callerID].plus(by, sign)
	if q.held[callerID] == (holding{}) {
		delete(q.held, callerID)
	}
}

func (q *queue) leave(c *claim) {
	q.locked(func() {
		q.change(c.caller.ID, c.holding, -1)
		q.passed -= c.passed
		q.dispatch()
	})
}

func (q *queue) answer(c *claim, verdict error) {
	if i := slices.Index(q.waiters, c); i >= 0 {
		q.waiters = slices.Delete(q.waiters, i, i+1)
		c.verdict <- verdict
	}
}

// dispatch gives out what room there is. A waiter that does not fit yet is not passed over, or small claims could starve
// a large one: but for the memory that is set aside, and unless it has to wait for its caller's own work or for a kept sandbox to end.
func (q *queue) dispatch() {
	for q.closed && len(q.waiters) > 0 {
		q.answer(q.waiters[0], errClosed())
	}
	for len(q.waiters) > 0 {
		next := q.first(func(c *claim) bool { return q.memory == 0 || q.used.parked+c.memory <= q.memory })
		if next != nil && !q.fits(q.used.plus(next.holding, +1)) {
			next = q.first(func(c *claim) bool {
				return q.aside > 0 && q.passed+c.memory <= q.aside && q.fits(q.used.plus(c.holding, +1))
			})
			if next != nil {
				next.passed, q.passed = next.memory, q.passed+next.memory
			}
		}
		if next == nil {
			return
		}
		q.change(next.caller.ID, next.holding, +1)
		q.noteCaller(next.caller.ID)
		q.turn++
		q.served[next.caller.ID] = q.turn
		q.answer(next, nil)
	}
	clear(q.served)
}

// first returns the waiter whose turn it is, of those that are eligible and within their caller's share.
func (q *queue) first(eligible func(*claim) bool) (first *claim) {
	for _, c := range q.waiters {
		if (first == nil || q.before(c, first)) && eligible(c) && q.over(c, q.held[c.caller.ID], q.used) == nil {
			first = c
		}
	}
	return first
}

// sharedFor is how long a caller counts as active after it has had room.
const sharedFor = 10 * time.Second

func (q *queue) noteCaller(id string) {
	if id != q.last && q.last != "" {
		q.sharedUntil = time.Now().Add(sharedFor)
		q.unshare.Reset(sharedFor)
	}
	q.last = id
}

// shared says whether several callers are active. The lock must be held.
func (q *queue) shared() bool { return time.Now().Before(q.sharedUntil) }

func (q *queue) before(a, b *claim) bool {
	first, second := a.caller.ID, b.caller.ID
	return cmp.Or(cmp.Compare(q.held[first].places, q.held[second].places), cmp.Compare(q.served[first], q.served[second])) < 0
}

func (q *queue) fits(all holding) bool {
	return (q.places == 0 || all.places <= q.places) && (q.memory == 0 || all.memory <= q.memory)
}

// shed keeps the queue within its bound by turning away the newest waiter of
// whoever has the most, so that a greedy caller cannot keep the others out of it.
func (q *queue) shed() {
	var victim *claim
	total, counts := 0, map[string]int{}
	for _, c := range q.waiters {
		if c.patient {
			continue
		}
		total++
		if counts[c.caller.ID]++; victim == nil || counts[c.caller.ID] >= counts[victim.caller.ID] {
			victim = c
		}
	}
	switch {
	case total <= q.length:
		return
	case counts[victim.caller.ID] > 1:
		q.answer(victim, Busy(true, "this token has too many calls waiting for %s, and server.queue is full", q.noun))
	default:
		q.answer(victim, Busy(false, "server.queue is full of calls that wait for %s", q.noun))
	}
	q.dispatch()
}

func (q *queue) close() {
	q.locked(func() {
		q.closed = true
		q.dispatch()
	})
}

func (q *queue) isClosed() (closed bool) {
	q.locked(func() { closed = q.closed })
	return closed
}

func (q *queue) load() (used holding) {
	q.locked(func() { used = q.used })
	return used
}

func (q *queue) waiting() (n int64) {
	q.locked(func() { n = int64(len(q.waiters)) })
	return n
}
