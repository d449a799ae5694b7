package flow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/credential"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	runPrefix = "flow"
	// MaxInput is the size of the largest body that starts a run.
	MaxInput = 16 << 20
)

// Options are an Engine's parts.
type Options struct {
	Store *store.Store
	Runs  *runs.Service
	// Safe, when set, says why this server may run no code now. Its queued runs then wait.
	Safe func() error
	// Admission bounds the runs that wait, that are driven and that are read back. Nil knows only the disk's own bound.
	Admission   *admission.Controller
	Approvals   *approval.Service
	Credentials *credential.Vault
	// Network is how http nodes reach the outside.
	Network spec.Network
	Model   agent.Endpoint
	// Log gets what nodes write and what goes wrong, and Events the start and the end of each run.
	Log, Events *slog.Logger
}

// Engine saves workflows and runs them. Any number of engines may share a store.
type Engine struct {
	Options
	// operator restores the policy that a stored run was given, and vouches for its approvals.
	// It is not among the Options, since those can be read by every entrance that has the engine.
	operator runs.Operator
	// batch is how many steps that only compute may share a checkpoint.
	batch int
	// atBoundary is called on each side of a checkpoint.
	atBoundary func()
	// recent saves compiling a file again for each of its runs.
	recent atomic.Pointer[Workflow]
	// driving holds the ids of the runs that this process is driving.
	driving sync.Map
	metrics metrics
	serving
}

// New returns an engine. The operator is that of o.Runs. It starts nothing.
func New(o Options, operator runs.Operator) *Engine {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Events = cmp.Or(o.Events, slog.New(slog.DiscardHandler))
	if o.Safe == nil {
		o.Safe = func() error { return nil }
	}
	o.Admission = cmp.Or(o.Admission, admission.New(admission.Capacity{}))
	e := &Engine{Options: o, operator: operator, metrics: newMetrics(), batch: 256, atBoundary: func() {}}
	e.registerOwner()
	return e
}

// Request starts a run.
type Request struct {
	// Name is that of a saved workflow, unless Workflow is set. Version 0 is its latest.
	Name     string
	Version  int
	Workflow *Workflow
	// Profile, when empty, is the saved workflow's or the default.
	Profile string
	// Override, which only the operator can make, replaces the profile's policy.
	Override runs.Override
	// NoCache installs packages afresh.
	NoCache bool
	// Body is JSON, and empty means {}.
	Body           json.RawMessage
	Headers, Query *expr.Object
	// IdempotencyKey makes a repeat of this request give the first one's run.
	IdempotencyKey string
}

// Start records a new run and returns its id. Follow then runs it.
func (e *Engine) Start(ctx context.Context, caller store.Caller, req Request) (string, error) {
	return e.start(ctx, caller, req, store.FlowRun{ID: store.NewID(runPrefix), Owner: e.Store.Owner()})
}

// start takes a head that has only its ID and its owner, if it is to have one. A repeated request gives another ID.
func (e *Engine) start(ctx context.Context, caller store.Caller, req Request, head store.FlowRun) (string, error) {
	w := req.Workflow
	head.Flow = req.Name
	if w == nil {
		saved, loaded, err := e.Saved(ctx, req.Name, req.Version)
		if err != nil {
			return "", err
		}
		w, head.Flow, head.Version, req.Profile = loaded, saved.Name, saved.Version, cmp.Or(req.Profile, saved.Profile)
	}
	profile, err := e.Runs.Ceiling(caller, req.Profile, req.Override)
	if err != nil {
		return "", err
	}
	o := origin{Caller: caller, Profile: profile.Name, NoCache: req.NoCache, Trace: telemetry.Traceparent(ctx)}
	if req.Override != (runs.Override{}) {
		o.Policy = &profile.Policy
	}
	body, err := compactBody(req.Body)
	if err != nil {
		return "", &sandbox.RequestError{Field: "input", Reason: err.Error()}
	}
	o.Request = encodeRequest(req.Headers, req.Query, body)
	if req.IdempotencyKey != "" {
		head.Repeat = store.Digest([]byte(caller.ID + "\x00" + head.Flow + "\x00" + req.IdempotencyKey))
	}
	e.recent.Store(w)
	err = e.Store.Write(ctx, func(tx *store.Tx) error {
		if head.Repeat != "" {
			if first, err := tx.RepeatedFlowRun(ctx, head.Repeat); !errors.Is(err, store.ErrNotFound) {
				head = first
				return cmp.Or(err, sameBody(ctx, tx, first, body))
			}
		}
		return e.create(ctx, tx, &head, w, o)
	})
	return head.ID, err
}

func sameBody(ctx context.Context, tx *store.Tx, first store.FlowRun, body []byte) error {
	var request struct{ Body json.RawMessage }
	o, err := readOrigin(ctx, tx.Reader, first)
	if err = cmp.Or(err, json.Unmarshal(o.Request, &request)); err != nil {
		return err
	}
	if was, _ := compactBody(request.Body); !bytes.Equal(request.Body, body) && !bytes.Equal(was, body) { // the first release escaped more
		return fmt.Errorf("%w: this Idempotency-Key started %s with another input", runs.ErrConflict, first.ID)
	}
	return nil
}

