// Package admission shares a process's room for sandboxes fairly between its callers.
package admission

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/telemetry"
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

// Demand is what a sandbox takes. One that is frozen takes memory alone.
type Demand struct {
	Sandboxes int
	Memory    int64
}

type waiter struct {
	caller  string
	demand  Demand
	noLimit bool
	// verdict gets nil when there is room, or why there will be none.
	verdict chan error
}

// Controller shares a Capacity fairly: room goes to the waiting caller who has
// the fewest sandboxes, and among equals to the one served longest ago.
type Controller struct {
	capacity Capacity
	mu       sync.Mutex
	closed   bool
	used     Demand
	// parked is the part of the used memory that kept sandboxes hold, perhaps for hours.
	parked  int64
	running map[string]int
	// served is the turn on which each caller last got room, since the queue was last empty.
	served  map[string]uint64
	turn    uint64
	waiters []*waiter // in order of arrival
}

// New returns a controller with all of its room free.
func New(c Capacity) *Controller {
	return &Controller{capacity: c, running: map[string]int{}, served: map[string]uint64{}}
}

// BusyError says that there is no room now, and that trying again may work.
type BusyError struct {
	Reason string
	// Own says that the caller has more than its share waiting.
	Own        bool
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason + "; try again shortly" }

// Busy returns a *BusyError.
func Busy(own bool, reason string) error {
	return &BusyError{Reason: reason, Own: own, RetryAfter: time.Second}
}

func errClosed() error { return Busy(false, "the server is shutting down") }

// Possible says whether there can ever be room for a demand.
func (a *Controller) Possible(d Demand) error {
	if a.capacity.Memory > 0 && d.Memory > a.capacity.Memory {
		return &spec.RequestError{Field: "limits.memory_bytes",
			Reason: fmt.Sprintf("%d is more than the server's whole budget of %d; ask for less, or raise server.memory_budget", d.Memory, a.capacity.Memory)}
	}
	return nil
}

// Enter waits for room, which the caller has until it calls leave. With noLimit,
// it waits for as long as that takes, and does not count against the length of the queue.
func (a *Controller) Enter(ctx context.Context, caller string, d Demand, noLimit bool) (leave func(), err error) {
	if err := a.Possible(d); err != nil {
		return nil, err
	}
	w := &waiter{caller: caller, demand: d, noLimit: noLimit, verdict: make(chan error, 1)}
	a.locked(func() {
		a.waiters = append(a.waiters, w)
		a.dispatch()
		a.shed()
	})
	var timeout <-chan time.Time
	if !noLimit && a.capacity.Wait > 0 {
		timeout = time.After(a.capacity.Wait)
	}
	select {
	case err = <-w.verdict:
	case <-ctx.Done():
		err = a.giveUp(w, ctx.Err())
	case <-timeout:
		err = a.giveUp(w, Busy(false, fmt.Sprintf("no sandbox came free in %s", a.capacity.Wait)))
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

func (a *Controller) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// giveUp returns why, unless the waiter has had its verdict in the meantime.
func (a *Controller) giveUp(w *waiter, why error) error {
	a.locked(func() {
		a.answer(w, why)
		a.dispatch()
	})
	return <-w.verdict
}

func (a *Controller) answer(w *waiter, verdict error) {
	if i := slices.Index(a.waiters, w); i >= 0 {
		a.waiters = slices.Delete(a.waiters, i, i+1)
		w.verdict <- verdict
	}
}

func (a *Controller) take(w *waiter, sign int) {
	a.used.Sandboxes += sign * w.demand.Sandboxes
	a.used.Memory += int64(sign) * w.demand.Memory
	if w.demand.Sandboxes == 0 {
		a.parked += int64(sign) * w.demand.Memory
	}
	if a.running[w.caller] += sign * w.demand.Sandboxes; a.running[w.caller] == 0 {
		delete(a.running, w.caller)
	}
}

// dispatch gives out what room there is. A waiter that does not fit yet is not
// passed over, or small runs could starve a large one, unless it has to wait for
// a kept sandbox to end.
func (a *Controller) dispatch() {
	for len(a.waiters) > 0 {
		next := a.waiters[0]
		stuck := func(w *waiter) bool { return a.capacity.Memory > 0 && a.parked+w.demand.Memory > a.capacity.Memory }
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
		case a.capacity.Sandboxes > 0 && a.used.Sandboxes+next.demand.Sandboxes > a.capacity.Sandboxes,
			a.capacity.Memory > 0 && a.used.Memory+next.demand.Memory > a.capacity.Memory:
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
func (a *Controller) shed() {
	var victim *waiter
	total, counts := 0, map[string]int{}
	for _, w := range a.waiters {
		if w.noLimit {
			continue
		}
		total++
		if counts[w.caller]++; victim == nil || counts[w.caller] >= counts[victim.caller] {
			victim = w
		}
	}
	switch {
	case total <= a.capacity.Queue:
		return
	case counts[victim.caller] > 1:
		a.answer(victim, Busy(true, "this token has too many runs waiting"))
	default:
		a.answer(victim, Busy(false, "every sandbox is in use and the queue is full"))
	}
	a.dispatch()
}

// CheckBacklog says whether a caller may leave one more run waiting in the store.
// No caller may take more than half of the places that the others leave.
func (a *Controller) CheckBacklog(all, own int) (err error) {
	a.locked(func() {
		switch {
		case a.closed:
			err = errClosed()
		case a.capacity.Backlog == 0:
		case all >= a.capacity.Backlog:
			err = Busy(false, "too many runs are queued")
		case own >= a.capacity.Backlog-all:
			err = Busy(true, "this token has too many runs queued")
		}
	})
	return err
}

// Close turns away whoever waits, and whoever comes later.
func (a *Controller) Close() {
	a.locked(func() {
		a.closed = true
		a.dispatch()
	})
}

// Load returns what is in use, and how many runs wait for room.
func (a *Controller) Load() (used Demand, waiting int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.used, len(a.waiters)
}

// Capacity returns the bounds that the controller keeps.
func (a *Controller) Capacity() Capacity { return a.capacity }

// Running reports whether a sandbox of this process may be running code.
func (a *Controller) Running() bool {
	used, _ := a.Load()
	return used.Sandboxes > 0
}

// WriteMetrics writes the load in Prometheus's text format.
func (a *Controller) WriteMetrics(w io.Writer) {
	used, waiting := a.Load()
	telemetry.WriteGauge(w, "glovebox_sandboxes_running", "Sandboxes that are running code.", int64(used.Sandboxes))
	telemetry.WriteGauge(w, "glovebox_memory_reserved_bytes", "Sum of the memory limits of admitted sandboxes.", used.Memory)
	telemetry.WriteGauge(w, "glovebox_queue_length", "Runs waiting for room.", int64(waiting))
}
