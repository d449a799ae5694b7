package runs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

// Request is what an entrance asks for.
type Request struct {
	// Request's Policy is left zero, and comes from the profile. Only the
	// operator's own entrances set it, to a profile that their flags have changed.
	sandbox.Request
	// Profile is the default one when empty, or the first that the caller may use.
	Profile string
	// Limits and Allow tighten the policy. Zero limits and a nil Allow inherit;
	// an empty Allow means no network.
	Limits sandbox.Limits
	Allow  []string
	// Parent is the ID of the workflow run, kept sandbox or run that this one comes from.
	Parent string
	// Approval is a granted approval of Parent's that covers this code, so Run
	// does not hold it again. Only a workflow sets it, never an entrance.
	Approval string
	// IdempotencyKey makes a repeat of this request return the first one's run.
	IdempotencyKey string
	// Patient waits for room for as long as it takes, in place of a *BusyError.
	// It is for work that has already been accepted, such as a workflow's step.
	Patient bool
	// OnStart gets the run's ID once the run is in the record, before any output.
	OnStart func(id string)
}

// Profile returns a profile that the caller may run code under.
func (s *Service) Profile(caller Caller, name string) (Profile, error) {
	if !caller.Can(store.RoleRun) {
		return Profile{}, fmt.Errorf("%w: running code needs a token with the role run or admin", ErrForbidden)
	}
	p, err := s.profile(name)
	if len(caller.Profiles) > 0 && (err != nil || !slices.Contains(caller.Profiles, p.Name)) {
		if name != "" && !slices.Contains(caller.Profiles, name) {
			return Profile{}, fmt.Errorf("%w: profile: this token may use only %s", ErrForbidden, strings.Join(caller.Profiles, ", "))
		}
		p, err = s.profile(cmp.Or(name, caller.Profiles[0]))
	}
	if err != nil {
		return Profile{}, &sandbox.RequestError{Field: "profile", Reason: err.Error()}
	}
	return p, nil
}

// resolve returns the profile that a request would run under, tightened as it asks.
func (s *Service) resolve(caller Caller, req Request) (Profile, error) {
	p, err := s.Profile(caller, req.Profile)
	if err != nil {
		return p, err
	}
	if req.Policy.Limits != (sandbox.Limits{}) {
		p.Policy = req.Policy
	}
	if p.Policy.Limits, err = p.Policy.Limits.Tighten(req.Limits); err != nil {
		return p, err
	}
	if req.Allow != nil {
		p.Policy, err = narrow(p.Policy, req.Allow)
	}
	return p, err
}

// narrow leaves a policy only the hosts that were asked for. A secret allows its
// host, so one whose host was not asked for goes too.
func narrow(p sandbox.Policy, asked []string) (sandbox.Policy, error) {
	ceiling := slices.Clone(p.Allow)
	for _, secret := range p.Secrets {
		ceiling = append(ceiling, secret.Host)
	}
	p.Allow = nil
	if len(asked) > 0 {
		var err error
		if p.Allow, err = egress.Narrow(ceiling, asked); err != nil {
			return p, &sandbox.RequestError{Field: "allow", Reason: err.Error()}
		}
	}
	p.Secrets = slices.DeleteFunc(slices.Clone(p.Secrets), func(secret sandbox.Secret) bool {
		_, err := egress.Narrow(asked, []string{secret.Host})
		return err != nil
	})
	return p, nil
}

const exitNeverRan = 125

// plan is a run that has been checked and has its ID.
type plan struct {
	// request has the final policy.
	request Request
	run     *store.Run
	// needsApproval is the profile's RequireApproval.
	needsApproval bool
}

func (s *Service) plan(ctx context.Context, caller Caller, req Request) (*plan, error) {
	profile, err := s.resolve(caller, req)
	if err != nil {
		return nil, err
	}
	req.Policy = profile.Policy
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if key := req.IdempotencyKey; len(key) > 255 || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, &sandbox.RequestError{Field: "Idempotency-Key", Reason: "must be at most 255 printable ASCII characters"}
	}
	inputs := &store.RunInputs{
		Code: req.Code, Language: cmp.Or(req.Language, sandbox.Python), Name: req.Name, Params: req.Params,
		Env: req.Env, Requirements: req.Requirements, NoCache: req.NoCache, Policy: req.Policy,
		IdempotencyKey: req.IdempotencyKey, Traceparent: telemetry.Traceparent(ctx),
	}
	if !utf8.ValidString(req.Code) {
		inputs.RawCode = []byte(req.Code)
	}
	run := &store.Run{Caller: caller, Profile: profile.Name, Parent: req.Parent, CreatedAt: store.Now(), Request: inputs}
	run.Result = sandbox.Result{
		ExitCode: exitNeverRan, // a caller that reads only this must not take an open run for a success
		Displays: []sandbox.Display{}, Files: []sandbox.File{}, Network: []sandbox.Connection{},
		Sandbox: sandbox.Provenance{Engine: req.Policy.EngineName(), Image: req.Policy.Image, Policy: req.Policy.Digest()},
	}
	if s.store != nil {
		run.ID = store.NewID("run")
		for _, f := range req.Files {
			inputs.Files = append(inputs.Files, spec.NewFile(f.Path, f.Content))
		}
	}
	return &plan{request: req, run: run, needsApproval: profile.RequireApproval}, nil
}
