package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// instance is a kept sandbox that lives in this process.
type instance struct {
	record store.Sandbox // as it was created
	// shared is the ceiling and the defaults of its calls.
	shared runs.KeptSandbox

	// life ends with the reason, and done is closed once that is in the record.
	life context.Context
	end  context.CancelCauseFunc
	done chan struct{}

	turn sync.Mutex // held for the start and for each call
	box  *sandbox.Kept
	// started is closed once box is set, or never will be.
	started chan struct{}

	mu     sync.Mutex
	leases int
	idle   *time.Timer
}

// start leaves a goroutine that undoes as much as it did, once the sandbox's life ends.
func (s *Service) start(ctx context.Context, k *instance, req sandbox.Request) error {
	k.turn.Lock()
	defer k.turn.Unlock()
	defer close(k.started)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()

	release, err := s.admission.Enter(ctx, k.record.Caller.ID, admission.Demand{Memory: req.Policy.Limits.Memory}, false)
	if err != nil {
		s.forget(k)
		return err
	}
	defer func() { go s.watch(k, release) }()
	leave, err := s.admission.Enter(ctx, k.record.Caller.ID, admission.Demand{Sandboxes: 1}, false)
	if err != nil {
		return err
	}
	defer leave()
	// The record comes first, since an install runs other people's code.
	if err := s.save(ctx, &k.record, k.record.Caller); err != nil {
		return err
	}
	req.Files = nil // they go in by a call, which records them
	if k.box, err = s.runner.Keep(ctx, req); err == nil {
		k.idle = time.AfterFunc(s.bounds.Idle.Duration, k.expire)
	}
	return err
}

func (k *instance) expire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.leases > 0 {
		return // the last of them sets the timer again
	}
	k.end(fmt.Errorf("it had no call for %s", time.Duration(k.record.IdleMS)*time.Millisecond))
}

// watch sees a sandbox to its end, gives its memory back and records why it ended.
func (s *Service) watch(k *instance, release func()) {
	record := k.record
	if k.box != nil {
		select {
		case <-k.life.Done():
		case <-k.box.Done():
		case <-time.After(time.Until(k.record.ExpiresAt)):
			k.end(fmt.Errorf("it reached its maximum age of %s", s.bounds.MaxAge))
		}
		if err := k.box.Close(); err != nil {
			s.log.Error("destroy a kept sandbox", "sandbox", k.record.ID, "error", err)
		}
		k.turn.Lock() // a call that is under way may know a better reason
		k.end(errDied)
		k.idle.Stop()
		record.Network = k.box.Network()
	}
	<-k.life.Done()
	release()
	// After a failure here, reconcile ends the row when it is next read.
	if err := s.recordEnd(context.Background(), record, context.Cause(k.life).Error()); err != nil {
		s.log.Error("record the end of a kept sandbox", "sandbox", k.record.ID, "error", err)
	}
	s.forget(k)
}

var errDied = errors.New("its interpreter died")

func (k *instance) ended() error {
	if why := context.Cause(k.life); why != nil {
		return gone(k.record.ID, why.Error())
	}
	return nil
}
