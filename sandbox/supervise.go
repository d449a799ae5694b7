package sandbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
)

const (
	usualGrace, emulatedGrace = 2 * time.Second, 10 * time.Second
	// memoryPoll notices a child that was killed for memory while its parent waits on.
	memoryPoll = 100 * time.Millisecond
	// A transfer gets more time for what it has delivered, so that large outputs
	// can leave and a sandbox still cannot buy much time by sending slowly.
	timePerMiB  = time.Second / 16
	timePerFile = 2 * time.Millisecond
)

// grace is how long the init gets to answer once the code's time is up, and a kept interpreter to heed an interrupt.
func (s *Sandbox) grace() time.Duration {
	if s.launch.provenance.Emulated {
		return emulatedGrace
	}
	return usualGrace
}

// task is a process, or one job of an interpreter, and the limits that the
// kernel does not enforce: time and cancellation. The init is asked first, so
// that it can still return files, and the sandbox is destroyed if it does not comply.
type task struct {
	sandbox *Sandbox
	process *guest.Process
	// idle is the process's, if the task is a job.
	idle <-chan guest.Exit
	// stops are tried in turn to end it early.
	stops []func()
	// ownsMemoryKill says whether a kill for memory that has just been seen is this task's.
	ownsMemoryKill func() bool
	// signaled says that the caller has sent SIGKILL, which then explains the exit better than memory does.
	signaled atomic.Bool
	// endOutput stops the relays of its output, and returns what waits for them.
	endOutput      func() (wait func())
	stdout, stderr *capture
	reports        guest.Reports

	// rest lets the sandbox be frozen for a decision again. It is called once the task has been judged.
	rest func()
	// attended, when set, puts the deadline off.
	attended func() bool
	timeout  time.Duration

	began, deadline time.Time
	before, after   engine.Usage
	// lastMemoryKill is when the latest one was seen that ownsMemoryKill did not claim.
	lastMemoryKill time.Time

	// diskKills is how many kills over a full disk came before it. diskFull says that another came during it.
	diskKills int
	diskFull  bool

	// verdict is set when the task did not end by its own choice.
	verdict Status
	wall    time.Duration
	exit    guest.Exit
	// lost says why there is no exit, or why it cannot be believed.
	lost error
}

// newTask starts the clock. The caller then starts the process.
func (s *Sandbox) newTask(limits Limits, stdout, stderr *capture) *task {
	t := &task{sandbox: s, stdout: stdout, stderr: stderr, before: s.usage(), began: s.now(), ownsMemoryKill: func() bool { return false }, rest: func() {}}
	t.diskKills = s.disk.killCount()
	t.after, t.timeout, t.deadline = t.before, limits.Timeout, t.began.Add(limits.Timeout)
	return t
}

// supervise returns when the init has said that the task is over, or the sandbox is ending.
func (t *task) supervise(ctx context.Context) {
	over := t.await(ctx, t.deadline, true)
	t.wall = t.sandbox.now().Sub(t.began)
	t.rest = t.sandbox.keepAwake() // the init is needed for the rest
	for i := 0; !over && i < len(t.stops); i++ {
		t.stops[i]()
		over = t.await(context.Background(), t.sandbox.now().Add(t.sandbox.grace()), false)
	}
	if !over {
		t.sandbox.end(errNoAnswer)
		t.lost = errNoAnswer
	}
	if lagging, ok := t.sandbox.box.(engine.Lagging); ok && t.verdict == "" && t.exit.Status == exitOutOfMemory {
		lagging.CatchUp(t.before.OOMKills)
	}
}

// await reports whether the task is over. Until it has been judged, whatever else ends the wait is the verdict.
func (t *task) await(ctx context.Context, deadline time.Time, judge bool) (over bool) {
	timer := time.NewTimer(memoryPoll)
	defer timer.Stop()
	for {
		if judge && t.attended != nil && t.attended() {
			t.deadline = t.sandbox.now().Add(t.timeout)
			deadline = t.deadline
		}
		left := deadline.Sub(t.sandbox.now())
		if left <= 0 {
			if judge {
				t.verdict = StatusTimeout
			}
			return false
		}
		timer.Reset(min(max(left, time.Millisecond), memoryPoll))
		select {
		case t.exit = <-t.idle:
			return true
		case <-t.process.Done():
			select {
			case t.exit = <-t.idle: // it did its job, and then ended
			default:
				t.exit, t.lost = t.process.Wait()
			}
			return true
		case <-ctx.Done():
			t.verdict = StatusCanceled
			return false
		case <-timer.C:
			if t.measure(t.sandbox.glance()); judge && t.verdict != "" {
				return false
			}
		}
	}
}

func (t *task) measure(now engine.Usage) {
	seen := t.after.OOMKills
	if t.after = now; t.after.OOMKills == seen || t.verdict != "" {
		return
	}
	if t.ownsMemoryKill() {
		t.verdict = StatusOutOfMemory
	} else {
		t.lastMemoryKill = time.Now()
	}
}

// judge takes the last measurements, once nothing more will be asked of the sandbox for this task.
func (t *task) judge() {
	defer t.rest()
	if t.lost != nil {
		t.sandbox.end(t.lost)
	}
	t.measure(t.sandbox.usage())
	t.sandbox.disk.catchUp()
	t.diskFull = t.sandbox.disk.killCount() > t.diskKills
	killed := t.lost != nil || t.exit.Status == exitOutOfMemory
	switch {
	case t.verdict != "":
	case t.lost != nil && errors.Is(context.Cause(t.sandbox.life), context.Canceled):
		t.verdict = StatusCanceled
	case t.signaled.Load(), t.lost != nil && errors.Is(context.Cause(t.sandbox.life), errInterpreterDied):
		// Any kill for memory was another process's.
	case killed && time.Since(t.lastMemoryKill) < t.sandbox.grace():
		t.verdict = StatusOutOfMemory
	}
}

// watchdog ends a sandbox that takes too long over a step. The time of a pause does not count.
type watchdog struct {
	sandbox *Sandbox

	mu    sync.Mutex
	timer *time.Timer
	// due is on the sandbox's clock.
	due            time.Time
	stopped, fired bool
}

func (s *Sandbox) watchdog(allowed time.Duration) *watchdog {
	w := &watchdog{sandbox: s, due: s.now().Add(allowed)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(allowed, w.check)
	return w
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch left := w.due.Sub(w.sandbox.now()); {
	case w.stopped:
	case left > 0:
		w.timer.Reset(max(left, memoryPoll))
	default:
		w.fired = true
		w.sandbox.end(errNoAnswer)
	}
}

func (w *watchdog) extend(by time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = w.due.Add(by)
}

// hurry leaves the step no more than the grace, and what it earns from now on.
func (w *watchdog) hurry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	grace := w.sandbox.grace()
	if soon := w.sandbox.now().Add(grace); soon.Before(w.due) {
		w.due = soon
		w.timer.Reset(grace)
	}
}

// stop reports whether the step ended in time.
func (w *watchdog) stop() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.stopped = true
	return !w.fired
}

// Write counts bytes that a transfer has delivered.
func (w *watchdog) Write(p []byte) (int, error) {
	w.extend(time.Duration(len(p)) * timePerMiB / mib)
	return len(p), nil
}
