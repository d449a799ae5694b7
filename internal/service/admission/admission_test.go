package admission

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// arrival is a run that has asked for room.
type arrival struct {
	leave func()
	err   error
}

func (r *arrival) waiting() bool { return r.leave == nil && r.err == nil }

func arrive(ctx context.Context, a *Controller, caller string, memory int64) *arrival {
	r := &arrival{}
	go func() { r.leave, r.err = a.Enter(ctx, caller, Demand{1, memory}, caller == "patient") }()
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
		if used, waiting := a.Load(); used != (Demand{}) || waiting != 0 || len(a.running) != 0 {
			t.Fatalf("left over: %v, %d, %v", used, waiting, a.running)
		}
	})
}

func TestBacklogAlwaysLeavesRoomForANewcomer(t *testing.T) {
	a, all := New(Capacity{Backlog: 100}), 0
	var shares []int
	for range 3 {
		own := 0
		for ; a.CheckBacklog(all, own) == nil; own++ {
			all++
		}
		shares = append(shares, own)
	}
	if !slices.Equal(shares, []int{50, 25, 13}) {
		t.Fatalf("shares: %v", shares)
	}
	wantBusy(t, a.CheckBacklog(100, 0), false)
}
