package runs

import (
	"cmp"
	"context"
	"errors"

	"github.com/glovebox/glovebox/internal/record/store"
)

// KeptSandbox is a sandbox that outlives the runs in it.
type KeptSandbox struct {
	ID string
	// Plan is that of the request which created it.
	Plan *Plan
	// Use calls execute while it has the sandbox to itself, and room for it to run.
	Use func(ctx context.Context, execute func(RunFunc) (*store.Run, error)) (*store.Run, error)
}

// RunIn is Run in a kept sandbox, under the policy that the sandbox was created with.
func (s *Service) RunIn(ctx context.Context, caller Caller, req Request, in KeptSandbox) (*store.Run, error) {
	created := in.Plan.Request()
	req.Parent, req.Profile, req.Policy, req.Language = in.ID, in.Plan.Profile(), created.Policy, cmp.Or(req.Language, created.Language)
	p, err := s.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	p.run.Request.Requirements, p.run.Request.Env = created.Requirements, created.Env

	var run *store.Run
	if err = checkRepeat(ctx, s.store.Reader, p.run); err == nil {
		ctx, span := startSpan(ctx, p.run)
		defer span.End()
		run, err = in.Use(ctx, func(through RunFunc) (*store.Run, error) { return s.execute(ctx, p, through) })
	}
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return s.awaitRepeat(ctx, repeat.first)
	}
	return run, err
}
