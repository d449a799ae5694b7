package store

import "context"

type readingKey struct{}

// Reading returns a context in which a read of something large first calls reserve, with about how much memory it will take.
func Reading(ctx context.Context, reserve func(ctx context.Context, memory int64) error) context.Context {
	return context.WithValue(ctx, readingKey{}, reserve)
}

// Reserve calls the function of Reading, if the context has one.
func Reserve(ctx context.Context, memory int64) error {
	if reserve, has := ctx.Value(readingKey{}).(func(context.Context, int64) error); has {
		return reserve(ctx, memory)
	}
	return nil
}

// readCopies is about how many times its size a row takes on its way from the database to a client.
const readCopies = 5

// reserveFor is Reserve for a row whose size the named query gives. It is not for a transaction, which must not wait.
func (s *Store) reserveFor(ctx context.Context, query, id string) error {
	if ctx.Value(readingKey{}) == nil {
		return nil
	}
	size, err := column[int64](s.row(ctx, query, id))
	if err != nil {
		return err
	}
	return Reserve(ctx, readCopies*size)
}

// Run is Reader.Run, once there is room for it.
func (s *Store) Run(ctx context.Context, id string) (*Run, error) {
	if err := s.reserveFor(ctx, "runs.record_size", id); err != nil {
		return nil, err
	}
	return s.Reader.Run(ctx, id)
}

// Approval is Reader.Approval, once there is room for it.
func (s *Store) Approval(ctx context.Context, id string) (*Approval, error) {
	if err := s.reserveFor(ctx, "approvals.size", id); err != nil {
		return nil, err
	}
	return s.Reader.Approval(ctx, id)
}
