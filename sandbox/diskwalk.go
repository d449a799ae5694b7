package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/rootfs/volume"
)

// The pauses between walks, each as a least time and a multiple of the last walk's cost.
const (
	runningPause, runningCosts = time.Second, 20
	changedPause, changedCosts = 50 * time.Millisecond, 5

	// maxUnsettled is how many walks in a row may be disturbed before the sandbox is frozen for one.
	maxUnsettled = 3
	// freezeWait is how long a walk waits for a freeze to take hold.
	freezeWait = 20 * time.Millisecond
)

// scheduleWalk asks for the regular walk of a running sandbox, and cuts short one that an alarm has overtaken.
func (d *diskWatch) scheduleWalk() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.suspect() && !d.heldWalk {
		d.cancelWalk()
	}
	if time.Since(d.walked) > max(runningPause, runningCosts*d.cost) {
		wake(d.changed)
	}
}

func (d *diskWatch) walkWhenAsked() {
	var due <-chan time.Time
	for {
		select {
		case <-d.sandbox.life.Done():
			return
		case <-d.changed:
			d.mu.Lock()
			due = time.After(time.Until(d.walked.Add(max(changedPause, changedCosts*d.cost))))
			d.mu.Unlock()
		case <-due:
			d.walk(false)
		case <-d.alarmed:
			d.mu.Lock()
			calm := time.Until(d.calmUntil)
			d.mu.Unlock()
			time.Sleep(calm)
			d.catchUp()
		}
	}
}

// walk measures the disk, and kills the processes if they have taken it past a bound.
// Running code can move files out of a walk's way, or into it twice. So the sandbox
// is frozen for a walk that an alarm asked for, or that is to confirm another's finding.
func (d *diskWatch) walk(alarm bool) {
	d.walking.Lock()
	defer d.walking.Unlock()
	d.mu.Lock()
	answered := alarm && !d.suspect() // by the walk that this one waited for
	hold := alarm || d.unsettled >= maxUnsettled
	d.mu.Unlock()
	if answered {
		return
	}
	full, err := d.measure(hold)
	if !hold && (full != nil || errors.Is(err, volume.ErrChanged) || errors.Is(err, context.DeadlineExceeded)) {
		full, err = d.measure(true)
	}
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil:
		d.sandbox.end(err) // it may not run on unmeasured
	case full != nil:
		d.kill(full)
	}
}

// measure returns the bound that the disk has grown past, if any. Without hold, it keeps no such finding.
func (d *diskWatch) measure(hold bool) (*DiskFullError, error) {
	s := d.sandbox
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	if hold {
		s.hold(true)
		defer s.hold(false)
		for began := time.Now(); !d.box.Frozen() && time.Since(began) < freezeWait; {
			time.Sleep(freezeWait / 100)
		}
	}
	d.mu.Lock()
	d.sample()
	d.cancelWalk, d.heldWalk = cancel, hold
	fallen, began := d.fallen, time.Now()
	if !hold { // running code could keep it going
		ctx, cancel = context.WithTimeout(ctx, max(10*time.Second, runningCosts*d.cost))
		defer cancel()
	}
	d.mu.Unlock()

	used, settled, err := d.volume.Survey(ctx, d.box.Processes())
	if err != nil {
		return nil, err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.walked, d.cost = time.Now(), time.Since(began)
	var full *DiskFullError
	switch {
	case used.Bytes > max(d.limit.Bytes, d.used.Bytes):
		full = &DiskFullError{Limit: diskBytes, Used: used.Bytes, Max: d.limit.Bytes}
	case used.Files > max(d.limit.Files, d.used.Files):
		full = &DiskFullError{Limit: diskFiles, Used: used.Files, Max: d.limit.Files}
	}
	if full != nil && !hold {
		return full, nil
	}
	// Others' writes can cause alarm after alarm. The sandbox then gets as long to run as it was frozen.
	if hold && full == nil && used.Bytes-d.used.Bytes <= fallen.Bytes/2 {
		d.calmUntil = d.walked.Add(d.cost)
	}
	if d.unsettled++; settled || hold {
		d.unsettled, d.fallen = 0, volume.Usage{Bytes: d.fallen.Bytes - fallen.Bytes, Files: d.fallen.Files - fallen.Files}
	} else { // what it did find has been accounted for
		d.fallen.Bytes = max(d.fallen.Bytes-(used.Bytes-d.used.Bytes), 0)
		d.fallen.Files = max(d.fallen.Files-(used.Files-d.used.Files), 0)
	}
	d.used = used
	if full == nil {
		return nil, nil
	}
	if d.countKill(full); d.killsInARow > maxKills {
		return nil, full
	}
	return full, nil
}

// hold keeps the sandbox frozen, whoever is using it, or lets it go again.
func (s *Sandbox) hold(held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = held
	_ = s.setFrozen(s.users == 0 || s.paused) // the sandbox ends, and its next call says why
}
