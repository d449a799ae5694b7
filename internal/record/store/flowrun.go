package store

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// FlowRun is the head of a workflow's run. What happened in it is in its checkpoints.
type FlowRun struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Flow   string `json:"flow"`
	// Version is 0 for a file that was run without being saved.
	Version  int    `json:"version"`
	CallerID string `json:"-"`
	Caller   string `json:"caller"`
	// Parent is the run whose execute node started this one.
	Parent    string    `json:"parent,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	WakeAt    time.Time `json:"wake_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Checkpoints counts them, so it grows whenever there is more to show.
	Checkpoints int `json:"checkpoints"`

	// Source and Start are the digests of the file and of what the run was given.
	Source string `json:"-"`
	Start  string `json:"-"`
	// Repeat is the digest of an idempotency key. It is written and never read back.
	Repeat string `json:"-"`
	// Owner drives the run. Woken tells it that something it waits for has changed.
	Owner string `json:"-"`
	Woken bool   `json:"-"`
	// Answered says that the outputs are final, though the run goes on.
	Answered bool `json:"-"`
}

// AddFlowRun stores a new run with its file and what it was given.
func (t *Tx) AddFlowRun(ctx context.Context, r *FlowRun, source, start []byte) (err error) {
	if r.Source, err = t.PutBlob(ctx, r.ID, source); err != nil {
		return err
	}
	if r.Start, err = t.PutBlob(ctx, r.ID, start); err != nil {
		return err
	}
	_, err = t.exec(ctx, "flow_runs.add", r.ID, r.Flow, r.Version, r.CallerID, asJSON{r.Caller}, r.Parent,
		r.Source, r.Start, micros{&r.CreatedAt}, r.Status, r.Owner, r.Repeat)
	return err
}

// UpdateFlowRun writes the fields that change during a run.
func (t *Tx) UpdateFlowRun(ctx context.Context, r FlowRun) error {
	_, err := t.exec(ctx, "flow_runs.update", r.ID, r.Status, r.Owner, r.Woken, r.Answered, micros{&r.WakeAt}, micros{&r.EndedAt}, r.Checkpoints)
	return err
}

// AddFlowCheckpoint stores a run's nth checkpoint, counting from 0.
func (t *Tx) AddFlowCheckpoint(ctx context.Context, id string, n int, events []byte) error {
	_, err := t.exec(ctx, "flow_runs.add_checkpoint", id, n, events)
	return err
}

// FlowCheckpoints returns, in order, the checkpoints that a head counts.
func (r Reader) FlowCheckpoints(ctx context.Context, run FlowRun) ([][]byte, error) {
	return list(ctx, r, column[[]byte], "flow_runs.checkpoints", run.ID, run.Checkpoints)
}

// FlowRun returns the head of a run.
func (r Reader) FlowRun(ctx context.Context, id string) (FlowRun, error) {
	return scanFlowRun(r.row(ctx, "flow_runs.get", id))
}

// RepeatedFlowRun returns the run that was started with this Repeat.
func (r Reader) RepeatedFlowRun(ctx context.Context, repeat string) (FlowRun, error) {
	return scanFlowRun(r.row(ctx, "flow_runs.repeated", repeat))
}

// FlowRunFilter narrows a list of runs. Empty fields match all.
type FlowRunFilter struct {
	Flow, Status, CallerID string
	// Before is the ID after which the page begins.
	Before string
	Limit  int
}

// FlowRuns returns a page of runs, newest first.
func (r Reader) FlowRuns(ctx context.Context, f FlowRunFilter) ([]FlowRun, error) {
	return list(ctx, r, scanFlowRun, "flow_runs.page", cmp.Or(f.Before, "~"), f.Flow, f.Status, f.CallerID, f.Limit)
}

// OpenFlowRuns returns the runs that have not ended. Empty arguments match all.
func (r Reader) OpenFlowRuns(ctx context.Context, flow, parent, status string) ([]FlowRun, error) {
	return list(ctx, r, scanFlowRun, "flow_runs.open", flow, parent, status)
}

// PruneFlowRuns deletes the runs that ended before a time, a few to a transaction.
func (s *Store) PruneFlowRuns(ctx context.Context, before time.Time) error {
	for {
		ids, err := list(ctx, s.Reader, column[string], "flow_runs.ended_before", micros{&before})
		if err != nil || len(ids) == 0 {
			return err
		}
		err = s.Write(ctx, func(tx *Tx) error {
			for _, id := range ids {
				if _, err := tx.exec(ctx, "flow_runs.delete", id); err != nil {
					return err
				}
				if err := errors.Join(tx.DropBlobs(ctx, id), tx.dropApprovals(ctx, id)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func scanFlowRun(row scanner) (r FlowRun, err error) {
	err = row.Scan(&r.ID, &r.Flow, &r.Version, &r.CallerID, asJSON{&r.Caller}, &r.Parent, &r.Source, &r.Start, micros{&r.CreatedAt},
		&r.Status, &r.Owner, &r.Woken, &r.Answered, micros{&r.WakeAt}, micros{&r.EndedAt}, &r.Checkpoints)
	return r, err
}
