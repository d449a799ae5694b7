package store

import (
	"cmp"
	"context"

	"github.com/glovebox/glovebox/internal/spec"
)

// EraseRun deletes all that an ended run was given and gave, and the approvals that quote it. What stays is who ran
// it, when, under what policy, and how it ended. The chain gets an entry that says so, and one for the new record.
func (s *Store) EraseRun(ctx context.Context, id string, by Caller) error {
	err := s.WriteDurable(ctx, func(tx *Tx) error {
		if !s.postgres {
			if _, err := tx.exec(ctx, "sqlite.overwrite_deleted"); err != nil {
				return err
			}
			defer tx.exec(context.WithoutCancel(ctx), "sqlite.leave_deleted") //nolint:errcheck // overwriting is only slower
		}
		return tx.eraseRun(ctx, id, by.String())
	})
	if err == nil && !s.postgres { // the log has older copies of the same pages
		_, err = s.writes.ExecContext(ctx, statement("sqlite.empty_log"))
		return failure(err)
	}
	return err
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
	// The held requests of a kept sandbox belong to the sandbox, and name the run.
	shared, err := t.ApprovalsOf(ctx, was.Parent)
	for _, a := range shared {
		if a.Owner.Kind == OwnerRequest && a.Owner.Step == id && a.Status != ApprovalPending {
			err = cmp.Or(err, t.dropApproval(ctx, a.ID, actor))
		}
	}
	return cmp.Or(err, t.dropApprovals(ctx, id, actor), t.DropBlobs(ctx, id), t.DropBlobs(ctx, OutputsOf(id)),
		t.Audit(ctx, Event{Kind: "run.erased", Actor: actor, Subject: id}), t.SaveRun(ctx, run, actor))
}
