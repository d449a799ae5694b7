// Package requests makes an approval of each request that a sandbox's proxy holds. The request
// itself waits in the memory of one process, so a question ends with that process.
package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

// ApprovalOwner is the Owner.Kind of a held request's approval. Its Owner.ID is that of the run or the kept sandbox.
const ApprovalOwner = store.OwnerRequest

// DefaultExpiry is short, since a sandbox keeps its memory and its place while it waits.
const DefaultExpiry = time.Hour

// The usual and the greatest extent of a reviewer's "more like this".
const (
	DefaultMore, maxMore         = 20, 1000
	DefaultMoreTime, maxMoreTime = 10 * time.Minute, 24 * time.Hour
)

// Options are a Service's parts.
type Options struct {
	Store     *store.Store
	Approvals *approval.Service
	// Expiry is how long people have. Zero is DefaultExpiry.
	Expiry time.Duration
	Log    *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Options
	// Attend, if set before any run, is called for each question of this process. Its context ends when that is closed.
	Attend func(ctx context.Context, a *approval.Approval)
	// attended has, by approval, what ends such a call.
	attended sync.Map

	mu sync.Mutex
	// running has the code that is running now, by the ID of its run or its kept sandbox.
	running map[string][]source
}

// New returns a service. It starts nothing.
func New(o Options) *Service {
	s := &Service{Options: o, running: map[string][]source{}}
	o.Approvals.Register(ApprovalOwner, approval.Owner{CheckEdit: checkEdit, CheckMore: checkMore, Decided: s.decided})
	return s
}

// bound is what an edit must stay within.
type bound struct {
	Allow []string `json:"allow,omitempty"`
	Ask   []string `json:"ask"`
	Deny  []string `json:"deny,omitempty"`
}

// heldRequest returns the request that an approval stands for.
func heldRequest(a *approval.Approval) (held spec.HeldRequest, _ error) {
	err := jsonshape.DecodeStrict(a.Final(), &held)
	return held, err
}

// summarize leaves out the query, since reviewers' notices carry the summary.
func summarize(held spec.HeldRequest) string {
	address, _, _ := strings.Cut(held.URL, "?")
	return approval.Summary(held.Method + " " + address)
}

func checkEdit(_ context.Context, a *approval.Approval) error {
	var rules bound
	edited, err := heldRequest(a)
	if err := cmp.Or(err, json.Unmarshal(a.Bound, &rules)); err != nil {
		return err
	}
	access, err := egress.NewAccess(spec.Policy{Allow: rules.Allow, Ask: rules.Ask, Deny: rules.Deny})
	if err != nil {
		return err
	}
	return access.CheckEdit(edited)
}

func checkMore(a *approval.Approval) error {
	more := a.Decision.More
	more.Count, more.DurationMS = cmp.Or(more.Count, DefaultMore), cmp.Or(more.DurationMS, DefaultMoreTime.Milliseconds())
	if more.Count < 1 || more.Count > maxMore || more.DurationMS < 1 || more.DurationMS > maxMoreTime.Milliseconds() {
		return fmt.Errorf("it can be for 1 to %d requests, and for up to %.0f hours", maxMore, maxMoreTime.Hours())
	}
	_, err := Rule(a)
	return err
}

// Rule returns the allow rule for what an approval has let through.
func Rule(a *approval.Approval) (string, error) {
	held, err := heldRequest(a)
	if err != nil {
		return "", err
	}
	return egress.RuleFor(held.Method, held.URL, cmp.Or(a.Decision.More, &spec.More{}).Path)
}

// decided turns down a yes that nobody is left to act on. Otherwise it writes what stays true if that process dies now.
func (s *Service) decided(ctx context.Context, tx *store.Tx, a *approval.Approval) error {
	if !a.Granted() {
		return nil
	}
	if alive, err := s.Store.Alive(ctx, a.Owner.Process); err != nil {
		return err
	} else if !alive {
		return fmt.Errorf("approval %s is %w: %s, and the request was not sent", a.ID, approval.ErrClosed, died)
	}
	if held, err := heldRequest(a); err == nil { // a list must name the request that is sent, and not one that was edited away
		a.Summary = summarize(held)
	}
	a.Outcome = &store.ApprovalOutcome{Status: string(spec.NotSent), At: store.Now(), Summary: "not sent so far", Untried: true}
	return tx.UpdateApproval(ctx, a, "outcome", store.System(), nil)
}

const died = "the process that held it has died"

// Recover withdraws the questions of processes that have died.
func (s *Service) Recover(ctx context.Context) error {
	open, err := s.Store.Approvals(ctx, store.ApprovalFilter{Status: store.ApprovalPending, Limit: 1 << 30})
	for _, a := range open {
		if a.Owner.Kind != ApprovalOwner {
			continue
		}
		alive, failure := s.Store.Alive(ctx, a.Owner.Process)
		if failure == nil && !alive {
			_, failure = s.conclude(ctx, a.ID, "not sent: "+died, nil)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// conclude withdraws a question that is open. Of one that was granted, it reports the outcome, if there is one.
func (s *Service) conclude(ctx context.Context, id, reason string, outcome *store.ApprovalOutcome) (withdrawn bool, _ error) {
	err := s.Store.Write(ctx, func(tx *store.Tx) error {
		a, err := tx.Approval(ctx, id)
		if err != nil {
			return err
		} else if withdrawn = a.Status == store.ApprovalPending; withdrawn {
			return s.Approvals.WithdrawOne(ctx, tx, a, store.System(), reason)
		} else if !a.Granted() || outcome == nil {
			return nil
		}
		return s.Approvals.Report(ctx, tx, id, *outcome)
	})
	return withdrawn && err == nil, err
}

// Waiting returns the open questions of a run or a kept sandbox.
func (s *Service) Waiting(ctx context.Context, id string) (open []*approval.Approval, _ error) {
	all, err := s.Store.ApprovalsOf(ctx, id)
	for _, a := range all {
		if a.Owner.Kind == ApprovalOwner && a.Status == store.ApprovalPending {
			open = append(open, a)
		}
	}
	return open, err
}
