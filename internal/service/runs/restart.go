package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Restart is what a persistent sandbox is started with again.
type Restart struct {
	Request  sandbox.Request
	Shared   KeptSandbox
	Warnings []string
}

// PlanRestart gives a persistent sandbox its recorded policy, less what its profile, or the override, no
// longer allows. If the profile allows it no code at all, or the caller is not its creator, it starts with no rights and only for its files.
func (s *Service) PlanRestart(ctx context.Context, caller Caller, b *store.Sandbox, override Override) (Restart, error) {
	var r Restart
	profile, refusal := s.Ceiling(caller, b.Profile, override)
	switch {
	case caller.ID != b.Caller.ID:
		refusal = errors.New("the token that created it has expired or been revoked")
	case refusal != nil:
	case profile.RequireApproval:
		refusal = errors.New("it now needs approval")
	case profile.Policy.EngineName() == sandbox.Docker:
		refusal = errors.New("it now uses the docker engine, which has no disks")
	}
	if refusal != nil {
		was := b.Policy
		r.Request.Policy = sandbox.Policy{Engine: was.Engine, Image: was.Image, Isolation: was.Isolation, Limits: was.Limits}
		r.Shared.refusal = fmt.Errorf("%w: sandbox %s runs no code under the profile %s (%s); its files can still be read, and a snapshot made",
			ErrForbidden, b.ID, b.Profile, refusal.Error())
		return r, nil
	}
	policy := intersect(b.Policy, profile.Policy)
	req := Request{Profile: b.Profile, Override: Operator{s}.Override(policy), Language: b.Stored.Language, Env: b.Stored.Env}
	if policy.Digest() != b.Policy.Digest() {
		r.Warnings = append(r.Warnings, "its profile has changed since it was created, and it has only what both versions allow")
	}
	if policy.Install {
		req.Requirements = b.Requirements
	} else if len(b.Requirements) > 0 {
		r.Warnings = append(r.Warnings, "its requirements are left out, since its profile no longer allows installs")
	}
	plan, err := s.Plan(ctx, caller, req)
	if err != nil {
		return r, err
	}
	r.Request, r.Shared = plan.request, plan.Kept(b.ID)
	return r, nil
}

// intersect returns what both policies allow. The engine and the image are the
// operator's present choice, unless that would lower the isolation.
func intersect(was, now sandbox.Policy) sandbox.Policy {
	p, a, b := now, was.Limits, now.Limits
	if was.Isolation == sandbox.SeparateKernel && now.Isolation != sandbox.SeparateKernel {
		p.Engine, p.Runtime, p.Isolation = was.Engine, was.Runtime, was.Isolation
	}
	p.Limits = sandbox.Limits{
		Memory: min(a.Memory, b.Memory), CPUs: min(a.CPUs, b.CPUs), Processes: min(a.Processes, b.Processes),
		Scratch: min(a.Scratch, b.Scratch), Timeout: min(a.Timeout, b.Timeout), Stdout: min(a.Stdout, b.Stdout), Stderr: min(a.Stderr, b.Stderr),
		Input: min(a.Input, b.Input), Output: min(a.Output, b.Output), OutputFiles: min(a.OutputFiles, b.OutputFiles),
	}
	p.Install = was.Install && now.Install
	p.Packages = slices.DeleteFunc(slices.Clone(was.Packages), func(line string) bool { return !now.Install && !slices.Contains(now.Packages, line) })
	p.Mounts = slices.DeleteFunc(slices.Clone(was.Mounts), func(mount sandbox.Mount) bool { return !slices.Contains(now.Mounts, mount) })
	p.Secrets = nil
	for _, secret := range now.Secrets { // only these have values
		if i := slices.IndexFunc(was.Secrets, func(old sandbox.Secret) bool { return old.Name == secret.Name && old.Host == secret.Host }); i >= 0 {
			secret.PlainHTTP = secret.PlainHTTP && was.Secrets[i].PlainHTTP
			p.Secrets = append(p.Secrets, secret)
		}
	}
	return egress.Intersect(p, was, now)
}
