package runs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/glovebox/glovebox/sandbox"
)

// Capacity bounds a process's work. A zero Sandboxes, Memory, Wait or Backlog is no bound.
type Capacity struct {
	// Sandboxes is how many may run at once, and Memory the sum of their limits.
	Sandboxes int
	Memory    int64
	// Queue is how many callers' runs may wait for room, each for at most Wait.
	Queue int
	Wait  time.Duration
	// Backlog is how many queued and pending runs the store may hold.
	Backlog int
}

// demand is what a sandbox takes. One that is frozen takes memory alone.
type demand struct {
	sandboxes int
	memory    int64
}

type waiter struct {
	caller  string
	demand  demand
	patient bool
	// verdict gets nil when there is room, or why there will be none.
	verdict chan error
}

// admission shares a Capacity fairly: room goes to the waiting caller who has
// the fewest sandboxes, and among equals to the one served longest ago.
type admission struct {
	Capacity
	mu     sync.Mutex
	closed bool
	used   demand
	// parked is the part of the used memory that kept sandboxes hold, perhaps for hours.
	parked  int64
	running map[string]int
	// served is the turn on which each caller last got room, since the queue was last empty.
	served  map[string]uint64
	turn    uint64
	waiters []*waiter // in order of arrival
}

func newAdmission(c Capacity) *admission {
	return &admission{Capacity: c, running: map[string]int{}, served: map[string]uint64{}}
}

func busy(own bool, reason string) error {
	return &BusyError{Reason: reason, Own: own, RetryAfter: time.Second}
}

func errClosed() error { return busy(false, "the server is shutting down") }

// possible says whether there can ever be room for a demand.
func (a *admission) possible(d demand) error {
	if a.Memory > 0 && d.memory > a.Memory {
		return &sandbox.RequestError{Field: "limits.memory_bytes",
			Reason: fmt.Sprintf("%d is more than the server's whole budget of %d; ask for less, or raise server.memory_budget", d.memory, a.Memory)}
	}
	return nil
}

// enter waits for room, which the caller has until it calls leave.
func (a *admission) enter(ctx context.Context, caller string, d demand, patient bool) (leave func(), err error) {
	if err := a.possible(d); err != nil {
		return nil, err
	}
	w := &waiter{caller: caller, demand: d, patient: patient, verdict: make(chan error, 1)}
	a.locked(func() {
		a.waiters = append(a.waiters, w)
		a.dispatch()
		a.shed()
	})
	var timeout <-chan time.Time
	if !patient && a.Wait > 0 {
		timeout = time.After(a.Wait)
	}
	select {
	case err = <-w.verdict:
	case <-ctx.Done():
		err = a.giveUp(w, ctx.Err())
	case <-timeout:
		err = a.giveUp(w, busy(false, fmt.Sprintf("no sandbox came free in %s", a.Wait)))
	}
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		a.locked(func() {
			a.take(w, -1)
			a.dispatch()
		})
	}), nil
}

func (a *admission) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// giveUp returns why, unless the waiter has had its verdict in the meantime.
func (a *admission) giveUp(w *waiter, why error) error {
	a.locked(func() {
		a.answer(w, why)
		a.dispatch()
	})
	return <-w.verdict
}

func (a *admission) answer(w *waiter, verdict error) {
	if i := slices.Index(a.waiters, w); i >= 0 {
		a.waiters = slices.Delete(a.waiters, i, i+1)
		w.verdict <- verdict
	}
}

func (a *admission) take(w *waiter, sign int) {
	a.used.sandboxes += sign * w.demand.sandboxes
	a.used.memory += int64(sign) * w.demand.memory
	if w.demand.sandboxes == 0 {
		a.parked += int64(sign) * w.demand.memory
	}
	if a.running[w.caller] += sign * w.demand.sandboxes; a.running[w.caller] == 0 {
		delete(a.running, w.caller)
	}
}

// dispatch gives out what room there is. A waiter that does not fit yet is not
// passed over, or small runs could starve a large one, unless it has to wait for
// a kept sandbox to end.
func (a *admission) dispatch() {
	for len(a.waiters) > 0 {
		next := a.waiters[0]
		stuck := func(w *waiter) bool { return a.Memory > 0 && a.parked+w.demand.memory > a.Memory }
		for _, w := range a.waiters {
			if stuck(w) {
				continue
			}
			have, best := a.running[w.caller], a.running[next.caller]
			if stuck(next) || have < best || (have == best && a.served[w.caller] < a.served[next.caller]) {
				next = w
			}
		}
		switch {
		case a.closed:
			a.answer(next, errClosed())
		case a.Sandboxes > 0 && a.used.sandboxes+next.demand.sandboxes > a.Sandboxes,
			a.Memory > 0 && a.used.memory+next.demand.memory > a.Memory:
			return
		default:
			a.take(next, +1)
			a.turn++
			a.served[next.caller] = a.turn
			a.answer(next, nil)
		}
	}
	clear(a.served)
}

// shed keeps the queue within its bound by turning away the newest waiter of
// whoever has the most, so that a greedy caller cannot keep the others out of it.
func (a *admission) shed() {
	var victim *waiter
	total, counts := 0, map[string]int{}
	for _, w := range a.waiters {
		if w.patient {
			continue
		}
		total++
		if counts[w.caller]++; victim == nil || counts[w.caller] >= counts[victim.caller] {
			victim = w
		}
	}
	switch {
	case total <= a.Queue:
		return
	case counts[victim.caller] > 1:
		a.answer(victim, busy(true, "this token has too many runs waiting"))
	default:
		a.answer(victim, busy(false, "every sandbox is in use and the queue is full"))
	}
	a.dispatch()
}

// checkBacklog says whether a caller may leave one more run waiting in the store.
// No caller may take more than half of the places that the others leave.
func (a *admission) checkBacklog(all, own int) (err error) {
	a.locked(func() {
		switch {
		case a.closed:
			err = errClosed()
		case a.Backlog == 0:
		case all >= a.Backlog:
			err = busy(false, "too many runs are queued")
		case own >= a.Backlog-all:
			err = busy(true, "this token has too many runs queued")
		}
	})
	return err
}

func (a *admission) close() {
	a.locked(func() {
		a.closed = true
		a.dispatch()
	})
}

// Busy reports whether a sandbox of this process may be running code.
func (s *Service) Busy() bool {
	used, _ := s.admission.load()
	return used.sandboxes > 0
}

// load returns what is in use, and how many runs wait for room.
func (a *admission) load() (used demand, waiting int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.used, len(a.waiters)
}
