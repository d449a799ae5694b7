//go:build linux

package main

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// faulty is a server whose writes are made to fail at one step after another.
type faulty struct {
	*site
	srv  *server
	app  apitest.Client
	db   *sql.DB
	host *httptest.Server
	// received counts the requests that the host has had, and refusals the errors that callers were given.
	received, refusals atomic.Int64
	// beforeCall makes sure of a fault that is due.
	beforeCall func()
	// poll is how often the chain is looked at while a fault is armed.
	poll time.Duration
}

// call repeats a request until it is taken. Each refusal must name the record or the disk, and say when to try again.
func (f *faulty) call(c apitest.Client, route, body string, into any) {
	f.t.Helper()
	apitest.Until(f.t, route, func() bool {
		f.beforeCall()
		resp, err := c.Send(route, strings.NewReader(body))
		f.must(err)
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		if resp.StatusCode/100 == 2 {
			f.must(json.Unmarshal(text, into))
			return true
		}
		if f.refusals.Add(1); resp.StatusCode != 503 || resp.Header.Get("Retry-After") == "" || !regexp.MustCompile("record|disk").Match(text) {
			f.t.Fatalf("%s: %s %s", route, resp.Status, text)
		}
		time.Sleep(100 * time.Millisecond)
		return false
	})
}

func (f *faulty) approve(id string) {
	f.call(f.srv.Client, "POST /v1/approvals/"+id+"/approve", "", new(store.Approval))
}

const copyInput = `"code": "import time; time.sleep(.1); open('out', 'w').write(open('in').read())", "files": [{"path": "in", "content_base64": "NDI="}]`

// ended returns a run once it has ended, having checked that it gives its file or says why it has none.
func (f *faulty) ended(id string) (run store.Run) {
	apitest.Until(f.t, "the run's end", func() bool { f.call(f.app, "GET /v1/runs/"+id+"?wait=5", "", &run); return !run.Open() })
	if run.Status == "ok" {
		f.wantAnswer(f.app, 200, "GET /v1/runs/"+id+"/files/out", "", "42")
	} else if !regexp.MustCompile("recorded|disk").MatchString(fmt.Sprint(run.Warnings)) {
		f.t.Errorf("the run is %s: %q", run.Status, run.Warnings)
	}
	return run
}

// faultScenarios each do one thing to its end, as a caller who tries again would.
var faultScenarios = map[string]func(*faulty){
	"run": func(f *faulty) {
		var answered store.Run
		if f.call(f.app, "POST /v1/runs", "{"+copyInput+"}", &answered); f.ended(answered.ID).Status != answered.Status {
			f.t.Errorf("the record does not have the answer, which was %s", answered.Status)
		}
	},
	"held run": func(f *faulty) {
		var held store.Run
		f.call(f.app, "POST /v1/runs", `{"profile": "gated", `+copyInput+"}", &held)
		f.approve(held.Approval)
		f.ended(held.ID)
	},
	"approved request": func(f *faulty) {
		var run flow.Result
		before := f.received.Load()
		f.call(f.app, "POST /v1/flows/pay/runs?async=true", "{}", &run)
		apitest.Until(f.t, "the workflow's end", func() bool {
			for _, id := range run.Approvals {
				var a store.Approval
				if f.call(f.app, "GET /v1/approvals/"+id, "", &a); a.Status != store.ApprovalPending {
					continue
				} else if a.Kind == "interrupted" && f.received.Load() > before { // the person has looked at the host
					f.call(f.srv.Client, "POST /v1/approvals/"+id+"/edit", `{"action": {"repeat": false}}`, &a)
				} else {
					f.approve(id)
				}
			}
			f.call(f.app, "GET /v1/flow-runs/"+run.ID, "", &run)
			return !run.EndedAt.IsZero()
		})
		if sent := f.received.Load() - before; run.Status != "success" || sent != 1 {
			f.t.Errorf("the workflow is %s, and sent %d requests: %s", run.Status, sent, run.Outputs)
		}
	},
	"apply": func(f *faulty) {
		p := project{f.site, filepath.Join(filepath.Dir(f.home), "project")}
		var want string
		// The command may fail before it runs, or after. Then its changes are recovered, and wait like any others.
		apitest.Until(f.t, "the command", func() bool {
			f.beforeCall()
			want = store.NewID("file")
			out, err := p.command("exec", "--dir", p.dir, "--", "sh", "-c", "echo 1 >"+want+"a && echo 2 >"+want+"b && echo ran").CombinedOutput()
			if err != nil && f.refusals.Add(1) > 0 && !regexp.MustCompile("store|disk|space").Match(out) {
				f.t.Fatalf("%v: %q", err, out)
			}
			return bytes.Contains(out, []byte("ran\n"))
		})
		apitest.Until(f.t, "the changes to be applied, and that to be in the record", func() bool {
			var all struct{ Approvals []store.Approval }
			f.call(f.srv.Client, "GET /v1/approvals?status=all", "", &all)
			settled := true
			for _, a := range all.Approvals {
				if settled = settled && (a.Outcome != nil || a.Status == store.ApprovalWithdrawn); a.Status == store.ApprovalPending {
					f.approve(a.ID)
				}
			}
			return settled && strings.Contains(p.files(), want+"a=1 "+want+"b=2")
		})
	},
}

