package sandboxes

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Get returns a kept sandbox, open or ended. One that the caller may not see does not exist.
func (s *Service) Get(ctx context.Context, caller store.Caller, id string) (*store.Sandbox, error) {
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
	return s.reconcile(ctx, b)
}

// List returns the open kept sandboxes that the caller may see.
func (s *Service) List(ctx context.Context, caller store.Caller) ([]*store.Sandbox, error) {
	all, err := s.store.OpenSandboxes(ctx)
	open := []*store.Sandbox{}
	for _, b := range all {
		if !caller.Sees(b.Caller.ID) {
			continue
		}
		if b, err = s.reconcile(ctx, b); err != nil {
			return nil, err
		} else if b.Status == store.SandboxOpen {
			open = append(open, b)
		}
	}
	return open, err
}

// reconcile ends the row of a sandbox that no process owns any longer.
func (s *Service) reconcile(ctx context.Context, b *store.Sandbox) (*store.Sandbox, error) {
	if b.Status == store.SandboxEnded || s.local(b.ID) != nil {
		return b, nil
	}
	why := "its end could not be recorded"
	if b.Owner != s.store.Owner() {
		if alive, err := s.store.Alive(ctx, b.Owner); err != nil || alive {
			return b, err
		}
		why = "the process that held it died"
	}
	if err := s.recordEnd(ctx, *b, why); err != nil {
		return nil, err
	}
	return s.store.Sandbox(ctx, b.ID) // its owner may have ended it since it was read
}

// find returns a sandbox that lives in this process, if it is the caller's or anyone's will do.
func (s *Service) find(ctx context.Context, caller store.Caller, id string, anyones bool) (*instance, error) {
	if k := s.local(id); k != nil && (anyones || k.record.Caller.ID == caller.ID) {
		return k, nil
	}
	switch b, err := s.Get(ctx, caller, id); {
	case err != nil:
		return nil, err
	case !anyones && b.Caller.ID != caller.ID:
		return nil, fmt.Errorf("%w: only the token that created a sandbox can use it", runs.ErrForbidden)
	case b.Status == store.SandboxEnded:
		return nil, gone(id, b.Reason)
	default:
		return nil, fmt.Errorf("%w: sandbox %s is held by another Glovebox process; send its calls to the one that created it", runs.ErrConflict, id)
	}
}

func gone(id, why string) error {
	return fmt.Errorf("%s: %w: %s; create another", id, sandbox.ErrGone, why)
}

// OtherOwner names the other process that owns an open sandbox which the
// caller may see. In any other case this process can answer, if only with an error.
func (s *Service) OtherOwner(ctx context.Context, caller store.Caller, id string) (owner string) {
	if s.local(id) != nil {
		return ""
	}
	if b, err := s.Get(ctx, caller, id); err == nil && b.Status == store.SandboxOpen && b.Owner != s.store.Owner() {
		return b.Owner
	}
	return ""
}
