package runs

import (
	"context"

	"github.com/glovebox/glovebox/internal/record/store"
)

// HeldElsewhere names the other process that holds an open sandbox which the
// caller may see. In any other case this process can answer, if only with an error.
func (s *Service) HeldElsewhere(ctx context.Context, caller Caller, id string) (owner string) {
	if s.held(id) != nil {
		return ""
	}
	if b, err := s.Sandbox(ctx, caller, id); err == nil && b.Status == store.SandboxOpen && b.Owner != s.store.Owner() {
		return b.Owner
	}
	return ""
}
