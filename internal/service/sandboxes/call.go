package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Run runs code in a kept sandbox, and records it as a run. Of the limits, a call can tighten only time and output.
func (s *Service) Run(ctx context.Context, caller store.Caller, id string, req runs.Request) (*store.Run, error) {
	k, err := s.find(ctx, caller, id, false)
	if err != nil {
		return nil, err
	}
	if field := fixedField(req, k.record.Profile); field != "" {
		return nil, &sandbox.RequestError{Field: field, Reason: "is fixed when a kept sandbox is created"}
	}
	use := func(ctx context.Context, execute func(runs.RunFunc) (*store.Run, error)) (run *store.Run, err error) {
		err = s.call(ctx, k, func() (err error) {
			if run, err = execute(k.box.Run); err == nil && k.box.Err() != nil {
				k.end(fmt.Errorf("its interpreter died in %s, with the status %s", run.ID, run.Status))
			}
			return err
		})
		return run, err
	}
	return s.runs.RunIn(ctx, caller, req, k.shared, use)
}

// fixedField names what a call asks for and a sandbox that is up cannot change.
func fixedField(req runs.Request, profile string) string {
	switch l := req.Limits; {
	case req.Profile != "" && req.Profile != profile:
		return "profile"
	case req.Allow != nil:
		return "allow"
	case len(req.Requirements)+len(req.Packages) > 0:
		return "requirements"
	case len(req.Env) > 0:
		return "env"
	case l.Memory != 0:
		return "limits.memory_bytes"
	case l.CPUs != 0:
		return "limits.cpus"
	case l.Processes != 0:
		return "limits.processes"
	case l.Scratch != 0:
		return "limits.scratch_bytes"
	}
	return ""
}

// call gives f a sandbox to itself. Every call thaws it, so each takes a place among those that run.
func (s *Service) call(ctx context.Context, k *instance, f func() error) error {
	if !k.turn.TryLock() {
		return cmp.Or(k.ended(), fmt.Errorf("%w: sandbox %s takes one call at a time, and is serving another", runs.ErrConflict, k.record.ID))
	}
	defer k.turn.Unlock()
	lease, err := s.Acquire(ctx, k.record.Caller, k.record.ID)
	if err != nil {
		return err
	}
	defer lease.Release()
	leave, err := s.admission.Enter(ctx, k.record.Caller.ID, admission.Demand{Sandboxes: 1}, false)
	if err != nil {
		return err
	}
	defer leave()
	if err = f(); errors.Is(err, sandbox.ErrGone) {
		k.end(errDied)
		return k.ended()
	}
	return err
}
