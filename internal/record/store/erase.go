package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// EraseRun deletes all that an ended run was given and gave, and the approvals that quote it. What stays is who ran
// it, when, under what policy, and how it ended. The chain gets an entry that says so, and one for the new record.
func (s *Store) EraseRun(ctx context.Context, id string, by Caller) error {
	err := s.WriteDurable(ctx, func(tx *Tx) error { return tx.eraseRun(ctx, id, by.String()) })
	if err == nil && !s.postgres { // the log has older copies of the same pages
		_, err = s.writes.ExecContext(ctx, statement("sqlite.empty_log"))
		return failure(err)
	}
	return err
}

// ErrChangesWait says that a run cannot be erased yet.
var ErrChangesWait = errors.New("its changes have yet to be decided or applied; see to those first")

func (t *Tx) eraseChanges(ctx context.Context, set, actor string) error {
	all, err := t.ApprovalsOf(ctx, set)
	if slices.ContainsFunc(all, func(a *Approval) bool { return a.Status == ApprovalPending || a.Granted() && a.Outcome == nil }) {
		return ErrChangesWait
	}
	return cmp.Or(err, t.dropApprovals(ctx, set, actor))
}

// leavingBytes calls drop while SQLite does not overwrite the pages that it frees. As a rule it does, since a run that is
// erased must leave no older version of its row. But to overwrite is to write, and these deletions must work on a full disk.
func (t *Tx) leavingBytes(ctx context.Context, drop func() error) error {
	if t.store.postgres {
		return drop()
	}
	if _, err := t.exec(ctx, "sqlite.leave_deleted"); err != nil {
		return err
	}
	err := drop()
	_, restoreErr := t.exec(context.WithoutCancel(ctx), "sqlite.overwrite_deleted")
	return cmp.Or(err, restoreErr)
}

func (t *Tx) eraseRun(ctx context.Context, id, actor string) error {
	was, err := t.Run(ctx, id)
	if err != nil || !was.ErasedAt.IsZero() {
		return err
	}
	// What stays is listed, so that a field which is added later goes.
	run := &Run{
		Caller: was.Caller, Profile: was.Profile, Parent: was.Parent, Probe: was.Probe,
		CreatedAt: was.CreatedAt, StartedAt: was.StartedAt, FinishedAt: was.FinishedAt, ErasedAt: Now(),
		Request: &RunInputs{Language: was.Request.Language, Policy: was.Request.Policy, IdempotencyKey: was.Request.IdempotencyKey},
		Result: spec.Result{
			ID: id, Status: was.Status, ExitCode: was.ExitCode, Usage: was.Usage, Sandbox: was.Sandbox, LimitsReached: was.LimitsReached,
			Displays: []spec.Display{}, Files: []spec.File{}, Network: []spec.Connection{},
			Warnings: []string{"its contents were deleted by " + actor},
		},
	}
	if was.Request.Project != "" && was.Approval != "" { // the approvals of its changes belong to those
		a, err := t.ApprovalHead(ctx, was.Approval)
		if err == nil {
			err = t.eraseChanges(ctx, a.Owner.ID, actor)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	// The held requests of a kept sandbox belong to the sandbox, and name the run.
	shared, err := t.ApprovalsOf(ctx, was.Parent)
	for _, a := range shared {
		if a.Owner.Kind == OwnerRequest && a.Owner.Step == id && a.Status != ApprovalPending {
			err = cmp.Or(err, t.dropApproval(ctx, a.ID, actor))
		}
	}
	return cmp.Or(err, t.dropApprovals(ctx, id, actor), t.dropBlobs(ctx, id), t.dropBlobs(ctx, OutputsOf(id)),
		t.Audit(ctx, Event{Kind: "run.erased", Actor: actor, Subject: id}), t.SaveRun(ctx, run, actor))
}
