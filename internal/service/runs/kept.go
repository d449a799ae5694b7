package runs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// kept is a sandbox that this process holds.
type kept struct {
	record   store.Sandbox // as it was created
	language string
	env      map[string]string

	// life ends with the reason, and done is closed once that is in the record.
	life context.Context
	end  context.CancelCauseFunc
	done chan struct{}

	turn sync.Mutex // held for the start and for each call
	box  *sandbox.Kept
	idle *time.Timer
}

// Keep starts a sandbox whose variables and files last from call to call. The
// request has no code; its Language is the default of the calls.
func (s *Service) Keep(ctx context.Context, caller Caller, req Request) (*store.Sandbox, error) {
	p, err := s.plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if p.needsApproval {
		return nil, fmt.Errorf("%w: profile %s needs approval, and a reviewer cannot see what earlier calls left in a kept sandbox; use a throwaway run", ErrForbidden, p.run.Profile)
	}
	if err := s.checkSafe(ctx, p); err != nil {
		return nil, err
	}
	k := s.newKept(p)
	if err := s.reserve(k); err != nil {
		k.end(err)
		return nil, err
	}
	err = s.startKept(ctx, k, p.request.Request)
	if err == nil && len(req.Files) > 0 {
		err = s.PutFiles(ctx, caller, k.record.ID, req.Files)
	}
	if err != nil {
		k.end(errors.New("it could not be started"))
		<-k.done
		return nil, err
	}
	return new(k.record), nil
}

func (s *Service) newKept(p *plan) *kept {
	k := &kept{language: p.request.Language, env: p.request.Env, done: make(chan struct{}), record: store.Sandbox{
		ID: store.NewID("sbx"), Status: store.SandboxOpen, Owner: s.store.Owner(), Caller: p.run.Caller,
		Profile: p.run.Profile, Policy: p.request.Policy, Requirements: p.request.Requirements,
		CreatedAt: store.Now(), ExpiresAt: store.Now().Add(s.keeping.MaxAge.Duration), IdleMS: s.keeping.Idle.Milliseconds(),
	}}
	k.life, k.end = context.WithCancelCause(context.Background())
	return k
}

// reserve counts a sandbox against its token, and against the three quarters of
// the memory budget that kept ones may take. The rest is for throwaway runs.
func (s *Service) reserve(k *kept) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	own, memory, room := 0, k.record.Policy.Limits.Memory, s.admission.Memory/4*3
	if s.keeping.PerToken == 0 {
		return fmt.Errorf("%w: kept sandboxes are turned off, by kept.per_token", ErrForbidden)
	} else if room > 0 && memory > room {
		return &sandbox.RequestError{Field: "limits.memory_bytes",
			Reason: fmt.Sprintf("%d is more than the %d that kept sandboxes may take; ask for less, or raise server.memory_budget", memory, room)}
	}
	for _, other := range s.kept {
		memory += other.record.Policy.Limits.Memory
		if other.record.Caller.ID == k.record.Caller.ID {
			own++
		}
	}
	switch {
	case own >= s.keeping.PerToken:
		return busy(true, fmt.Sprintf("this token has %d kept sandboxes, the most that kept.per_token allows, so delete one", own))
	case room > 0 && memory > room:
		return busy(false, "kept sandboxes have taken their share of server.memory_budget, so delete one or ask for less memory")
	}
	s.kept[k.record.ID] = k
	return nil
}

// startKept leaves a goroutine that undoes as much as it did, once the sandbox's life ends.
func (s *Service) startKept(ctx context.Context, k *kept, req sandbox.Request) error {
	k.turn.Lock()
	defer k.turn.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()

	release, err := s.admission.enter(ctx, k.record.Caller.ID, demand{0, req.Policy.Limits.Memory}, false)
	if err != nil {
		s.forget(k)
		return err
	}
	defer func() { go s.watch(k, release) }()
	leave, err := s.admission.enter(ctx, k.record.Caller.ID, demand{1, 0}, false)
	if err != nil {
		return err
	}
	defer leave()
	// The record comes first, since an install runs other people's code.
	if err := s.saveSandbox(ctx, &k.record, k.record.Caller); err != nil {
		return err
	}
	req.Files = nil // they go in by a call, which records them
	if k.box, err = s.runner.Keep(ctx, req); err == nil {
		k.idle = time.AfterFunc(s.keeping.Idle.Duration, k.expire)
	}
	return err
}

func (k *kept) expire() {
	k.end(fmt.Errorf("it had no call for %s", time.Duration(k.record.IdleMS)*time.Millisecond))
}

