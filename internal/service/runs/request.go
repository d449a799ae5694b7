package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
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
	// Patient waits for room for as long as it takes, in place of a *admission.BusyError.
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

// Inspect returns a profile that the caller may run under or, as a reviewer, look at.
func (s *Service) Inspect(caller Caller, name string) (Profile, error) {
	if caller.Can(store.RoleReview) {
		caller = store.System()
	}
	return s.Profile(caller, name)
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
