package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// poll is how often a question is looked at, since any process may decide it.
	poll = 100 * time.Millisecond
	// maxCode bounds the code that is shown beside a request. The run's record has all of it.
	maxCode = 32 << 10
	// maxListedMore bounds the requests that an approval lists as sent under it. The audit chain has them all.
	maxListedMore = 100
)

// source is code that may have sent a request.
type source struct {
	run, code string
	cell      bool
}

// Running notes a run's code, for the reviewers of its requests, until done is called. The run has ended by then.
func (s *Service) Running(run *store.Run) (done func()) {
	if s == nil || len(run.Request.Policy.Ask) == 0 {
		return func() {}
	}
	own, owner := source{run.ID, run.Request.Text(), len(run.Request.Argv) == 0}, OwnerOf(run)
	if len(own.code) > maxCode {
		own.code = own.code[:maxCode] + "\n(cut: the run's record has the rest)"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[owner] = append(s.running[owner], own)
	return func() {
		if owner != run.ID && stopped(run.Status) {
			s.withdrawOf(owner, run.ID)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.running[owner] = slices.DeleteFunc(s.running[owner], func(other source) bool { return other.run == own.run }); len(s.running[owner]) == 0 {
			delete(s.running, owner)
		}
	}
}

// stopped says whether a run was ended from outside. A cell's connections outlast that, so the proxy sees no client hang up.
func stopped(status spec.Status) bool {
	return status == spec.StatusCanceled || status == spec.StatusTimeout
}

// withdrawOf closes the questions of one run in a kept sandbox.
func (s *Service) withdrawOf(sandbox, run string) {
	ctx := context.Background()
	open, err := s.Waiting(ctx, sandbox)
	for _, a := range open {
		if a.Owner.Step == run {
			_, failure := s.conclude(ctx, a.ID, "not sent: "+approval.RunEnded, nil)
			err = errors.Join(err, failure)
		}
	}
	if err != nil { // Use still sends nothing
		s.Log.Error("withdraw the questions of a run", "run", run, "error", err)
	}
}

// OwnerOf returns the ID under which a run's requests wait. A kept sandbox has one proxy for all its runs.
func OwnerOf(run *store.Run) string {
	if store.IsID("sbx", run.Parent) {
		return run.Parent
	}
	return run.ID
}

// gate asks about the requests of one run or kept sandbox.
type gate struct {
	*Service
	owner  store.ApprovalOwner
	caller store.Caller
	rules  bound
}

// Gate returns the gate of a run or a kept sandbox, or nil if its policy asks about nothing.
func (s *Service) Gate(id, profile string, caller store.Caller, policy spec.Policy) spec.Gate {
	if s == nil || len(policy.Ask) == 0 {
		return nil
	}
	owner := store.ApprovalOwner{Kind: ApprovalOwner, ID: id, Name: profile}
	return &gate{s, owner, caller, bound{egress.AllowedBy(policy), policy.Ask, policy.Deny}}
}

func (g *gate) Ask(ctx context.Context, held spec.HeldRequest, earlier []spec.HTTPRequest) (string, error) {
	q := approval.Question{Kind: approval.KindRequest, Summary: summarize(held), Owner: g.owner, AskedBy: g.caller, Expires: cmp.Or(g.Expiry, DefaultExpiry)}
	var led struct {
		Earlier string `json:"the requests before it,omitempty"`
		Code    string `json:"the code that is running,omitempty"`
	}
	for _, r := range earlier {
		if r.Decision == spec.Expired && r.Status == 0 { // which is how the record has it until it is decided
			led.Earlier += fmt.Sprintf("%s %s: waiting\n", r.Method, r.URL)
		} else {
			led.Earlier += fmt.Sprintf("%s %s: %s, %d\n", r.Method, r.URL, r.Decision, r.Status)
		}
	}
	g.mu.Lock()
	running := g.running[g.owner.ID]
	for _, from := range slices.Backward(running) {
		// The proxy cannot tell whose a connection is. A command's end closes its own, so only a cell has to be presumed the sender.
		if led.Code += strings.TrimSuffix(from.code, "\n") + "\n"; from.run != g.owner.ID && (len(running) == 1 || from.cell) {
			q.Owner.Step = from.run
		}
	}
	g.mu.Unlock()
	// Texts and bytes always encode.
	q.Action, _ = jsonshape.Marshal(held)
	q.Bound, _ = json.Marshal(g.rules)
	q.Context, _ = json.Marshal(led)

	var a *approval.Approval
	ctx = context.WithoutCancel(ctx) // or a question could be stored, and its ID lost
	err := g.Store.Write(ctx, func(tx *store.Tx) (err error) {
		q.Owner.Process = g.Store.Owner() // a lazy store has none before its first write
		a, err = g.Approvals.Ask(ctx, tx, q)
		return err
	})
	if err != nil {
		g.Log.Error("ask about a request", "for", g.owner.ID, "error", err)
		return "", err
	}
	if g.Attend != nil {
		g.attend(a)
	}
	return a.ID, nil
}

func (g *gate) Await(ctx context.Context, id string) (answer spec.Answer, _ error) {
	defer func() {
		if answer.Decision != "" {
			g.unattend(id)
		}
	}()
	for {
		// A database that is away may come back. Until then nothing is sent.
		head, err := g.Store.ApprovalHead(ctx, id)
		if err == nil && approval.CheckOpen(head) != nil {
			var a *approval.Approval
			if a, err = g.Approvals.Get(ctx, store.System(), id); err == nil {
				return answerOf(a)
			}
		}
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, approval.ErrStale) {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return answer, ctx.Err()
		case <-time.After(poll):
		}
	}
}

func answerOf(a *approval.Approval) (answer spec.Answer, err error) {
	answer = spec.Answer{Decision: spec.Decision(a.Status), Reason: a.Decision.Reason, More: a.Decision.More}
	if a.Granted() {
		answer.Request, err = heldRequest(a)
	} else if a.Status == store.ApprovalWithdrawn {
		answer.Decision = spec.Expired
	}
	return answer, err
}

var errStopped = errors.New("the run that asked was stopped before its request could be sent")

// Use writes, with the use, all that would be known after a crash.
func (g *gate) Use(ctx context.Context, id string) error {
	return g.recorded(id, g.Store.WriteDurable(ctx, func(tx *store.Tx) error {
		a, err := g.Approvals.Use(ctx, tx, id)
		if err != nil {
			return err
		}
		if run, err := tx.RunState(ctx, cmp.Or(a.Owner.Step, a.Owner.ID)); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		} else if run.CancelAsked || stopped(run.Status) {
			return errStopped
		}
		return g.Approvals.Report(ctx, tx, id, store.ApprovalOutcome{Status: string(spec.MaybeSent), Summary: "may have been sent: no answer has been recorded, and it is not sent again"})
	}))
}

