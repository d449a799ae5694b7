package runs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// activeRuns are the runs that this process is executing.
type activeRuns struct {
	store   *store.Store
	mu      sync.Mutex
	cancels map[string]context.CancelCauseFunc
	// background counts those that no caller is waiting for.
	background atomic.Int64
}

// add makes a run active until done is called. Meanwhile it polls the store,
// since a request to cancel the run may reach another process.
func (a *activeRuns) add(ctx context.Context, id string, cancel context.CancelCauseFunc) (done func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancels[id] != nil { // a second taker of a queued run, which Service.begin will turn away
		return func() {}
	}
	a.cancels[id] = cancel
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(5 * pollInterval):
			}
			if state, _ := a.store.RunState(ctx, id); state.CancelAsked { // after an error it asks again
				cancel(nil)
			}
		}
	}()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.cancels, id)
	}
}

// canceler returns nil for a run that is not active.
func (a *activeRuns) canceler(id string) context.CancelCauseFunc {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cancels[id]
}

// wait returns when no run is active. It interrupts them once ctx has ended, or as
// soon as only background commands are left, since those may never end by themselves.
func (a *activeRuns) wait(ctx context.Context, stopPaused func()) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		a.mu.Lock()
		left := len(a.cancels)
		interrupt := ctx.Err() != nil || int64(left) <= a.background.Load()
		if interrupt {
			for _, cancel := range a.cancels {
				cancel(ErrShutdown)
			}
		}
		a.mu.Unlock()
		if left == 0 {
			return
		} else if interrupt {
			stopPaused()
		}
	}
}
