package approval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

var (
	asker    = store.Caller{ID: "tok_1", Name: "bot", Role: store.RoleRun}
	reviewer = store.Caller{ID: "tok_2", Name: "finance", Role: store.RoleReview}
)

// gate is a service with an owner that notes what it is told, and allows no edit over 100.
type gate struct {
	*Service
	t       *testing.T
	decided chan *Approval
}

func newGate(t *testing.T, o Options) *gate {
	o.PublicURL = "https://glovebox.test/"
	g := &gate{New(o), t, make(chan *Approval, 100)}
	g.Register("test", Owner{
		CheckEdit: func(_ context.Context, a *Approval) error {
			var edit struct{ Amount int }
			if json.Unmarshal(a.Edit, &edit) == nil && edit.Amount > 100 {
				return errors.New("over the limit")
			}
			return nil
		},
		Decided: func(_ context.Context, _ *store.Tx, a *Approval) error { g.decided <- a; return nil },
	})
	t.Cleanup(g.Close)
	return g
}

func question() Question {
	return Question{Kind: KindTool, Summary: "Refund", Action: []byte(`{"amount": 40}`), Bound: []byte(`{"tool": "refund"}`),
		Owner: store.ApprovalOwner{Kind: "test", ID: "flow_1", Name: "refunds"}, AskedBy: asker}
}

func (g *gate) ask(changes ...func(*Question)) (a *Approval) {
	g.t.Helper()
	q := question()
	for _, change := range changes {
		change(&q)
	}
	g.must(g.store.Write(g.t.Context(), func(tx *store.Tx) (err error) {
		a, err = g.Ask(g.t.Context(), tx, q)
		return err
	}))
	return a
}

func expiresIn(d time.Duration) func(*Question) { return func(q *Question) { q.Expires = d } }

func (g *gate) decide(by store.Caller, a *Approval, d Decision) error {
	_, err := g.Decide(g.t.Context(), by, a.ID, d)
	return err
}

func (g *gate) use(id string) (a *Approval, err error) {
	err = g.store.Write(g.t.Context(), func(tx *store.Tx) error {
		a, err = g.Use(g.t.Context(), tx, id)
		return err
	})
	return a, err
}

func (g *gate) status(a *Approval) store.ApprovalStatus {
	g.t.Helper()
	stored, err := g.store.Approval(g.t.Context(), a.ID)
	g.must(err)
	return stored.Status
}

func (g *gate) serve() {
	g.RegisterWorkers()
	stop, err := g.store.StartJobs(g.t.Context(), slog.New(slog.DiscardHandler))
	g.must(err)
	g.t.Cleanup(func() { stop(context.Background()) })
}

func (g *gate) must(err error) {
	g.t.Helper()
	g.want(err, nil)
}

func (g *gate) want(err, target error) {
	g.t.Helper()
	if !errors.Is(err, target) {
		g.t.Fatalf("got the error %v, want %v", err, target)
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func TestOfSimultaneousDecisionsExactlyOneCounts(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		// Two stores stand for two processes.
		gates := []*gate{newGate(t, Options{Store: storetest.Open(t, o)}), newGate(t, Options{Store: storetest.Open(t, o)})}
		for range 10 {
			a := gates[0].ask()
			errs := make([]error, 6)
			var all sync.WaitGroup
			for i := range errs {
				all.Go(func() {
					errs[i] = gates[i%2].decide(reviewer, a, Decision{Verdict: []Verdict{Approve, Refuse}[i/3], Reason: fmt.Sprint(i)})
				})
			}
			all.Wait()
			stored, err := gates[1].Get(t.Context(), reviewer, a.ID)
			gates[0].must(err)
			for i, err := range errs {
				if won := stored.Decision.Reason == fmt.Sprint(i); won != (err == nil) || (!won && !errors.Is(err, ErrClosed)) {
					t.Fatalf("decision %s is stored, and the deciders got %v", stored.Decision.Reason, errs)
				}
			}
		}
		if told := len(gates[0].decided) + len(gates[1].decided); told != 10 {
			t.Errorf("owners were told %d times of 10 decisions", told)
		}
	})
}

func TestOnlyAGrantedActionIsReleasedAndOnlyOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		g := newGate(t, Options{Store: s})
		a, refused := g.ask(), g.ask()
		g.must(g.decide(reviewer, refused, Decision{Verdict: Refuse}))
		for _, id := range []string{a.ID, refused.ID} {
			_, err := g.use(id)
			g.want(err, ErrForbidden)
		}
		g.must(g.decide(reviewer, a, Decision{Verdict: Edit, Action: []byte(`{"amount": 35}`)}))
		used, err := g.use(a.ID)
		g.must(err)
		if string(used.Final()) != `{"amount":35}` || string(used.Action) != `{"amount":40}` {
			t.Errorf("released %s, asked %s", used.Final(), used.Action)
		}
		_, err = g.use(a.ID)
		g.want(err, errUsed)
	})
}

