package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// runJob has a server take up a queued run.
type runJob struct {
	ID string `json:"id"`
	// ahead is how many runs its caller had waiting.
	ahead int
}

// Priority lets a caller with few runs waiting pass another's backlog.
func (j runJob) Priority() int { return min(1+bits.Len(uint(j.ahead))/3, 4) }

func (runJob) Kind() string { return "run" }

var errTaken = errors.New("the run is no longer queued")

// Start accepts a run for a server to do later, and returns it queued, or
// pending under a profile that needs approval. It is on disk by then.
func (s *Service) Start(ctx context.Context, caller Caller, req Request) (*store.Run, error) {
	p, err := s.plan(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	run, err := s.startPlan(ctx, p)
	if repeat := (*repeatError)(nil); errors.As(err, &repeat) {
		return repeat.first, nil
	}
	return run, err
}

func (s *Service) startPlan(ctx context.Context, p *plan) (*store.Run, error) {
	if err := checkRepeat(ctx, s.store.Reader, p.run); err != nil {
		return nil, err
	}
	if p.needsApproval {
		return s.hold(ctx, p)
	}
	return s.accept(ctx, p, func(tx *store.Tx) error { return enqueue(ctx, tx, p.run, p.run.Caller.String()) })
}

// accept stores a new run that will wait. Save writes it, as queued or pending.
func (s *Service) accept(ctx context.Context, p *plan, save func(*store.Tx) error) (*store.Run, error) {
	if err := s.checkSafe(ctx, p); err != nil {
		return nil, err
	}
	if err := s.admission.possible(demand{1, p.request.Policy.Limits.Memory}); err != nil {
		return nil, err
	}
	err := s.create(ctx, p.run, s.store.WriteDurable, func(tx *store.Tx) error {
		all, own, err := tx.CountWaitingRuns(ctx, p.run.Caller.ID)
		if err == nil {
			err = s.admission.checkBacklog(all, own)
		}
		if err != nil {
			return err
		}
		return save(tx)
	})
	if err != nil {
		return nil, err
	}
	return p.run, nil
}

// enqueue saves a run as queued, with the job that will take it up.
func enqueue(ctx context.Context, tx *store.Tx, run *store.Run, actor string) error {
	_, ahead, err := tx.CountWaitingRuns(ctx, run.Caller.ID)
	if err != nil {
		return err
	}
	run.Status = sandbox.StatusQueued
	if err := tx.SaveRun(ctx, run, actor); err != nil {
		return err
	}
	return tx.Enqueue(ctx, runJob{run.ID, ahead}, time.Time{})
}

// RegisterWorkers makes this process do queued runs once the store's jobs start.
func (s *Service) RegisterWorkers() {
	// More workers than sandboxes, so that admission has callers to be fair between.
	store.Work(s.store, max(4*s.admission.Sandboxes, 4), func(ctx context.Context, job runJob) error {
		return s.Resume(ctx, job.ID)
	})
}

// Resume does a queued run in this process, unless it has been cancelled or
// another process has it. An error means that the run may still be queued, as it
// is while this process's probe fails.
func (s *Service) Resume(ctx context.Context, id string) error {
	run, err := s.store.Run(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && run.Status != sandbox.StatusQueued) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, span := startSpan(telemetry.WithTraceparent(ctx, run.Request.Traceparent), run)
	defer span.End()
	p := &plan{run: run, request: Request{Patient: true}}
	p.request.Policy = run.Request.Policy
	leave, err := s.admit(ctx, p)
	if err == nil {
		defer leave()
		// Only now, so that runs which wait hold no files in memory.
		p.request.Request, err = s.restore(ctx, run, nil)
	}
	var through door
	if err == nil {
		through, err = s.doorFor(ctx, run.Approval, run.ID)
	}
	if err == nil {
		_, err = s.execute(ctx, p, through)
	}
	var refused *sandbox.RefusedError
	var bad *sandbox.RequestError
	if errors.As(err, &refused) && !errors.As(err, new(unsafeError)) || errors.As(err, &bad) {
		return s.endIf(ctx, id, sandbox.StatusRefused, err.Error(), System(), func(state store.RunState) bool {
			return state.Status == sandbox.StatusQueued
		})
	}
	if errors.Is(err, errTaken) {
		return nil
	}
	return err
}

// restore rebuilds a run's request from the record. The values of its secrets
// are not there: they come from its profile, or else from lookup.
func (s *Service) restore(ctx context.Context, run *store.Run, lookup func(name string) string) (sandbox.Request, error) {
	in := run.Request
	req := sandbox.Request{
		Code: cmp.Or(string(in.RawCode), in.Code), Language: in.Language, Name: in.Name, Params: in.Params, Files: slices.Clone(in.Files),
		Env: in.Env, Requirements: in.Requirements, NoCache: in.NoCache, Policy: in.Policy,
	}
	if lookup == nil && run.Caller.ID == Local("").ID {
		lookup = os.Getenv // the operator named the variable, with --secret
	}
	profile, _ := s.profile(run.Profile) // one that is gone has no secrets to give
	req.Policy.Secrets = slices.Clone(in.Policy.Secrets)
	for i, secret := range req.Policy.Secrets {
		for _, known := range profile.Policy.Secrets {
			if known.Name == secret.Name && known.Host == secret.Host {
				secret.Value = known.Value
			}
		}
		if secret.Value == "" && lookup != nil {
			secret.Value = lookup(secret.Name)
		}
		if secret.Value == "" {
			return req, &sandbox.RefusedError{
				Cause: fmt.Sprintf("the run needs the secret %s, whose value is never recorded", secret.Name),
				Fix:   "set that variable and try again",
			}
		}
		req.Policy.Secrets[i] = secret
	}
	return req, s.LoadFiles(ctx, req.Files)
}