// watch sees a sandbox to its end, gives its memory back and records why it ended.
func (s *Service) watch(k *kept, release func()) {
	if k.box != nil {
		select {
		case <-k.life.Done():
		case <-k.box.Done():
		case <-time.After(time.Until(k.record.ExpiresAt)):
			k.end(fmt.Errorf("it reached its maximum age of %s", s.keeping.MaxAge))
		}
		if err := k.box.Close(); err != nil {
			s.log.Error("destroy a kept sandbox", "sandbox", k.record.ID, "error", err)
		}
		k.turn.Lock() // a call that is under way may know a better reason
		k.end(errDied)
		k.idle.Stop()
	}
	<-k.life.Done()
	release()
	// After a failure here, settleSandbox ends the row when it is next read.
	if err := s.endSandbox(context.Background(), k.record, context.Cause(k.life).Error()); err != nil {
		s.log.Error("record the end of a kept sandbox", "sandbox", k.record.ID, "error", err)
	}
	s.forget(k)
}

func (s *Service) forget(k *kept) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.kept, k.record.ID)
	close(k.done)
}

func (s *Service) held(id string) *kept {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept[id]
}

func (s *Service) saveSandbox(ctx context.Context, b *store.Sandbox, by Caller) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.SaveSandbox(ctx, b, by.String()) })
}

func (s *Service) endSandbox(ctx context.Context, b store.Sandbox, why string) error {
	b.Status, b.EndedAt, b.Reason = store.SandboxEnded, store.Now(), why
	return s.saveSandbox(ctx, &b, System())
}

// endSandboxes ends all that this process holds.
func (s *Service) endSandboxes() {
	var all sync.WaitGroup
	s.mu.Lock()
	for _, k := range s.kept {
		k.end(errors.New("Glovebox shut down")) //nolint:staticcheck // a name
		all.Go(func() { <-k.done })
	}
	s.mu.Unlock()
	all.Wait()
}

// Sandbox returns a kept sandbox, open or ended. One that the caller may not see does not exist.
func (s *Service) Sandbox(ctx context.Context, caller Caller, id string) (*store.Sandbox, error) {
	missing := fmt.Errorf("sandbox %.80q: %w", id, store.ErrNotFound)
	if !store.IsID("sbx", id) {
		return nil, missing
	}
	b, err := s.store.Sandbox(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && !caller.Sees(b.Caller.ID)) {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	return s.settleSandbox(ctx, b)
}

// Sandboxes returns the open kept sandboxes that the caller may see.
func (s *Service) Sandboxes(ctx context.Context, caller Caller) ([]*store.Sandbox, error) {
	all, err := s.store.OpenSandboxes(ctx)
	open := []*store.Sandbox{}
	for _, b := range all {
		if !caller.Sees(b.Caller.ID) {
			continue
		}
		if b, err = s.settleSandbox(ctx, b); err != nil {
			return nil, err
		} else if b.Status == store.SandboxOpen {
			open = append(open, b)
		}
	}
	return open, err
}

// settleSandbox ends the row of a sandbox that no process holds any longer.
func (s *Service) settleSandbox(ctx context.Context, b *store.Sandbox) (*store.Sandbox, error) {
	if b.Status == store.SandboxEnded || s.held(b.ID) != nil {
		return b, nil
	}
	why := "its end could not be recorded"
	if b.Owner != s.store.Owner() {
		if alive, err := s.store.Alive(ctx, b.Owner); err != nil || alive {
			return b, err
		}
		why = "the process that held it died"
	}
	if err := s.endSandbox(ctx, *b, why); err != nil {
		return nil, err
	}
	return s.store.Sandbox(ctx, b.ID) // its holder may have ended it since it was read
}

// DeleteSandbox ends a kept sandbox, and a call that is under way in it. One
// that has already ended stays as it is.
func (s *Service) DeleteSandbox(ctx context.Context, caller Caller, id string) error {
	k, err := s.find(ctx, caller, id, caller.Can(store.RoleAdmin))
	if errors.Is(err, sandbox.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	k.end(errors.New("it was deleted by " + caller.String()))
	<-k.done
	return nil
}

// find returns a sandbox that this process holds, if it is the caller's or anyone's will do.
func (s *Service) find(ctx context.Context, caller Caller, id string, anyones bool) (*kept, error) {
	if k := s.held(id); k != nil && (anyones || k.record.Caller.ID == caller.ID) {
		return k, nil
	}
	switch b, err := s.Sandbox(ctx, caller, id); {
	case err != nil:
		return nil, err
	case !anyones && b.Caller.ID != caller.ID:
		return nil, fmt.Errorf("%w: only the token that created a sandbox can use it", ErrForbidden)
	case b.Status == store.SandboxEnded:
		return nil, gone(id, b.Reason)
	default:
		return nil, fmt.Errorf("%w: sandbox %s is held by another Glovebox process; send its calls to the one that created it", ErrConflict, id)
	}
}

func gone(id, why string) error {
	return fmt.Errorf("%s: %w: %s; create another", id, sandbox.ErrGone, why)
}
