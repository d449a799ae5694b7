package flow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const victimVariable = "GLOVEBOX_TEST_FLOW_VICTIM"

// TestVictim is the process that the next test kills. It takes a run as far as it
// can, as a reviewer with one verdict, and dies at a given side of a checkpoint.
func TestVictim(t *testing.T) {
	args := strings.Split(os.Getenv(victimVariable), "\n")
	if len(args) != 5 {
		return
	}
	r := rigOn(t, storetest.Open(t, store.Options{Home: args[0], URL: args[1]}), nil)
	left, _ := strconv.Atoi(args[4])
	r.batch, r.atBoundary = 1, func() {
		if left--; left == 0 {
			self, _ := os.FindProcess(os.Getpid())
			r.must(self.Kill())
			select {}
		}
	}
	r.decide(r.follow(args[2]), approval.Verdict(args[3]), "")
}

func TestKilledAtEveryBoundaryARefundIsSentOnceAndOnlyIfApproved(t *testing.T) {
	refunds := []string{"a", "b"}
	for name, lines := range map[string]func(send string) []string{
		"forEach": func(send string) []string {
			return []string{in, request("pay", send+"$item", gated+`, "forEach": "$in.rows"`), "out output", "in > pay > out"}
		},
		"loop": func(send string) []string {
			return []string{in, `ok approval {"items": "$in.rows"}`, loopOver("l", "$ok.items"), request("pay", send+"$l.item", `, "retryEnabled": true`), "out output",
				"in > ok > l:loop > pay > ^l", "l:done > out"}
		},
	} {
		for _, verdict := range []approval.Verdict{approval.Approve, approval.Refuse} {
			t.Run(name+"/"+string(verdict), func(t *testing.T) {
				t.Parallel()
				storetest.EachPlace(t, func(t *testing.T, place store.Options) {
					r, cutOffs := rigOn(t, storetest.Open(t, place), nil), 0
					for boundary, killed := 1, true; killed; boundary++ {
						s := newSite(t, nil)
						id := r.start(Request{Workflow: load(t, lines("curl "+s.URL+" -d ")...), Body: []byte(`{"rows": ["a", "b"]}`)})
						r.must(r.requeue(t.Context(), id, r.Store.Owner()))
						victim := exec.Command(os.Args[0], "-test.run=^TestVictim$")
						victim.Env = []string{"TMPDIR=" + t.TempDir(), victimVariable + "=" + strings.Join([]string{place.Home, place.URL, id, string(verdict), strconv.Itoa(boundary)}, "\n")}
						output, err := victim.CombinedOutput()
						if killed = err != nil; killed && len(output) > 0 {
							t.Fatalf("boundary %d: %v\n%s", boundary, err, output)
						}
						result := r.pickUp(id, s, verdict, &cutOffs)
						if verdict == approval.Approve {
							r.want(result, StatusSuccess)
							s.want(t, refunds...)
							if name == "forEach" {
								r.wantOutcome(id, "sent", "sent", "sent")
							}
						} else {
							r.want(result, StatusRefused)
							s.want(t)
						}
					}
					r.wantSoundRecord(place)
					// Each request can be cut off just before it is sent, and just after.
					if verdict == approval.Approve && cutOffs != 2*len(refunds) {
						t.Errorf("a person was asked about %d cut-off requests", cutOffs)
					}
				})
			})
		}
	}
}

// pickUp finishes a run as a person would, who can see what the site has received.
func (r rig) pickUp(id string, s *site, verdict approval.Verdict, cutOffs *int) *Result {
	result := r.follow(id)
	for result.Status == StatusPending {
		a := r.question(result)
		switch {
		case a.Kind != approval.KindInterrupted:
			s.want(r.t)
			result = r.decide(result, verdict, "")
			continue
		case slices.ContainsFunc(s.got(), func(body string) bool { return strings.HasSuffix(a.Summary, " "+body) }):
			result = r.decide(result, approval.Edit, `{"repeat": false}`)
		default:
			result = r.decide(result, approval.Approve, "")
		}
		*cutOffs++
	}
	return result
}

// serve makes a rig a server until the test ends.
func (r rig) serve() rig {
	stopFlows := r.Serve(r.t.Context())
	stopJobs, err := r.Store.StartJobs(r.t.Context(), slog.New(slog.DiscardHandler))
	r.must(err)
	r.t.Cleanup(func() { stopJobs(context.Background()); stopFlows(context.Background()) })
	return r
}

func (r rig) await(id string, status string) *Result {
	r.t.Helper()
	_, err := r.Await(r.t.Context(), admin, id, 2*time.Minute, nil, func(head store.FlowRun) bool { return head.Status == status })
	r.must(err)
	result := r.get(id)
	r.want(result, status)
	return result
}

func TestAServerTakesOverAndALongWaitHoldsNoProcess(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		t.Parallel()
		gone, err := store.Open(t.Context(), place)
		if err != nil {
			t.Fatal(err)
		}
		first := rigOn(t, gone, nil)
		sleeper := first.start(Request{Workflow: load(t, `w wait {"duration": 7000}`, say("out", "woke"), "w > out")})
		first.must(first.Advance(t.Context(), sleeper))
		if head := first.get(sleeper); head.Status == StatusRunning || head.Owner != "" {
			t.Errorf("a long wait is %s, held by %q", head.Status, head.Owner)
		}
		abandoned := first.start(Request{Workflow: load(t, "ok approval", say("out", "done"), "ok > out")})
		first.must(gone.Close())

		r := rigOn(t, storetest.Open(t, place), nil).serve()
		_, err = r.Approvals.Decide(t.Context(), reviewer, r.question(r.await(abandoned, StatusPending)).ID, approval.Decision{Verdict: approval.Approve})
		r.must(err)
		r.await(abandoned, StatusSuccess)
		r.await(sleeper, StatusSuccess)
	})
}

