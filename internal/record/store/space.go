package store

import (
	"context"
	"fmt"
	"math"

	"github.com/glovebox/glovebox/internal/record/reserve"
)

// ErrFull is the ErrUnavailable of a disk that is full, or is down to the room that is kept for the record.
var ErrFull = fmt.Errorf("%w: its disk is full", ErrUnavailable)

// Room returns how many bytes new work may add to the store. Of PostgreSQL's disk nothing is known.
func (s *Store) Room() int64 {
	if s.postgres {
		return math.MaxInt64 / 2
	}
	return reserve.Room(s.home)
}

// KeepReserve sets room aside on SQLite's disk, if that has not been done. A server calls it every so often.
func (s *Store) KeepReserve() error {
	if s.postgres {
		return nil
	}
	return reserve.Restore(s.home)
}

// checkpoint copies SQLite's log into its file. A log that is far ahead needs more room for that than a full disk's reserve has.
func (s *Store) checkpoint(ctx context.Context) {
	if !s.postgres {
		_, _ = s.writes.ExecContext(ctx, statement("sqlite.checkpoint")) // the next write meets the same failure, and says why
	}
}

// Shrink gives SQLite's free pages back to the file system, a few at a time.
// PostgreSQL looks after its own.
func (s *Store) Shrink(ctx context.Context) error {
	s.sweepOwners(ctx)
	for last := int64(-1); !s.postgres; {
		free, err := column[int64](s.row(ctx, "sqlite.free_pages"))
		if err != nil || free == 0 || free == last {
			return err
		}
		// Each row of its answer frees a page, so it has to be read as a query.
		if _, err := list(ctx, Reader{db: s.writes}, func(scanner) (struct{}, error) { return struct{}{}, nil }, "sqlite.shrink"); err != nil {
			return err
		}
		s.checkpoint(ctx) // only this makes the file shorter
		last = free
	}
	return nil
}