func (f *faulty) entries() (n int) {
	_ = f.db.QueryRow("SELECT max(seq) FROM audit").Scan(&n) // a full disk can fail this too, and it is asked again
	return n
}

// eachStep runs a scenario again and again, with a fault that begins one entry of the audit chain later each time.
// Arm is told the number of the first entry that should fail. It returns what keeps the fault up, and what ends it.
func (f *faulty) eachStep(scenario func(*faulty), arm func(entry int) (keepUp, heal func())) {
	step := 0
	for reached := true; reached && !f.t.Failed(); step++ {
		entry := f.entries() + step + 1
		keepUp, heal := arm(entry)
		over, healed := make(chan struct{}), make(chan struct{})
		var mu sync.Mutex
		up := true
		f.beforeCall = func() {
			mu.Lock()
			defer mu.Unlock()
			if up && f.entries() >= entry-1 {
				keepUp()
			}
		}
		go func() {
			defer close(healed)
			defer func() { mu.Lock(); defer mu.Unlock(); up = false; heal() }()
			// The fault ends once the chain has stood still for a while. One transaction may have several entries.
			// On a busy host a caller can take longer than that to get going, so the first fault waits to be met.
			still := func() time.Duration {
				if step == 0 && f.refusals.Load() == 0 {
					return 20 * time.Second
				}
				return 800 * time.Millisecond
			}
			for seen, since := 0, time.Now(); seen < entry-3 || time.Since(since) < still(); f.beforeCall() {
				select {
				case <-over:
					return
				case <-time.After(f.poll):
				}
				if now := f.entries(); now > seen {
					seen, since = now, time.Now()
				}
			}
		}()
		func() {
			defer func() { close(over); <-healed }()
			scenario(f)
		}()
		apitest.Until(f.t, "the server to recover", func() bool {
			resp, err := f.srv.Send("GET /healthz", nil)
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == 200 && len(f.srv.List("status=running")) == 0
		})
		reached = f.entries() >= entry
	}
	if f.run("audit", "verify"); step < 3 || f.refusals.Load() == 0 {
		f.t.Errorf("in %d steps, callers met %d faults", step, f.refusals.Load())
	}
}

func newFaulty(t *testing.T, o store.Options, folder string) *faulty {
	f := &faulty{poll: 2 * time.Millisecond}
	f.host = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.received.Add(1) }))
	t.Cleanup(f.host.Close)
	o.Home = filepath.Join(folder, "home")
	if err := errors.Join(os.Mkdir(o.Home, 0o700), os.Mkdir(filepath.Join(folder, "project"), 0o755)); err != nil {
		t.Fatal(err)
	}
	f.site = newSite(t, o, fmt.Sprintf("[kept]\nreserve = \"1m\"\n[profiles.gated]\nrequire_approval = true\n[profiles.online]\nallow = [%q]\n", f.host.Listener.Addr())+quickProbe)
	f.srv = f.serve("--pool", "0")
	f.app, f.db = f.client(f.srv, "app"), storetest.Raw(t, o)
	f.srv.Call(201, "POST /v1/flows?name=pay&profile=online", `{"nodes": [{"id": "pay", "type": "http", "data": {"requireApproval": true, "curl": "curl `+f.host.URL+` -d 1"}}]}`)
	return f
}

// together runs a test for each scenario at once, since they mostly wait for the server to come round.
func together(t *testing.T, test func(*testing.T, func(*faulty))) {
	var all sync.WaitGroup
	for name, scenario := range faultScenarios {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, scenario) }) })
	}
	all.Wait()
}

func TestTheStoreFailsAtEachStep(t *testing.T) {
	t.Parallel()
	together(t, func(t *testing.T, scenario func(*faulty)) {
		storetest.EachPlace(t, func(t *testing.T, o store.Options) {
			f := newFaulty(t, o, t.TempDir())
			f.poll = 50 * time.Millisecond // the database begins this fault by itself, at the exact entry
			arm, heal := "CREATE TRIGGER fault BEFORE INSERT ON audit WHEN NEW.seq >= %d BEGIN SELECT RAISE(FAIL, 'a fault'); END", "DROP TRIGGER fault"
			if o.URL != "" {
				arm, heal = "ALTER TABLE audit ADD CONSTRAINT fault CHECK (seq < %d) NOT VALID", "ALTER TABLE audit DROP CONSTRAINT fault"
			}
			f.eachStep(scenario, func(entry int) (func(), func()) {
				_, err := f.db.Exec(fmt.Sprintf(arm, entry))
				f.must(err)
				return func() {}, func() {
					if _, err := f.db.Exec(heal); err != nil {
						t.Error(err)
					}
				}
			})
		})
	})
}

func TestTheDiskFillsAtEachStep(t *testing.T) {
	t.Parallel()
	together(t, func(t *testing.T, scenario func(*faulty)) {
		disk := smallDisk(t, "200m") // which has the project too
		newFaulty(t, store.Options{}, disk).eachStep(scenario, func(int) (func(), func()) {
			return func() { fill(disk) }, func() { os.Remove(filepath.Join(disk, "filler")) }
		})
	})
}
