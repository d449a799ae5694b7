package store

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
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
	// Weight is about how much memory it takes to read the run back.
	Weight int64 `json:"-"`

	// size is what the run counts for in its caller's account. log is a running digest
	// of its checkpoints, and empty in a run from a release that kept none.
	size int64
	log  string
}

// facts are what the audit chain says of a run from its start.
func (r FlowRun) facts() Facts {
	return Facts{"flow": r.Flow, "version": strconv.Itoa(r.Version), "source": r.Source, "start": r.Start, "parent": r.Parent,
		"created_at": strconv.FormatInt(r.CreatedAt.UnixMicro(), 10)}
}

func extendLog(log string, events []byte) string { return Digest([]byte(log + Digest(events))) }

// AddFlowRun stores a new run with its file and what it was given. Its entry in the audit chain also has any further facts.
func (t *Tx) AddFlowRun(ctx context.Context, r *FlowRun, source, start []byte, further Facts) (err error) {
	if r.Source, err = t.PutBlob(ctx, r.ID, source); err != nil {
		return err
	}
	if r.Start, err = t.PutBlob(ctx, r.ID, start); err != nil {
		return err
	}
	r.size, r.Weight, r.log = int64(len(start)), jsonshape.Weight(start), r.Start
	_, err = t.exec(ctx, "flow_runs.add", r.ID, r.Flow, r.Version, r.CallerID, asJSON{r.Caller}, r.Parent,
		r.Source, r.Start, micros{&r.CreatedAt}, r.Status, r.Owner, r.Repeat, r.size, r.Weight, r.log)
	if err != nil {
		return err
	}
	facts := r.facts()
	maps.Copy(facts, further)
	return cmp.Or(t.charge(ctx, r.CallerID, Account{1, r.size}), t.Audit(ctx, Event{Kind: flowStarted, Actor: r.Caller, Subject: r.ID, Detail: facts}))
}

// UpdateFlowRun writes the fields that change during a run.
func (t *Tx) UpdateFlowRun(ctx context.Context, r FlowRun) error {
	_, err := t.exec(ctx, "flow_runs.update", r.ID, r.Status, r.Owner, r.Woken, r.Answered, micros{&r.WakeAt}, micros{&r.EndedAt}, r.Checkpoints,
		r.size, r.Weight, r.log)
	return err
}

// EndFlowRun closes an open run for good. Its entry in the audit chain vouches for its checkpoints, and has any further facts.
func (t *Tx) EndFlowRun(ctx context.Context, r *FlowRun, status string, actor Caller, further Facts) error {
	r.Status, r.Owner, r.WakeAt, r.EndedAt = status, "", time.Time{}, Now()
	facts := Facts{"status": status, "checkpoints": strconv.Itoa(r.Checkpoints), "log": r.log, "ended_at": strconv.FormatInt(r.EndedAt.UnixMicro(), 10)}
	maps.Copy(facts, further)
	return cmp.Or(t.UpdateFlowRun(ctx, *r), t.charge(ctx, r.CallerID, Account{Waiting: -1}),
		t.Audit(ctx, Event{Kind: flowFinished, Actor: actor.String(), Subject: r.ID, Detail: facts}))
}

// AddFlowCheckpoint stores a run's next checkpoint, and counts it in the head, which the caller must then save.
func (t *Tx) AddFlowCheckpoint(ctx context.Context, r *FlowRun, events []byte) error {
	if _, err := t.exec(ctx, "flow_runs.add_checkpoint", r.ID, r.Checkpoints, events); err != nil {
		return err
	}
	if r.log != "" {
		r.log = extendLog(r.log, events)
	}
	r.Checkpoints, r.size, r.Weight = r.Checkpoints+1, r.size+int64(len(events)), r.Weight+jsonshape.Weight(events)
	return t.charge(ctx, r.CallerID, Account{Bytes: int64(len(events))})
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
	return page(ctx, r, scanFlowRun, "flow_runs.page", []any{cmp.Or(f.Before, "~"), f.Limit},
		[][2]string{{"flow", f.Flow}, {"status", f.Status}, {"caller_id", f.CallerID}})
}

// OpenFlowRuns returns the runs that have not ended. Empty arguments match all.
func (r Reader) OpenFlowRuns(ctx context.Context, flow, callerID string) ([]FlowRun, error) {
	return list(ctx, r, scanFlowRun, "flow_runs.open", flow, callerID)
}

// OpenChildren returns the runs that a run has started, and that have not ended.
func (r Reader) OpenChildren(ctx context.Context, id string) ([]FlowRun, error) {
	return list(ctx, r, scanFlowRun, "flow_runs.open_children", id)
}

// OwnedFlowRuns returns the runs that some process, alive or not, has taken up.
func (r Reader) OwnedFlowRuns(ctx context.Context) ([]FlowRun, error) {
	return list(ctx, r, scanFlowRun, "flow_runs.owned")
}

// QueuedFlowRuns is QueuedRuns for the workflow runs that could go on, and that no process has.
func (r Reader) QueuedFlowRuns(ctx context.Context, callerID, after string, limit int) ([]string, error) {
	return list(ctx, r, column[string], "flow_runs.queued", callerID, after, limit)
}

func scanFlowRun(row scanner) (r FlowRun, err error) {
	err = row.Scan(&r.ID, &r.Flow, &r.Version, &r.CallerID, asJSON{&r.Caller}, &r.Parent, &r.Source, &r.Start, micros{&r.CreatedAt},
		&r.Status, &r.Owner, &r.Woken, &r.Answered, micros{&r.WakeAt}, micros{&r.EndedAt}, &r.Checkpoints, &r.size, &r.Weight, &r.log)
	return r, err
}
