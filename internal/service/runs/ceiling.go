package runs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Operator is the right to set a run's policy outright. New returns it beside the Service, and
// whoever wires the process keeps it from the entrances that serve other people.
type Operator struct{ service *Service }

// Override replaces the policy of a request's profile, or lifts its need for approval. The zero
// value changes nothing. Only an Operator makes another, which only its own Service accepts.
type Override struct {
	issuer   *Service
	policy   *sandbox.Policy
	approval string
	project  *sandbox.Project
	disk     *sandbox.Disk
}

// Override returns what makes policy the ceiling of a request, in place of its profile's.
func (o Operator) Override(policy sandbox.Policy) Override {
	return Override{issuer: o.service, policy: &policy}
}

// Approved returns base, for code that a granted approval of the request's Parent already covers.
// Such a run is not held again, and stands only on the image and packages that the approval names.
func (o Operator) Approved(base Override, approvalID string) Override {
	base.issuer, base.approval = o.service, approvalID
	return base
}

// OnProject returns base, for a request whose workspace is a folder of the host.
func (o Operator) OnProject(base Override, project *sandbox.Project, disk *sandbox.Disk) Override {
	base.issuer, base.project, base.disk = o.service, project, disk
	return base
}

// Ceiling is Profile, with the policy of an override.
func (s *Service) Ceiling(caller Caller, name string, o Override) (Profile, error) {
	if o != (Override{}) && o.issuer != s {
		return Profile{}, fmt.Errorf("%w: only the operator can replace a profile's policy", ErrForbidden)
	}
	p, err := s.Profile(caller, name)
	if err == nil && o.policy != nil {
		p.Policy = *o.policy
	}
	return p, err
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
	if p.Restricted && caller.IsToken() && !slices.Contains(caller.Profiles, p.Name) {
		return Profile{}, fmt.Errorf("%w: profile: %s is restricted to the tokens that were created with --profile %[2]s", ErrForbidden, p.Name)
	} else if err != nil {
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
