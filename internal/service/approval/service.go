// Package approval is the gate: a person's yes, bound to one exact action, given
// once and used once. It knows nothing of what waits behind it. Held runs and
// workflows register as owners, and act only on what Use gives them.
package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
)

// Approval is a question and its answer.
type Approval = store.Approval

// Besides these, methods return *spec.RequestError, and the store's
// ErrNotFound and ErrUnavailable.
var (
	// ErrForbidden says that this caller may not decide this approval.
	ErrForbidden = errors.New("not allowed")
	// ErrClosed says that the approval has been decided or withdrawn.
	ErrClosed = errors.New("no longer open")
	// ErrExpired says that nobody decided in time, which counts as a refusal.
	ErrExpired = errors.New("expired")
	// ErrStale says that the decider saw another action than the one that waits.
	ErrStale = errors.New("not the action that was reviewed")
	// errUsed says that the action has been released before.
	errUsed = errors.New("already used")
)

// defaultExpiry is how long people have when nobody has set a time.
const defaultExpiry = 7 * 24 * time.Hour

// Options are a Service's parts.
type Options struct {
	Store *store.Store
	// Expiry is for questions that set none. Zero is defaultExpiry.
	Expiry time.Duration
	// PublicURL is where reviewers reach the server.
	PublicURL string
	// RequireSignIn leaves the key out of links, so that only tokens decide.
	RequireSignIn bool
	// Webhook, when set, is told of questions, expiries and failures.
	Webhook *Webhook
	// Admission bounds what questions take of the store. Nil knows only the disk's own bound.
	Admission *admission.Controller
	Log       *slog.Logger
}

// Owner is a kind of work that waits for approvals.
type Owner struct {
	// CheckEdit says why the work's policy does not allow a.Edit. It runs outside
	// any transaction. Without it, nothing can be edited.
	CheckEdit func(ctx context.Context, a *Approval) error
	// CheckMore fills in what a.Decision.More leaves open, or says what is wrong with it. Without it, a yes is for one action.
	CheckMore func(a *Approval) error
	// Decided runs in the transaction that decides or expires an approval, and
	// queues what follows. An error undoes the decision.
	Decided func(ctx context.Context, tx *store.Tx, a *Approval) error
}

// Service asks and decides. It is safe for concurrent use once its owners are registered.
type Service struct {
	options Options
	store   *store.Store
	log     *slog.Logger
	owners  map[string]Owner
	sending sync.WaitGroup
	metrics metrics
}

// New returns a service. It starts nothing.
func New(o Options) *Service {
	o.Admission = cmp.Or(o.Admission, admission.New(admission.Capacity{}))
	return &Service{metrics: newMetrics(), options: o, store: o.Store, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), owners: map[string]Owner{}}
}

// Register names the owner of the approvals whose Owner.Kind is kind.
func (s *Service) Register(kind string, o Owner) { s.owners[kind] = o }

// RegisterWorkers makes this process expire approvals on time and retry
// notifications, once the store's jobs start.
func (s *Service) RegisterWorkers() {
	store.Work(s.store, 1, s.expireOnTime)
	store.Work(s.store, 4, func(ctx context.Context, job noticeJob) error { return s.deliver(ctx, job.ID) })
}

// Close waits for the notifications that this process is sending. Call it
// before the store closes.
func (s *Service) Close() { s.sending.Wait() }

// The kinds of action.
const (
	// KindText is a JSON string.
	KindText = "text"
	// KindTool is the arguments of an agent's tool.
	KindTool = "tool"
	// KindRequest is an HTTP request, and KindRequests an array of them.
	KindRequest  = "request"
	KindRequests = "requests"
	// KindList is an array of items.
	KindList = "list"
	// KindCode is code and its inputs, bound to a policy, an image and a layer.
	KindCode = "code"
	// KindStep is the resolved fields of a workflow's node.
	KindStep = "step"
	// KindChanges is an array of paths in a project, bound to what a sandbox changed there.
	KindChanges = "changes"
	// KindInterrupted asks whether to repeat an effect that a crash cut off.
	KindInterrupted = "interrupted"
)

// Question is what an owner asks. Approval documents the fields.
type Question struct {
	Kind, Summary          string
	Action, Bound, Context json.RawMessage
	Owner                  store.ApprovalOwner
	// AskedBy started the work, and so cannot decide.
	AskedBy store.Caller
	// Expires is how long people have. Zero is the operator's setting.
	Expires time.Duration
}
