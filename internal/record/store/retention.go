package store

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
)

// The kinds of entry that tie the runs to the chain.
const (
	// RunFinished holds the digest of a run's final record.
	RunFinished = "run.finished"
	// RunsPruned says that finished runs up to its subject have been deleted.
	RunsPruned = "runs.pruned"
)

// pruneBatch bounds how long one step of pruning keeps other writers waiting.
const pruneBatch = 100

// PruneRuns deletes finished runs and their files, oldest first, until none was
// created before cutoff and the rest add up to at most maxSize bytes. A zero
// turns its rule off. It returns how many it deleted.
func (s *Store) PruneRuns(ctx context.Context, cutoff time.Time, maxSize int64, actor string) (total int, err error) {
	var excess int64
	if maxSize > 0 {
		if err := s.row(ctx, "runs.size").Scan(&excess); err != nil {
			return 0, err
		}
		excess -= maxSize
	}
	for n := pruneBatch; n == pruneBatch; total += n {
		err := s.Write(ctx, func(tx *Tx) (err error) {
			n, err = tx.pruneOldest(ctx, firstID("run", cutoff), &excess, actor)
			return err
		})
		if err != nil {
			return total, err
		}
	}
	// A run's files are stored before the run, so a crash between the two leaves them behind.
	strays, err := list(ctx, s.Reader, column[string], "runs.stray_holders", firstID("run", time.Now().Add(-24*time.Hour)))
	if err != nil {
		return total, err
	}
	return total, s.Write(ctx, func(tx *Tx) error {
		if err := tx.dropApprovalsOf(ctx, "approvals.closed_changes", firstID(ChangesPrefix, cutoff)); err != nil {
			return err
		}
		for _, holder := range strays {
			if err := tx.DropBlobs(ctx, holder); err != nil {
				return err
			}
		}
		if err := tx.dropStrayArchives(ctx, time.Now().Add(-24*time.Hour)); err != nil {
			return err
		}
		if _, err := tx.exec(ctx, "sandboxes.prune", micros{&cutoff}); err != nil {
			return err
		}
		if err := tx.dropApprovalsOf(ctx, "approvals.of_pruned_sandboxes"); err != nil {
			return err
		}
		_, err := tx.exec(ctx, "runs.prune_probes", micros{&cutoff})
		return err
	})
}

// dropApprovalsOf takes a query that lists owners.
func (t *Tx) dropApprovalsOf(ctx context.Context, query string, args ...any) error {
	owners, err := list(ctx, t.Reader, column[string], query, args...)
	for _, id := range owners {
		err = cmp.Or(err, t.dropApprovals(ctx, id))
	}
	return err
}

func (t *Tx) pruneOldest(ctx context.Context, keepFrom string, excess *int64, actor string) (int, error) {
	type sized struct {
		id   string
		size int64
	}
	oldest, err := list(ctx, t.Reader, func(row scanner) (r sized, err error) {
		err = row.Scan(&r.id, &r.size)
		return r, err
	}, "runs.oldest_finished", pruneBatch)
	if err != nil {
		return 0, err
	}
	n := 0
	for ; n < len(oldest) && (oldest[n].id < keepFrom || *excess > 0); n++ {
		if _, err := t.exec(ctx, "runs.delete", oldest[n].id); err != nil {
			return 0, err
		}
		if err := cmp.Or(t.DropBlobs(ctx, oldest[n].id), t.DropBlobs(ctx, OutputsOf(oldest[n].id))); err != nil {
			return 0, err
		}
		if err := t.dropApprovals(ctx, oldest[n].id); err != nil {
			return 0, err
		}
		*excess -= oldest[n].size
	}
	if n == 0 {
		return 0, nil
	}
	return n, t.Audit(ctx, Event{Kind: RunsPruned, Actor: actor, Subject: oldest[n-1].id,
		Detail: map[string]string{"count": strconv.Itoa(n)}})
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
		last = free
	}
	return nil
}

// SealedRun is a stored run beside the entry that should vouch for it.
type SealedRun struct {
	ID            string
	Record, Entry []byte
	// The columns that lists go by.
	status, callerID, entrance, profile, parent string
	summary                                     RunSummary
}

// ListedAs says whether lists find and show the run as its record has it.
func (s SealedRun) ListedAs(r *Run) bool {
	return s.status == string(r.Status) && s.callerID == r.Caller.ID && s.entrance == r.Caller.Entrance &&
		s.profile == r.Profile && s.parent == r.Parent && reflect.DeepEqual(s.summary, r.Summary())
}

// SealedRuns returns up to limit runs whose IDs follow after, in order.
func (r Reader) SealedRuns(ctx context.Context, after string, limit int) ([]SealedRun, error) {
	return list(ctx, r, func(row scanner) (s SealedRun, err error) {
		var summary []byte
		err = row.Scan(&s.ID, &s.status, &s.callerID, &s.entrance, &s.profile, &s.parent, &summary, &s.Record, &s.Entry)
		_ = json.Unmarshal(summary, &s.summary) // one that is broken will not match
		return s, err
	}, "runs.sealed", after, limit)
}

// RunAuditSeq returns the number of the entry that a stored run points at.
func (r Reader) RunAuditSeq(ctx context.Context, id string) (int64, error) {
	return column[int64](r.row(ctx, "runs.audit_seq", id))
}
