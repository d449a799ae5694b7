package store

import "context"

type writerKey struct{}

// WritingFor returns a context whose writes are on behalf of a caller. Each caller has at most one
// write waiting for the store, so that another's waits for one of them, and not for all.
func WritingFor(ctx context.Context, callerID string) context.Context {
	return context.WithValue(ctx, writerKey{}, callerID)
}

// takeTurn waits until no other write of the context's caller is under way.
func (s *Store) takeTurn(ctx context.Context) (done func(), err error) {
	callerID, known := ctx.Value(writerKey{}).(string)
	if !known {
		return func() {}, nil
	}
	found, _ := s.turns.LoadOrStore(callerID, make(chan struct{}, 1))
	turn := found.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
