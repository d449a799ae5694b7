package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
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

// Prune deletes what has ended, oldest first: runs with their files, workflow runs, and their approvals. It goes on until nothing
// is older than cutoff and the record is at most maxSize bytes. A zero turns its rule off. It returns how many runs it deleted.
func (s *Store) Prune(ctx context.Context, cutoff time.Time, maxSize int64, actor string) (total int, err error) {
	for more := true; more; {
		var runs int
		err := s.Write(ctx, func(tx *Tx) error {
			return tx.leavingBytes(ctx, func() (err error) {
				runs, more, err = tx.pruneOldest(ctx, cutoff, maxSize, actor)
				return err
			})
		})
		if err != nil {
			return total, err
		}
		total += runs
	}
	// A run's files are stored before the run, so a crash between the two leaves them behind.
	strays, err := list(ctx, s.Reader, column[string], "runs.stray_holders", firstID("run", time.Now().Add(-24*time.Hour)))
	if err != nil {
		return total, err
	}
	return total, s.Write(ctx, func(tx *Tx) error {
		if err := tx.dropApprovalsOf(ctx, actor, "approvals.closed_changes", firstID(ChangesPrefix, cutoff)); err != nil {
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
		if err := tx.dropApprovalsOf(ctx, actor, "approvals.of_pruned_sandboxes"); err != nil {
			return err
		}
		_, err := tx.exec(ctx, "runs.prune_probes", micros{&cutoff})
		return err
	})
}

// dropApprovalsOf takes a query that lists owners.
func (t *Tx) dropApprovalsOf(ctx context.Context, actor, query string, args ...any) error {
	owners, err := list(ctx, t.Reader, column[string], query, args...)
	for _, id := range owners {
		err = cmp.Or(err, t.dropApprovals(ctx, id, actor))
	}
	return err
}

// prunable is a run, a workflow run or an approval, as its ID says.
type prunable struct {
	id, callerID string
	size         int64
}

func scanPrunable(row scanner) (p prunable, err error) {
	err = row.Scan(&p.id, &p.callerID, &p.size)
	return p, err
}

// pruneOldest is one batch of Prune. It says how many runs it deleted, and whether to go on.
func (t *Tx) pruneOldest(ctx context.Context, cutoff time.Time, maxSize int64, actor string) (runs int, more bool, _ error) {
	due, err := t.dueForPruning(ctx, cutoff, maxSize)
	if err != nil {
		return 0, false, err
	}
	var lastRun string
	for _, p := range due {
		switch {
		case IsID("apr", p.id):
			err = t.dropApproval(ctx, p.id, actor)
		case IsID("flow", p.id):
			err = cmp.Or(t.dropWork(ctx, "flow_runs.delete", p, actor), t.Audit(ctx, Event{Kind: flowDeleted, Actor: actor, Subject: p.id}))
		default:
			err = t.dropWork(ctx, "runs.delete", p, actor)
			runs, lastRun = runs+1, p.id
		}
		if err != nil {
			return 0, false, err
		}
	}
	if runs > 0 {
		err = t.Audit(ctx, Event{Kind: RunsPruned, Actor: actor, Subject: lastRun, Detail: Facts{"count": strconv.Itoa(runs)}})
	}
	return runs, len(due) > 0, err
}

// dueForPruning returns up to a batch of what is too old or, if nothing is, of what takes the record past its size.
func (t *Tx) dueForPruning(ctx context.Context, cutoff time.Time, maxSize int64) ([]prunable, error) {
	runs, err := list(ctx, t.Reader, scanPrunable, "runs.oldest_finished", pruneBatch)
	old, oldErr := list(ctx, t.Reader, scanPrunable, "flow_runs.oldest_ended", pruneBatch, micros{&cutoff})
	total, totalErr := t.Total(ctx)
	for _, run := range runs {
		if run.id < firstID("run", cutoff) {
			old = append(old, run)
		}
	}
	excess := total.Bytes - maxSize
	if err := cmp.Or(err, oldErr, totalErr); err != nil || len(old) > 0 || maxSize == 0 || excess <= 0 {
		return old, err
	}
	flows, err := list(ctx, t.Reader, scanPrunable, "flow_runs.oldest_ended", pruneBatch, int64(math.MaxInt64))
	approvals, approvalsErr := list(ctx, t.Reader, scanPrunable, "approvals.oldest_unsent", pruneBatch)
	all := slices.Concat(runs, flows, approvals)
	made := func(p prunable) string { return p.id[strings.IndexByte(p.id, '_')+1:] } // after its prefix, an ID sorts by time
	slices.SortFunc(all, func(a, b prunable) int { return cmp.Compare(made(a), made(b)) })
	n := 0
	for ; n < min(len(all), pruneBatch) && excess > 0; n++ {
		excess -= all[n].size
	}
	return all[:n], cmp.Or(err, approvalsErr)
}

// dropWork deletes a run or a workflow run with the named statement, and all that it holds.
func (t *Tx) dropWork(ctx context.Context, statement string, p prunable, actor string) error {
	_, err := t.exec(ctx, statement, p.id)
	return cmp.Or(err, t.dropBlobs(ctx, p.id), t.dropBlobs(ctx, OutputsOf(p.id)), t.dropApprovals(ctx, p.id, actor),
		t.charge(ctx, p.callerID, Account{Bytes: -p.size}))
}