func TestTheTokenThatAskedCannotDecide(t *testing.T) {
	g := newGate(t, Options{Store: storetest.SQLite(t)})
	admin := store.Caller{ID: "tok_3", Name: "root", Role: store.RoleAdmin}
	a := g.ask(func(q *Question) { q.AskedBy = admin })
	for _, verdict := range []Verdict{Approve, Edit, Refuse} {
		g.want(g.decide(admin, a, Decision{Verdict: verdict}), ErrForbidden)
	}
	g.want(g.decide(asker, a, Decision{Verdict: Approve}), store.ErrNotFound)
	g.want(g.decide(store.Caller{}, a, Decision{Verdict: Approve}), store.ErrNotFound)
	g.must(g.decide(reviewer, a, Decision{Verdict: Approve}))

	local := store.Caller{ID: "local", Role: store.RoleAdmin}
	g.must(g.decide(local, g.ask(func(q *Question) { q.AskedBy = local }), Decision{Verdict: Approve}))
}

func TestAStalePageCannotApproveAChangedAction(t *testing.T) {
	g := newGate(t, Options{Store: storetest.SQLite(t)})
	seen := g.ask()
	for _, change := range []func(*Question){
		func(q *Question) { q.Action = []byte(`{"amount": 400}`) },
		func(q *Question) { q.Bound = []byte(`{"tool": "charge"}`) },
		func(q *Question) { q.Kind = KindStep },
	} {
		g.want(g.decide(reviewer, g.ask(change), Decision{Verdict: Approve, Digest: seen.Digest}), ErrStale)
	}
	g.must(g.decide(reviewer, seen, Decision{Verdict: Approve, Digest: seen.Digest}))
}

func TestAnActionChangedInTheStoreIsNotReleased(t *testing.T) {
	o := store.Options{Home: t.TempDir()}
	g := newGate(t, Options{Store: storetest.Open(t, o)})
	for _, column := range []string{"action", "bound", "edit"} {
		a := g.ask()
		g.must(g.decide(reviewer, a, Decision{Verdict: Edit, Action: []byte(`{"amount": 1}`)}))
		_, err := storetest.Raw(t, o).Exec("UPDATE approvals SET "+column+" = $1 WHERE id = $2", []byte(`{"amount":9000}`), a.ID)
		g.must(err)
		_, err = g.use(a.ID)
		g.want(err, ErrStale)
	}
}

func TestABadDecisionLeavesTheApprovalOpen(t *testing.T) {
	g := newGate(t, Options{Store: storetest.SQLite(t)})
	a, text := g.ask(), g.ask(func(q *Question) { q.Kind, q.Action = KindText, []byte(`"Dear all"`) })
	for want, d := range map[string]Decision{
		"over the limit":       {Verdict: Edit, Action: []byte(`{"amount": 101}`)},
		"must be an object":    {Verdict: Edit, Action: []byte(`[1]`)},
		"is not JSON":          {Verdict: Edit, Action: []byte(`{"amount":`)},
		"is not UTF-8":         {Verdict: Edit, Action: []byte("{\"a\": \"\xff\"}")},
		"needs the action":     {Verdict: Edit},
		"only to an edit":      {Verdict: Approve, Action: []byte(`{"amount": 1}`)},
		"approve, edit or":     {},
		"reason: is over 4000": {Verdict: Refuse, Reason: strings.Repeat("x", 4001)},
		"is empty":             {Verdict: Edit, Action: []byte(`" "`)},
	} {
		target := a
		if want == "is empty" {
			target = text
		}
		err := g.decide(reviewer, target, d)
		if !errors.As(err, new(*spec.RequestError)) || !strings.Contains(err.Error(), want) || g.status(target) != store.ApprovalPending {
			t.Errorf("got %v and the status %s, want %q and pending", err, g.status(target), want)
		}
	}
}

func TestADecisionThatItsOwnerCannotQueueIsUndone(t *testing.T) {
	g := newGate(t, Options{Store: storetest.SQLite(t)})
	g.Register("test", Owner{Decided: func(context.Context, *store.Tx, *Approval) error { return store.ErrUnavailable }})
	a := g.ask()
	g.want(g.decide(reviewer, a, Decision{Verdict: Approve}), store.ErrUnavailable)
	if g.status(a) != store.ApprovalPending {
		t.Errorf("the status is %s", g.status(a))
	}
}

func TestExpiryIsARefusal(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		g := newGate(t, Options{Store: s})
		check := func(a *Approval) {
			t.Helper()
			if told := receive(t, g.decided); told.ID != a.ID || told.Granted() || told.Status != store.ApprovalExpired {
				t.Errorf("the owner was told that %s is %s", told.ID, told.Status)
			}
		}
		late := g.ask(expiresIn(time.Nanosecond))
		g.want(g.decide(reviewer, late, Decision{Verdict: Approve}), ErrExpired)
		check(late)

		unseen, open := g.ask(expiresIn(time.Nanosecond)), g.ask()
		page, _, err := g.List(t.Context(), reviewer, store.ApprovalFilter{Status: store.ApprovalPending})
		if err != nil || len(page) != 1 || page[0].ID != open.ID {
			t.Errorf("listed %v, %v", page, err)
		}
		check(unseen)

		if !t.Failed() && strings.HasSuffix(t.Name(), "sqlite") { // the queue takes seconds, and has its own tests
			before, _ := s.Served(t.Context())
			g.serve()
			check(g.ask(expiresIn(100 * time.Millisecond)))
			if after, err := s.Served(t.Context()); before || !after {
				t.Errorf("served: %t before a server and %t with one, %v", before, after, err)
			}
		}
	})
}

