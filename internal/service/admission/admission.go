// Package admission owns the bounds on all that callers can take of a server, and shares it fairly between them:
// sandboxes and their memory, the server's own memory, open requests, the backlog and the disk.
package admission

import (
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// Capacity bounds a process's work. But for Queue, a zero is no bound.
type Capacity struct {
	// Sandboxes is how many may run at once, and Memory the sum of their limits.
	Sandboxes int
	Memory    int64
	// Queue is how many callers may wait for room of one kind, each for at most Wait.
	Queue int
	Wait  time.Duration
	// Workflows is how many workflow runs may be driven at once. WorkMemory is how
	// much of the process's own memory they may take, together with large bodies.
	Workflows  int
	WorkMemory int64
	// Requests is how many calls one token may have open.
	Requests int
	// Backlog is how many runs and workflow runs may wait in the store.
	Backlog int
	// Quota returns the operator's bounds on the token of this name.
	Quota func(token string) config.Quota
}

// Controller keeps a Capacity. It is safe for concurrent use.
type Controller struct {
	capacity        Capacity
	sandboxes, work queue

	mu sync.Mutex
	// These are by caller: the memory limits of kept sandboxes, their number, open calls, bytes in answers that are being written, and bytes in spools.
	keptMemory, keptCount, requests, unread, spooled tally
}

// New returns a controller with all of its room free.
func New(c Capacity) *Controller {
	a := &Controller{capacity: c, keptMemory: tally{}, keptCount: tally{}, requests: tally{}, unread: tally{}, spooled: tally{}}
	a.sandboxes.init(c, c.Sandboxes, c.Memory, "a sandbox", a.overSandboxShare)
	a.work.init(c, c.Workflows, c.WorkMemory, "room in server.work_memory", a.overWorkShare)
	a.work.aside = c.WorkMemory / 4
	return a
}

// BusyError says that there is no room now, and that trying again may work.
type BusyError struct {
	Reason string
	// Own says that the caller has more than its share.
	Own        bool
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason + "; try again shortly" }

// Busy returns a *BusyError.
func Busy(own bool, format string, args ...any) error {
	return &BusyError{Reason: fmt.Sprintf(format, args...), Own: own, RetryAfter: time.Second}
}

func errClosed() error { return Busy(false, "the server is shutting down") }

// QuotaError says that a bound on what is stored has been reached. Unlike after a BusyError, waiting does not help.
type QuotaError struct {
	// Setting is the operator's name for the bound, such as "kept.disk_size".
	Setting string
	// Reason ends with what the caller can do.
	Reason string
}

func (e *QuotaError) Error() string {
	return fmt.Sprintf("%s, or have the operator change %s", e.Reason, e.Setting)
}

// Quota returns the bounds on a caller. Only tokens have any.
func (a *Controller) Quota(caller store.Caller) config.Quota {
	if a.capacity.Quota == nil || !caller.IsToken() {
		return config.Quota{}
	}
	return a.capacity.Quota(caller.Name)
}

// Capacity returns the bounds that the controller keeps.
func (a *Controller) Capacity() Capacity { return a.capacity }

// Close turns away whoever waits for a sandbox, and all new work from then on.
func (a *Controller) Close() { a.sandboxes.close() }

// withinShare says whether a caller may come to hold own, when the others hold so much of
// the room. It may take two thirds of what they leave, so that some is left for whoever comes next.
func withinShare(own, others, room int64) bool { return 3*own <= 2*(room-others) }

// tally is an amount for each caller that has any.
type tally map[string]int64

func (t tally) add(callerID string, n int64) {
	if t[callerID] += n; t[callerID] == 0 {
		delete(t, callerID)
	}
}

func (t tally) sum() (sum int64) {
	for _, n := range t {
		sum += n
	}
	return sum
}

func (a *Controller) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// Metrics returns the load, for Prometheus.
func (a *Controller) Metrics() []prometheus.Collector {
	return []prometheus.Collector{
		telemetry.Gauge("sandboxes_running", "Sandboxes that are running code.", func() int64 { return int64(a.sandboxes.load().places) }),
		telemetry.Gauge("memory_reserved_bytes", "Sum of the memory limits of admitted sandboxes.", func() int64 { return a.sandboxes.load().memory }),
		telemetry.Gauge("queue_length", "Runs waiting for room.", a.sandboxes.waiting),
		telemetry.Gauge("sandboxes_kept", "Kept sandboxes that are running or paused.", func() (n int64) { a.locked(func() { n = a.keptCount.sum() }); return n }),
		telemetry.Gauge("workflows_running", "Workflow runs that this server is driving.", func() int64 { return int64(a.work.load().places) }),
		telemetry.Gauge("work_memory_reserved_bytes", "The server's own memory that workflow runs and large bodies have been given.", func() int64 { return a.work.load().memory }),
		telemetry.Gauge("work_queue_length", "Workflow runs and large bodies waiting for room.", a.work.waiting),
		telemetry.Gauge("spooled_bytes", "Files on their way in or out, in temporary copies.", a.Spooled),
	}
}
