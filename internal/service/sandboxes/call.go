package sandboxes

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// Run runs code in a kept sandbox, and records it as a run. Of the limits, a call can tighten only time and output.
func (s *Service) Run(ctx context.Context, caller store.Caller, id string, req runs.Request) (*store.Run, error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	k := lease.instance
	if field := fixedField(req, k.record.Profile); field != "" {
		return nil, &sandbox.RequestError{Field: field, Reason: "is fixed when a kept sandbox is created"}
	}
	use := func(ctx context.Context, execute func(runs.RunFunc) (*store.Run, error)) (run *store.Run, err error) {
		err = lease.call(ctx, func() (err error) {
			if run, err = execute(lease.runCell); err == nil && k.box.Err() != nil {
				k.end(fmt.Errorf("its interpreter died in %s, with the status %s", run.ID, run.Status))
			}
			return err
		})
		return run, err
	}
	return s.runs.RunIn(ctx, caller, req, k.shared, use)
}

// runCell is Kept.Run, with the warnings that only the service can give.
func (l *Lease) runCell(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
	result, err := l.Kept.Run(ctx, req)
	if err != nil || !l.instance.record.Persistent {
		return result, l.service.explainQuota(l.instance, err)
	}
	if l.Kept.Err() != nil {
		result.Warnings = append(result.Warnings, "unless the sandbox was deleted, its files are kept and the next call starts it")
	}
	result.Warnings = slices.Concat(l.instance.takeWarnings(), result.Warnings, l.diskWarnings())
	return result, nil
}

// fixedField names what a call asks for and a sandbox that is up cannot change.
func fixedField(req runs.Request, profile string) string {
	switch l := req.Limits; {
	case req.Profile != "" && req.Profile != profile:
		return "profile"
	case req.Allow != nil:
		return "allow"
	case len(req.Ask) > 0:
		return "ask"
	case len(req.Deny) > 0:
		return "deny"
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

// call gives f the sandbox's turn. Every call thaws it, so each takes a place among those that run.
func (l *Lease) call(ctx context.Context, f func() error) error {
	k := l.instance
	if !k.turn.TryLock() {
		return cmp.Or(k.ended(), fmt.Errorf("%w: sandbox %s takes one call at a time, and is serving another", runs.ErrConflict, k.record.ID))
	}
	defer k.turn.Unlock()
	if err := k.ended(); err != nil {
		return err
	}
	return l.Explain(l.service.withPlace(ctx, k.record.Caller, f))
}