// compactBody checks an input without decoding it, which is left until its run has been given the memory for that.
func compactBody(data json.RawMessage) ([]byte, error) {
	if len(data) == 0 {
		return []byte("{}"), nil
	}
	if len(data) > MaxInput {
		return nil, fmt.Errorf("is larger than %d MiB", MaxInput>>20)
	}
	if err := jsonshape.CheckEncoding(data); err != nil {
		return nil, err
	}
	return expr.Compact(data, 1)
}

func encodeRequest(headers, query *expr.Object, body []byte) []byte {
	return slices.Concat([]byte(`{"headers":`), expr.Encode(headers.Clone()), []byte(`,"query":`), expr.Encode(query.Clone()), []byte(`,"body":`), body, []byte("}"))
}

// create stores a new run, if its caller has room for one. With no owner, it is queued for a server.
func (e *Engine) create(ctx context.Context, tx *store.Tx, head *store.FlowRun, w *Workflow, o origin) error {
	head.Status, head.CreatedAt, head.CallerID, head.Caller = StatusRunning, time.Now(), o.Caller.ID, o.Caller.String()
	start, err := jsonshape.Marshal(o)
	if child := head.Parent != ""; err == nil && (!child || o.Detached) { // a parent's own limits bound the children that it waits for
		err = e.Admission.CheckBacklog(ctx, tx, o.Caller, child)
	}
	if err = cmp.Or(err, e.Admission.CheckStorage(ctx, e.Store, tx.Reader, o.Caller, int64(len(start)))); err != nil {
		return err
	}
	e.observe(tx, head)
	if head.Owner == "" {
		tx.OnCommit(func() { e.dispatcher.Notify(head.CallerID) })
	}
	return tx.AddFlowRun(ctx, head, w.source, start, store.Facts{"input": store.Digest(o.Request), "profile": o.Profile})
}

// Head returns a run without its trace. Another caller's is not found.
func (e *Engine) Head(ctx context.Context, caller store.Caller, id string) (store.FlowRun, error) {
	head, err := store.FlowRun{}, store.ErrNotFound
	if validName(id) {
		head, err = e.Store.FlowRun(ctx, id)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.Sees(head.CallerID) {
		return store.FlowRun{}, fmt.Errorf("workflow run %.60q: %w", id, store.ErrNotFound)
	}
	return head, err
}

// List returns a page of the runs that the caller may see, newest first.
func (e *Engine) List(ctx context.Context, caller store.Caller, filter store.FlowRunFilter) ([]store.FlowRun, error) {
	if !caller.Sees("") {
		filter.CallerID = caller.ID
	}
	return e.Store.FlowRuns(ctx, filter)
}

// wake tells a run that something it waits for has ended.
func (e *Engine) wake(ctx context.Context, tx *store.Tx, id string) error {
	head, err := tx.FlowRun(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !head.EndedAt.IsZero() {
		return nil
	} else if err != nil {
		return err
	}
	head.Woken, head.Status = true, StatusRunning
	if err := tx.UpdateFlowRun(ctx, head); err != nil {
		return err
	}
	return e.announce(ctx, tx, head)
}

// Cancel ends a run, withdraws its approvals and stops its steps, in whichever process.
func (e *Engine) Cancel(ctx context.Context, caller store.Caller, id string) error {
	head, err := e.Head(ctx, caller, id)
	if err != nil {
		return err
	}
	if head.CallerID != caller.ID && !caller.Can(store.RoleAdmin) {
		return fmt.Errorf("%w: only an admin, or whoever started a run, can cancel it", runs.ErrForbidden)
	}
	return e.Store.WriteDurable(ctx, func(tx *store.Tx) error {
		if head, err = tx.FlowRun(ctx, id); err != nil {
			return err
		}
		if !head.EndedAt.IsZero() {
			return fmt.Errorf("%w: %s has already ended as %s", runs.ErrConflict, id, head.Status)
		}
		return e.end(ctx, tx, &head, StatusCanceled, caller, nil)
	})
}

// end closes a run and all that it was waiting for, and wakes its parent.
func (e *Engine) end(ctx context.Context, tx *store.Tx, head *store.FlowRun, status string, actor store.Caller, detail map[string]string) error {
	if err := errors.Join(tx.EndFlowRun(ctx, head, status, actor, detail), e.abandon(ctx, tx, head.ID, actor)); err != nil {
		return err
	}
	e.observe(tx, head)
	if head.Parent == "" {
		return nil
	}
	return e.wake(ctx, tx, head.Parent)
}

// abandon withdraws a run's approvals and cancels the children that it waits for.
func (e *Engine) abandon(ctx context.Context, tx *store.Tx, id string, actor store.Caller) error {
	children, err := tx.OpenChildren(ctx, id)
	if err != nil {
		return err
	}
	for _, child := range children {
		o, err := readOrigin(ctx, tx.Reader, child)
		if err == nil && !o.Detached {
			child.Parent = "" // it must not wake the run that is ending it
			err = e.end(ctx, tx, &child, StatusCanceled, actor, nil)
		}
		if err != nil {
			return err
		}
	}
	return e.Approvals.Withdraw(ctx, tx, id, actor, approval.RunEnded)
}