func TestTheChainSaysWhoDecidedWhat(t *testing.T) {
	g := newGate(t, Options{Store: storetest.SQLite(t)})
	a := g.ask()
	edited, err := g.Decide(t.Context(), reviewer, a.ID, Decision{Verdict: Edit, Action: []byte(`{"amount":7}`), Reason: "private words"})
	g.must(err)
	links, err := g.store.Links(t.Context(), 0, 10)
	g.must(err)
	var entry store.Entry
	g.must(json.Unmarshal([]byte(links[1].Text), &entry))
	if entry.Kind != "approval.edited" || entry.Actor != "finance (tok_2)" || entry.Subject != a.ID ||
		entry.Detail["digest"] != a.Digest || entry.Detail["granted"] != edited.Decision.Digest || edited.Decision.Digest == a.Digest ||
		strings.Contains(links[1].Text, "private words") {
		t.Errorf("the entry is %s", links[1].Text)
	}
}

func TestALinkDecidesOneApprovalAndOpeningItDecidesNothing(t *testing.T) {
	o := store.Options{Home: t.TempDir()}
	g := newGate(t, Options{Store: storetest.Open(t, o)})
	keyOf := func(a *Approval) string {
		link, err := g.Link(t.Context(), a.ID, "the webhook")
		g.must(err)
		u, _ := url.Parse(link)
		if !strings.HasPrefix(link, "https://glovebox.test/approvals/"+a.ID+"?key=gbl_") {
			t.Fatalf("the link is %s", link)
		}
		return u.Query().Get("key")
	}
	open := func(id, key string) error { _, err := g.OpenLink(t.Context(), id, key); return err }
	a, other, late := g.ask(), g.ask(), g.ask(expiresIn(time.Nanosecond))
	key := keyOf(a)
	holder, err := g.OpenLink(t.Context(), a.ID, key)
	g.must(err)
	if g.status(a) != store.ApprovalPending {
		t.Fatal("opening decided")
	}
	g.want(open(other.ID, key), ErrBadLink)
	g.want(open(a.ID, ""), ErrBadLink)
	g.want(open("\x00", key), ErrBadLink)
	g.want(open(late.ID, keyOf(late)), ErrExpired)
	g.want(g.decide(holder, other, Decision{Verdict: Approve}), store.ErrNotFound)
	if page, _, _ := g.List(t.Context(), holder, store.ApprovalFilter{}); len(page) > 0 {
		t.Errorf("a link lists %v", page)
	}

	strict := newGate(t, Options{Store: g.store, RequireSignIn: true})
	_, err = strict.OpenLink(t.Context(), a.ID, key)
	g.want(err, ErrBadLink)
	if link, _ := strict.Link(t.Context(), a.ID, "the webhook"); link != strict.Page(a.ID) {
		t.Errorf("with sign-in required, the link is %s", link)
	}

	g.must(g.decide(holder, a, Decision{Verdict: Approve}))
	g.want(open(a.ID, key), ErrClosed)
}

func TestListsArePagedAndARunTokenSeesOnlyItsOwn(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		g := newGate(t, Options{Store: s})
		odd := "caf\u00e9 \x00 \xff"
		mine := []string{g.ask(func(q *Question) { q.Summary = odd }).ID, g.ask().ID, g.ask().ID}
		g.ask(func(q *Question) { q.AskedBy, q.Owner.ID = reviewer, "flow_2" })
		var seen []string
		for f := (store.ApprovalFilter{Limit: 2}); ; {
			page, next, err := g.List(t.Context(), asker, f)
			g.must(err)
			for _, a := range page {
				seen = append([]string{a.ID}, seen...)
			}
			if f.Before = next; next == "" {
				break
			}
		}
		if !slices.Equal(seen, mine) {
			t.Errorf("saw %v, want %v", seen, mine)
		}

		g.must(s.Write(t.Context(), func(tx *store.Tx) error { return g.Withdraw(t.Context(), tx, "flow_1", asker, RunEnded) }))
		g.want(g.decide(reviewer, &Approval{ID: mine[0]}, Decision{Verdict: Approve}), ErrClosed)
		if page, _, _ := g.List(t.Context(), reviewer, store.ApprovalFilter{Status: store.ApprovalPending}); len(page) != 1 {
			t.Errorf("%d wait after a withdrawal, want 1", len(page))
		}
	})
}
