package runs

import (
	"context"
	"time"

	"github.com/glovebox/glovebox/sandbox"
)

// Upload records files on their way into a kept sandbox as the inputs of a run of no
// code, and calls send between its two writes. Unlike RunIn, it needs no interpreter.
func (s *Service) Upload(ctx context.Context, caller Caller, files []sandbox.File, in KeptSandbox, on sandbox.Provenance, send func(context.Context) error) error {
	p, err := s.PlanIn(ctx, caller, Request{Language: sandbox.Python, Files: files}, in)
	if err != nil {
		return err
	}
	ctx, span := startSpan(ctx, p.run)
	defer span.End()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.active.add(ctx, p.run.ID, cancel)()
	p.run.Sandbox = on
	if err := s.begin(ctx, p); err != nil {
		return err
	}
	began, result := time.Now(), p.run.Result
	failure := send(ctx)
	result.Status, result.ExitCode, result.Usage.WallMS = sandbox.StatusOK, 0, time.Since(began).Milliseconds()
	conclude(p.run, &result, failure, false, context.Cause(ctx)) // after a failure it ignores the result
	if err := s.finish(context.WithoutCancel(ctx), p.run); err != nil {
		return err
	}
	s.observe(ctx, p.run)
	return failure
}
