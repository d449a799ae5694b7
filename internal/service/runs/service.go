// Package runs is what every entrance calls to run code. It settles the policy,
// waits for room, has the sandbox package run the code, and keeps the record.
package runs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/sandbox"
)

// Options are a Service's parts.
type Options struct {
	// Store keeps the record. Without one, Run records nothing and no other method works.
	Store  *store.Store
	Runner Runner
	// Home is the folder where large files wait on their way to the store.
	Home string
	// Profile looks a profile up. The empty name is the default one.
	Profile func(name string) (Profile, error)
	// Index is the URL of the Runner's package index, without credentials. Empty is PyPI.
	Index string
	// Admission shares the room for sandboxes. Nil is no bound.
	Admission *admission.Controller
	// Health stops runs while the probe fails. Nil never does.
	Health Health
	// Approvals holds the runs of profiles that need approval.
	Approvals *approval.Service
	// Requests holds the requests that a policy asks about. Without it, such a policy is refused.
	Requests *requests.Service
	Log      *slog.Logger
}

// Runner is the part of *sandbox.Runner that throwaway runs need.
type Runner interface {
	Run(context.Context, sandbox.Request) (*sandbox.Result, error)
	Prepare(context.Context, sandbox.Request) (*sandbox.Result, error)
	Idle() int
}

// Health is the part of *health.Monitor that each run consults.
type Health interface {
	Check(ctx context.Context, profile string, policy sandbox.Policy) error
	Reference(ctx context.Context, r store.Reader, policyDigest string) (*store.Probe, error)
}

// Profile is a named policy.
type Profile = config.Profile

// Service runs code for callers, and reads the record of it. It is safe for concurrent use.
type Service struct {
	store     *store.Store
	runner    Runner
	profile   func(string) (Profile, error)
	home      string
	index     string
	admission *admission.Controller
	health    Health
	requests  *requests.Service
	log       *slog.Logger

	held    heldRuns
	active  activeRuns
	syntax  syntaxResults
	metrics metrics
}

// New returns a service, and the right to override its profiles. It starts nothing.
func New(o Options) (*Service, Operator) {
	s := &Service{
		store: o.Store, runner: o.Runner, profile: o.Profile, home: o.Home, index: o.Index, requests: o.Requests,
		admission: cmp.Or(o.Admission, admission.New(admission.Capacity{})),
		health:    cmp.Or[Health](o.Health, health.New(health.Options{})),
		log:       cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		metrics:   newMetrics(),
		held:      heldRuns{store: o.Store, approvals: o.Approvals, runner: o.Runner, profile: o.Profile},
		active:    activeRuns{store: o.Store, cancels: map[string]context.CancelCauseFunc{}},
	}
	if o.Approvals != nil {
		o.Approvals.Register(ApprovalOwner, approval.Owner{CheckEdit: s.held.checkEdit, Decided: s.held.decided})
	}
	return s, Operator{s}
}

// Besides these, methods return *admission.BusyError, *sandbox.RequestError,
// *sandbox.RefusedError, and the store's ErrNotFound and ErrUnavailable.
var (
	// ErrForbidden says that the caller's role or list of profiles does not allow it.
	ErrForbidden = errors.New("not allowed")
	// ErrConflict says that the request does not fit the state of what it names.
	ErrConflict = errors.New("conflict")
)
