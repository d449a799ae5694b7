package runs

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/glovebox/glovebox/internal/record/store"
)

// KeptSandbox is what all the runs in one kept sandbox share. It holds nothing else
// of the request that created the sandbox, whose files may be large.
type KeptSandbox struct {
	id, profile, language string
	policy                Override
	requirements          []string
	env                   map[string]string
	refusal               error
	project               string
}

// OnProject says whether the sandbox's workspace is a folder of the host.
func (k KeptSandbox) OnProject() bool { return k.project != "" }

// Env returns the variables that the sandbox was created with.
func (k KeptSandbox) Env() map[string]string { return k.env }

// Refusal says why the sandbox may run no code, if it has been started only for its files.
func (k KeptSandbox) Refusal() error { return k.refusal }

// Kept returns what RunIn needs of the sandbox that is created from a plan.
func (p *Plan) Kept(id string) KeptSandbox {
	req := p.request
	return KeptSandbox{id, p.run.Profile, req.Language, Operator{p.service}.Override(req.Policy), req.Requirements, req.Env, nil, p.run.Request.Project}
}

// UseFunc calls execute while it has a kept sandbox to itself, and room for it to run.
type UseFunc func(ctx context.Context, execute func(RunFunc) (*store.Run, error)) (*store.Run, error)

// RunIn is Run in a kept sandbox, whose policy is the ceiling.
func (s *Service) RunIn(ctx context.Context, caller Caller, req Request, in KeptSandbox, use UseFunc) (*store.Run, error) {
	req.Language = cmp.Or(req.Language, in.language)
	p, err := s.PlanIn(ctx, caller, req, in)
	if err != nil {
		return nil, err
	}

	var run *store.Run
	if err = checkRepeat(ctx, s.store.Reader, p.run); err == nil {
		ctx, span := startSpan(ctx, p.run)
		defer span.End()
		run, err = use(ctx, func(through RunFunc) (*store.Run, error) { return s.execute(ctx, p, through) })
	}
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return s.awaitRepeat(ctx, repeat.first)
	}
	return run, err
}

// PlanIn is Plan for any run in a kept sandbox, whose policy is the ceiling.
func (s *Service) PlanIn(ctx context.Context, caller Caller, req Request, in KeptSandbox) (*Plan, error) {
	if in.refusal != nil {
		return nil, in.refusal
	}
	req.Parent, req.Profile, req.Override = in.id, in.profile, in.policy
	p, err := s.Plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	maps.Copy(env, in.env)
	maps.Copy(env, req.Env)
	p.run.Request.Requirements, p.run.Request.Env, p.run.Request.Project = in.requirements, env, in.project
	return p, nil
}
