// Package runs is what every entrance calls to run code. It settles the policy,
// waits for room, goes through the one door, and keeps the record.
package runs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/sandbox"
)

// Options are a Service's parts.
type Options struct {
	// Store keeps the record. Without one, Run records nothing and no other method works.
	Store  *store.Store
	Runner Door
	// Profile looks a profile up. The empty name is the default one.
	Profile func(name string) (Profile, error)
	// Index is the URL of the Runner's package index, without credentials. Empty is PyPI.
	Index string
	// Capacity bounds the sandboxes of this process. Zero is no bound.
	Capacity Capacity
	// Kept bounds kept sandboxes. Zero allows none.
	Kept config.Kept
	// RequireProbe lets nothing run on an engine and image until they have been probed.
	RequireProbe bool
	// ProbeRun, when set, lets probes check hosts, secrets and packages.
	ProbeRun probe.IndexedRun
	// Approvals holds the runs of profiles that need approval.
	Approvals *approval.Service
	Log       *slog.Logger
}

// Door is *sandbox.Runner, which tests wrap to see what goes through it.
type Door interface {
	Run(context.Context, sandbox.Request) (*sandbox.Result, error)
	Prepare(context.Context, sandbox.Request) (*sandbox.Result, error)
	Keep(context.Context, sandbox.Request) (*sandbox.Kept, error)
	Idle() int
}

// Profile is a named policy.
type Profile = config.Profile

// Service runs code for callers. It is safe for concurrent use.
type Service struct {
	store        *store.Store
	runner       Door
	profile      func(string) (Profile, error)
	log          *slog.Logger
	admission    *admission
	approvals    *approval.Service
	metrics      metrics
	health       health
	requireProbe bool
	index        string
	keeping      config.Kept
	probeRun     probe.IndexedRun

	mu sync.Mutex
	// active holds the runs that this process has in hand.
	active map[string]context.CancelCauseFunc
	kept   map[string]*kept
}

// New returns a service. It starts nothing.
func New(o Options) *Service {
	s := &Service{
		store: o.Store, runner: o.Runner, profile: o.Profile, approvals: o.Approvals, keeping: o.Kept,
		log:          cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		admission:    newAdmission(o.Capacity),
		active:       map[string]context.CancelCauseFunc{},
		kept:         map[string]*kept{},
		health:       health{turn: make(chan struct{}, 1), verdicts: map[subject]verdict{}},
		requireProbe: o.RequireProbe,
		probeRun:     o.ProbeRun,
		index:        o.Index,
	}
	if o.Approvals != nil {
		o.Approvals.Register(ApprovalOwner, approval.Owner{CheckEdit: s.checkEdit, Decided: s.decided})
	}
	return s
}

// Besides these, methods return *BusyError, *sandbox.RequestError,
// *sandbox.RefusedError, and the store's ErrNotFound and ErrUnavailable.
var (
	// ErrForbidden says that the caller's role or list of profiles does not allow it.
	ErrForbidden = errors.New("not allowed")
	// ErrConflict says that the request does not fit the state of what it names.
	ErrConflict = errors.New("conflict")
)

// BusyError says that there is no room now, and that trying again may work.
type BusyError struct {
	Reason string
	// Own says that the caller has more than its share waiting.
	Own        bool
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason + "; try again shortly" }
