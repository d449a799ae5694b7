package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

// arrival is a run that has asked for room.
type arrival struct {
	leave func()
	err   error
}

func (r *arrival) waiting() bool { return r.leave == nil && r.err == nil }

// token returns the same caller for the same name.
func token(name string) store.Caller {
	return store.Caller{ID: "tok_" + store.Digest([]byte(name))[:32], Name: name}
}

func arrive(ctx context.Context, a *Controller, caller string, memory int64) *arrival {
	r := &arrival{}
	go func() { r.leave, r.err = a.Enter(ctx, token(caller), Demand{1, memory}, caller == "patient") }()
	synctest.Wait()
	return r
}

func (r *arrival) end() {
	r.leave()
	synctest.Wait()
}

func wantBusy(t *testing.T, err error, own bool) {
	t.Helper()
	if busy := (*BusyError)(nil); !errors.As(err, &busy) || busy.Own != own || busy.RetryAfter <= 0 {
		t.Fatalf("got %#v, want busy with Own %v", err, own)
	}
}

func TestGreedyCallerCannotStarveAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(Capacity{Sandboxes: 1, Queue: 3})
		var greedy []*arrival
		for range 5 {
			greedy = append(greedy, arrive(t.Context(), a, "greedy", 1))
		}
		wantBusy(t, greedy[4].err, true)

		modest := arrive(t.Context(), a, "modest", 1)
		wantBusy(t, greedy[3].err, true) // it gave up its place in the full queue
		greedy[0].end()
		greedy[1].end() // they take turns, and the greedy one was there first
		if modest.leave == nil || !greedy[2].waiting() {
			t.Fatalf("the modest caller was not served next: %+v", modest)
		}
	})
}

func TestMemoryBudgetHoldsAndLargeRunsAreNotPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(Capacity{Sandboxes: 10, Memory: 100, Queue: 10})
		first, large, small := arrive(t.Context(), a, "a", 60), arrive(t.Context(), a, "b", 100), arrive(t.Context(), a, "c", 10)
		if !large.waiting() || !small.waiting() {
			t.Fatal("the budget was overrun, or the large run passed over")
		}
		first.end()
		if large.leave == nil || !small.waiting() {
			t.Fatal("the large run did not get the whole budget")
		}
		if bad := (*spec.RequestError)(nil); !errors.As(arrive(t.Context(), a, "d", 101).err, &bad) {
			t.Fatal("a run that can never fit was not refused")
		}
	})
}

func TestWaitingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(Capacity{Sandboxes: 1, Queue: 2, Wait: time.Minute})
		ctx, leave := context.WithCancel(t.Context())
		running, leaver := arrive(t.Context(), a, "a", 1), arrive(ctx, a, "b", 1)
		late, patient := arrive(t.Context(), a, "c", 1), arrive(t.Context(), a, "patient", 1)
		wantBusy(t, arrive(t.Context(), a, "d", 1).err, false)

		leave()
		time.Sleep(time.Hour)
		synctest.Wait()
		wantBusy(t, late.err, false)
		if !errors.Is(leaver.err, context.Canceled) || !patient.waiting() {
			t.Fatalf("leaver: %v, patient: %+v", leaver.err, patient)
		}
		a.Close()
		running.end()
		wantBusy(t, patient.err, false)
		if q := &a.sandboxes; q.used != (holding{}) || len(q.waiters)+len(q.held) != 0 {
			t.Fatalf("left over: %v, %v, %v", q.used, q.waiters, q.held)
		}
	})
}

func TestBacklogAlwaysLeavesRoomForANewcomer(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		a := New(Capacity{Backlog: 20})
		queue := func(caller store.Caller) error {
			return s.Write(t.Context(), func(tx *store.Tx) error {
				run := &store.Run{Caller: caller, Request: &store.RunInputs{}, Result: spec.Result{ID: store.NewID("run"), Status: spec.StatusQueued}}
				return cmp.Or(a.CheckBacklog(t.Context(), tx, caller, false), tx.SaveRun(t.Context(), run, "test"))
			})
		}
		shares := make([]int, 6)
		var err error
		for i := range shares {
			for err = queue(token(strconv.Itoa(i))); err == nil; err = queue(token(strconv.Itoa(i))) {
				shares[i]++
			}
		}
		if !slices.Equal(shares, []int{10, 5, 3, 1, 1, 0}) {
			t.Fatalf("shares: %v", shares)
		}
		wantBusy(t, err, false)
	})
}

