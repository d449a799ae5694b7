package runs

import (
	"context"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Prepare says what image and packages a request would run on, for an approval
// to be bound to them. None of the request's code runs, and nothing is recorded.
func (s *Service) Prepare(ctx context.Context, caller Caller, req Request) (*sandbox.Result, error) {
	p, err := s.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	return s.prepare(ctx, p)
}

// prepare waits for room like a run, since an install takes a sandbox.
func (s *Service) prepare(ctx context.Context, p *Plan) (*sandbox.Result, error) {
	leave, err := s.admit(ctx, p)
	if err != nil {
		return nil, err
	}
	defer leave()
	return s.runner.Prepare(ctx, p.request)
}

// hold records a run as pending, and asks a person about it.
func (s *Service) hold(ctx context.Context, p *Plan) (*store.Run, error) {
	if s.store == nil || s.held.approvals == nil {
		return nil, &sandbox.RefusedError{Cause: "profile " + p.run.Profile + " needs approval, which needs the record", Fix: "leave out --no-record"}
	}
	if p.request.Project != nil || p.request.Publish != nil {
		return nil, &sandbox.RefusedError{
			Cause: "profile " + p.run.Profile + " holds each run for approval, and a run that waits can have no folder and no published port",
			Fix:   "use a profile without require_approval; changes to a folder wait for approval in any case",
		}
	}
	if p.request.NoCache {
		return nil, &sandbox.RequestError{Field: "no_cache", Reason: "an approval is bound to the sealed packages, so they must be kept"}
	}
	if p.run.Request.RawArgv != nil {
		return nil, &sandbox.RequestError{Field: "argv", Reason: "has an argument that is not UTF-8, which a reviewer could not be shown exactly"}
	}
	if p.request.Dir != "" {
		return nil, &sandbox.RequestError{Field: "cwd", Reason: "is not shown to a reviewer, so the command must change to that folder itself"}
	}
	p.run.Request.Terminal = nil // what is typed on it could not be reviewed
	prepared, err := s.prepare(ctx, p)
	if err != nil {
		return nil, err
	}
	run, actor := p.run, p.run.Caller.String()
	if prepared.Status != sandbox.StatusOK { // there is nothing to approve
		conclude(run, prepared, nil, false, nil)
		ctx := context.WithoutCancel(ctx)
		if err := s.create(ctx, run, s.store.Write, func(tx *store.Tx) error { return tx.SaveRun(ctx, run, actor) }); err != nil {
			return nil, err
		}
		return run, nil
	}
	run.Status, run.Sandbox, run.Install = sandbox.StatusPending, prepared.Sandbox, prepared.Install
	return s.accept(ctx, p, func(tx *store.Tx) error { return s.held.ask(ctx, tx, run) })
}
