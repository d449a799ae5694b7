package store

import (
	"context"
	"errors"
)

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

// smallRow is the size up to which a row is read without a reservation, and so with one query.
const smallRow = 128 << 10

// readReserving reads a row with the query "get" of its table, after Reserve if the row is large.
// It is not for a transaction, which must not wait.
func readReserving[T any](ctx context.Context, s *Store, scan func(scanner) (*T, error), table, id string) (*T, error) {
	if ctx.Value(readingKey{}) != nil {
		if small, err := scan(s.row(ctx, table+".get_small", id, smallRow)); !errors.Is(err, ErrNotFound) {
			return small, err
		}
		size, err := column[int64](s.row(ctx, table+".size", id))
		if err != nil {
			return nil, err
		}
		if err := Reserve(ctx, readCopies*size); err != nil {
			return nil, err
		}
	}
	return scan(s.row(ctx, table+".get", id))
}

// Run is Reader.Run, once there is room for it.
func (s *Store) Run(ctx context.Context, id string) (*Run, error) {
	return readReserving(ctx, s, scanJSON[*Run], "runs", id)
}

// Approval is Reader.Approval, once there is room for it.
func (s *Store) Approval(ctx context.Context, id string) (*Approval, error) {
	return readReserving(ctx, s, scanApproval, "approvals", id)
}
