package runs

import (
	"context"

	"github.com/glovebox/glovebox/internal/store"
	"github.com/glovebox/glovebox/sandbox"
)

// hold takes a run whose profile needs approval.
func (s *Service) hold(context.Context, *plan) (*store.Run, error) {
	return nil, &sandbox.RefusedError{Cause: "this profile needs approval, and there is nobody to ask", Fix: "use another profile"}
}