func (g *gate) UseMore(ctx context.Context, id string, r spec.HTTPRequest) error {
	return g.recorded(id, g.Store.WriteDurable(ctx, func(tx *store.Tx) error {
		a, err := tx.Approval(ctx, id)
		if err != nil {
			return err
		}
		if a.Outcome != nil && len(a.Outcome.Details) < maxListedMore {
			a.Outcome.Details = append(a.Outcome.Details, fmt.Sprintf("also let through: %s %.500s", r.Method, r.URL))
		}
		return tx.UpdateApproval(ctx, a, "covered", store.System(), store.Facts{"request": "sha256:" + store.Digest([]byte(r.Method+" "+r.URL))})
	}))
}

// recorded keeps the database's words from the code, which reads this error.
func (g *gate) recorded(id string, err error) error {
	if err == nil || errors.Is(err, errStopped) {
		return err
	}
	g.Log.Error("use the approval of a request", "approval", id, "error", err)
	return errors.New("its approval could not be recorded as used")
}

func (g *gate) Conclude(id string, outcome spec.Outcome, httpStatus int, summary string) bool {
	withdrawn, err := g.conclude(context.Background(), id, summary, &store.ApprovalOutcome{Status: string(outcome), HTTPStatus: httpStatus, Summary: summary})
	if g.unattend(id); err != nil {
		g.Log.Error("record what came of a request", "approval", id, "error", err)
	}
	return withdrawn
}

func (s *Service) attend(a *approval.Approval) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.attended.Store(a.ID, func() { cancel(); <-done })
	go func() {
		defer close(done)
		s.Attend(ctx, a)
	}()
}

// unattend returns once the question is off the screen, so that the code never runs on under it.
func (s *Service) unattend(id string) {
	if end, found := s.attended.LoadAndDelete(id); found {
		end.(func())()
	}
}
