package sandbox

import (
	"context"
	"sync"
	"time"
)

const (
	// gather lets the code's output, and the requests that it sends at once, arrive before it is frozen.
	gather = 100 * time.Millisecond
	// A client's own clock goes on while it is frozen. After a thaw it gets a quarter of that time, up to settleMost, to find its patience at an end.
	settleMost = 300 * time.Millisecond
)

// waits says whether a sandbox is frozen for a person's decision. Its time limits stop
// exactly as long as it is, so waiting gains the code no time to run. Sandbox.mu guards it.
type waits struct {
	// open counts the requests that wait, and awake the reasons to run all the same.
	open, awake int
	// visitors counts the caller's calls that began during the wait. They need the sandbox, until a further request waits.
	visitors, round int
	// calmUntil puts the freeze off.
	calmUntil time.Time
	// frozen is set from since until thawed.
	frozen        bool
	since, thawed time.Time
}

// holder gives a sandbox's proxy the request's Gate, and the sandbox's freezer.
type holder struct {
	Gate
	sandbox *Sandbox
}

func (h holder) Freeze() (thaw func()) {
	s := h.sandbox
	s.changeWaits(func(w *waits) {
		if w.open++; !w.frozen && time.Since(w.calmUntil) > 0 {
			w.calmUntil = time.Now().Add(gather)
		}
		w.visitors, w.round = 0, w.round+1
	})
	return func() {
		s.changeWaits(func(w *waits) { w.open, w.calmUntil = w.open-1, time.Now().Add(gather) })
	}
}

func (h holder) Wake(ctx context.Context) (rest func()) {
	s := h.sandbox
	rest = s.keepAwake()
	// A sandbox that is idle or paused stays frozen, and its client gets nothing until it runs again.
	for stopped := false; ctx.Err() == nil && s.life.Err() == nil; time.Sleep(10 * time.Millisecond) {
		s.mu.Lock()
		w := &s.waits
		if s.frozen && !s.held {
			stopped, w.thawed = true, time.Now()
		}
		settle := min(w.thawed.Sub(w.since)/4, settleMost)
		if stopped {
			settle = settleMost
		}
		settled := !s.frozen && time.Since(w.thawed) >= settle
		if s.mu.Unlock(); settled {
			break
		}
	}
	return rest
}

// keepAwake has the sandbox run, and its clock with it, whatever waits for a person.
func (s *Sandbox) keepAwake() (rest func()) {
	s.changeWaits(func(w *waits) { w.awake++ })
	return sync.OnceFunc(func() {
		s.changeWaits(func(w *waits) { w.awake, w.calmUntil = w.awake-1, time.Now().Add(gather) })
	})
}

// visit is for a call that begins. The caller holds the lock, then and when it calls leave.
func (s *Sandbox) visit() (leave func()) {
	round := s.waits.round
	if s.waits.open == 0 {
		return func() {}
	}
	s.waits.visitors++
	s.settleWaits()
	return func() {
		if s.waits.round == round {
			s.waits.visitors--
			s.settleWaits()
		}
	}
}

func (s *Sandbox) changeWaits(change func(*waits)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.waits)
	s.settleWaits()
}

// settleWaits freezes or thaws the sandbox, as its waits call for. The caller holds the lock.
func (s *Sandbox) settleWaits() {
	w := &s.waits
	due := w.open > 0 && w.awake == 0 && w.visitors == 0
	if calm := time.Until(w.calmUntil); due && calm > 0 {
		due = false
		time.AfterFunc(calm, func() { s.changeWaits(func(*waits) {}) })
	}
	if due == w.frozen {
		return
	}
	// The clock starts before the thaw, and stops after the freeze.
	if w.frozen = due; due {
		w.since = time.Now()
	} else {
		w.thawed = time.Now()
		s.setClock()
	}
	_ = s.setFrozen(s.users == 0 || s.paused) // the sandbox ends, and its next call says why
	s.setClock()
}
