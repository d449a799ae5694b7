package sandboxes

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

var errRevoked = errors.New("its token expired or was revoked")

// revoked says whether the token of a sandbox's creator has ceased to work.
func (s *Service) revoked(ctx context.Context, creator store.Caller) (bool, error) {
	if !creator.IsToken() {
		return false, nil
	}
	_, err := s.store.Token(ctx, creator.ID)
	if errors.Is(err, store.ErrNotFound) {
		return true, nil
	}
	return false, err
}

// EndRevoked ends this process's sandboxes whose token has ceased to work. A persistent one
// only stops. One that an admin has since started for its files runs no code, and is left alone.
func (s *Service) EndRevoked(ctx context.Context) error {
	byCreator := map[string][]*instance{}
	s.mu.Lock()
	for _, k := range s.open {
		if k.shared.Refusal() == nil {
			byCreator[k.record.Caller.ID] = append(byCreator[k.record.Caller.ID], k)
		}
	}
	s.mu.Unlock()
	for _, all := range byCreator {
		revoked, err := s.revoked(ctx, all[0].record.Caller)
		if err != nil {
			return err
		}
		for _, k := range all {
			if revoked {
				k.end(errRevoked)
			}
		}
	}
	return nil
}

var errNotCreator = fmt.Errorf("%w: only the token that created a sandbox can use it", runs.ErrForbidden)

// inherits says why a caller may not use a sandbox that another token created. An
// admin may have the files of a persistent one, once that token has ceased to work.
func (s *Service) inherits(ctx context.Context, caller store.Caller, b *store.Sandbox) error {
	if caller.Can(store.RoleAdmin) && b.Persistent {
		if revoked, err := s.revoked(ctx, b.Caller); err != nil || revoked {
			if k := s.local(b.ID); revoked && k != nil && k.shared.Refusal() == nil {
				k.stop(errRevoked) // EndRevoked has yet to come round
			}
			return err
		}
	}
	return errNotCreator
}