func TestCancelStopsAStepInAnotherProcess(t *testing.T) {
	place, arrived := store.Options{Home: t.TempDir()}, make(chan struct{})
	s := newSite(t, func(_ http.ResponseWriter, r *http.Request, _ string) { close(arrived); <-r.Context().Done() })
	r, other := rigOn(t, storetest.Open(t, place), nil), rigOn(t, storetest.Open(t, place), nil)
	id := r.start(Request{Workflow: load(t, request("slow", "curl "+s.URL+" -d x", ""), "out output", "slow > out")})
	go func() {
		<-arrived
		if err := other.Cancel(t.Context(), reviewer, id); !errors.Is(err, runs.ErrForbidden) {
			t.Errorf("a reviewer's cancel: %v", err)
		}
		if err := other.Cancel(t.Context(), asker, id); err != nil {
			t.Error(err)
		}
	}()
	result := r.follow(id)
	if r.want(result, StatusCanceled); statuses(result, "out") != "" || !strings.Contains(fmt.Sprint(result.Warnings), "unknown") {
		t.Errorf("got %+v", result)
	}
}

func TestARunKeepsItsVersion(t *testing.T) {
	r := newRig(t)
	version := func(text string) int { return r.save("reply", "ok approval", say("out", text), "ok > out").Version }
	first, same := version("one"), version("one")
	open := r.follow(r.start(Request{Name: "reply"}))
	if second := version("two"); first != 1 || same != 1 || second != 2 {
		t.Errorf("the versions are %d, %d and %d", first, same, second)
	}
	r.want(r.decide(r.follow(r.start(Request{Name: "reply"})), approval.Approve, ""), StatusSuccess, "two")
	r.must(r.Remove(t.Context(), admin, "reply"))
	r.want(r.decide(open, approval.Approve, ""), StatusSuccess, "one")

	_, err := r.Store.Prune(t.Context(), time.Now().Add(time.Hour), 0, "test")
	r.must(err)
	if _, err := r.Get(t.Context(), admin, open.ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("after pruning: %v", err)
	}
}

func TestCronFiresOnceSkipsWhileOpenAndRecordsWhatItMissed(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		r := rigOn(t, s, nil)
		saved := r.save("daily", `c cron {"cronExpression": "30 9 * * *", "timezone": "Asia/Kolkata"}`, "ok approval", "c > ok")
		tick := func(late time.Duration) {
			ticks, err := s.FlowTicks(t.Context(), "daily")
			r.must(err)
			if at := ticks[0].Due.UTC(); at.Hour() != 4 || at.Minute() != 0 {
				t.Fatalf("the tick is due at %s", at)
			}
			for range 2 { // as two servers would
				r.must(r.tick(t.Context(), ticks[0], ticks[0].Due.Add(late)))
			}
		}
		tick(time.Second)
		tick(time.Second)
		tick(50 * time.Hour)
		started, err := r.List(t.Context(), admin, store.FlowRunFilter{Limit: 10})
		r.must(err)
		listing, err := r.Listing(t.Context(), saved)
		r.must(err)
		if l := listing.Lapses; len(started) != 1 || len(l) != 2 || l[0].Reason != "missed" || l[0].Ticks != 3 || l[1].Reason != "skipped" {
			t.Errorf("%d runs, and the lapses %+v", len(started), l)
		}
	})
}

func TestADailyTickComesOnceWhenTheClocksChange(t *testing.T) {
	for zone, hour := range map[string]int{"Europe/Oslo": 2, "America/New_York": 1, "America/Chicago": 2} {
		w := load(t, fmt.Sprintf(`c cron {"cronExpression": "30 %d * * *", "timezone": %q}`, hour, zone))
		s, start := scheduleOf(w.nodes[0]), time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
		if missed, _, _ := ticksUpTo(s, s.Next(start), start.AddDate(0, 0, 200)); missed.Ticks != 200 {
			t.Errorf("%s: %d ticks in 200 days", zone, missed.Ticks)
		}
		if missed, _, _ := ticksUpTo(s, s.Next(start), start.AddDate(1, 0, 0)); missed.Ticks != 365 {
			t.Errorf("%s: %d ticks in a year", zone, missed.Ticks)
		}
	}
}

func TestAServerRunsASchedule(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve()
	r.save("often", `c cron {"cronExpression": "@every 1s"}`, in, say("out", "$in.triggered_by"), "in > out")
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if ended, _ := r.List(t.Context(), admin, store.FlowRunFilter{Status: StatusSuccess, Limit: 1}); len(ended) > 0 {
			r.want(r.get(ended[0].ID), StatusSuccess, `"result":"cron"`)
			return
		}
	}
	t.Fatal("no tick started a run")
}

func TestAStoppingServerEndsTheRequestInHandAndLeavesTheRest(t *testing.T) {
	r, stopped := newRig(t), make(chan struct{})
	stop := r.Serve(t.Context())
	s := newSite(t, func(_ http.ResponseWriter, _ *http.Request, body string) {
		if body == "a" {
			go func() { stop(t.Context()); close(stopped) }()
			for !r.stopping.Load() {
				time.Sleep(time.Millisecond)
			}
		}
	})
	id, _, err := r.Launch(t.Context(), asker, Request{Workflow: load(t, request("pay", "curl "+s.URL+" -d $item", `, "forEach": "$array('a', 'b')"`))})
	r.must(err)
	<-stopped
	s.want(t, "a")
	r.want(rigOn(t, r.Store, nil).follow(id), StatusSuccess)
	s.want(t, "a", "b")
}
