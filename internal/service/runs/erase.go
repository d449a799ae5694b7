package runs

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Erase deletes an ended run's contents. Only an admin may, or code's own token could hide what it ran.
func (s *Service) Erase(ctx context.Context, caller Caller, id string) error {
	run, err := s.Get(ctx, caller, id)
	switch {
	case err != nil:
		return err
	case !caller.Can(store.RoleAdmin):
		return fmt.Errorf("%w: only an admin can erase a run", ErrForbidden)
	case run.Open():
		return fmt.Errorf("%w: %s is %s; cancel it first", ErrConflict, id, run.Status)
	}
	if err = s.store.EraseRun(ctx, id, caller); errors.Is(err, store.ErrChangesWait) {
		return fmt.Errorf("%w: %s: %w", ErrConflict, id, err)
	}
	return err
}