func TestATokenAtItsQuotaHoldsNobodyElseUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quotas := map[string]config.Quota{"few": {Sandboxes: 1}, "small": {Memory: 30}}
		a := New(Capacity{Sandboxes: 10, Memory: 100, Queue: 10, Wait: time.Minute, Quota: func(name string) config.Quota { return quotas[name] }})
		first, second := arrive(t.Context(), a, "few", 10), arrive(t.Context(), a, "few", 10)
		arrive(t.Context(), a, "small", 20)
		more, other := arrive(t.Context(), a, "small", 20), arrive(t.Context(), a, "other", 10)
		if !second.waiting() || !more.waiting() || other.leave == nil {
			t.Fatalf("over quota: %+v, %+v; another token: %+v", second, more, other)
		}
		first.end()
		time.Sleep(time.Hour)
		synctest.Wait()
		if wantBusy(t, more.err, true); second.leave == nil || !strings.Contains(more.err.Error(), "quota.memory") {
			t.Fatalf("%+v, %v", second, more.err)
		}
	})
}

func TestWorkIsSharedAndTheLargestPieceStillGetsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mib = 1 << 20
		a := New(Capacity{Workflows: 6, WorkMemory: 100 * mib})
		now, cancel := context.WithCancel(t.Context())
		cancel()
		try := func(caller string, memory int64) *Room {
			room, _ := a.Begin(now, token(caller), Work{Workflow: true, Memory: memory, Patient: true})
			return room
		}
		huge := try("greedy", 1000*mib)
		if huge == nil || try("greedy", 2*mib) != nil {
			t.Fatal("the largest piece must be admitted, and by itself")
		}
		go a.Begin(t.Context(), token("waiting"), Work{Memory: 70 * mib, Patient: true}) //nolint:errcheck // it only stands in the way
		synctest.Wait()
		modest := try("modest", 10*mib)
		if modest == nil || !modest.Grow(10*mib) || modest.Grow(10*mib) {
			t.Fatal("another caller has the rest, and no more")
		}
		huge.Leave()
		modest.Leave()
		places := 0
		for try("greedy", 1) != nil {
			places++
		}
		if places != 4 || try("modest", 1) == nil {
			t.Fatalf("one caller got %d of 6 places, or left none", places)
		}
	})
}

func TestTheLastPlaceIsKeptOnlyWhileAnotherCallerIsActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(Capacity{Sandboxes: 3, Queue: 10})
		arrive(t.Context(), a, "modest", 1).end()
		arrive(t.Context(), a, "greedy", 1)
		arrive(t.Context(), a, "greedy", 1)
		third, modest := arrive(t.Context(), a, "greedy", 1), arrive(t.Context(), a, "modest", 1)
		if modest.end(); !third.waiting() || !a.Heavy(token("greedy").ID) {
			t.Fatal("the greedy caller got the last place")
		}
		time.Sleep(2 * sharedFor)
		if synctest.Wait(); third.leave == nil {
			t.Fatal("a place is left unused")
		}
	})
}

func TestATokensOpenCallsAreBounded(t *testing.T) {
	a := New(Capacity{Requests: 1})
	first, second := a.NewCall(), a.NewCall()
	if err := cmp.Or(first.Open(token("app")), a.NewCall().Open(token("other"))); err != nil {
		t.Fatal(err)
	}
	wantBusy(t, second.Open(token("app")), true)
	second.Close()
	if first.Close(); a.NewCall().Open(token("app")) != nil {
		t.Error("a call that has ended still counts")
	}
}
