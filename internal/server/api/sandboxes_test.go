package api_test

import (
	"bufio"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

func keeping() config.Kept {
	k := config.DefaultKept()
	k.Idle.Duration, k.MaxAge.Duration, k.PerToken, k.Reserve = time.Hour, time.Hour, 2, 0
	return k
}

func only(p runs.Profile) func(string) (runs.Profile, error) {
	return func(string) (runs.Profile, error) { return p, nil }
}

// box is a client of one kept sandbox, whose routes it takes as relative to that.
type box struct {
	apitest.Client
	id string
}

func keep(c apitest.Client, body string) box {
	c.T.Helper()
	return box{id: apitest.JSON[store.Sandbox](c, 201, "POST /v1/sandboxes", body).ID}.as(c)
}

func (b box) as(c apitest.Client) box {
	c.URL += "/v1/sandboxes/" + b.id
	return box{c, b.id}
}

func (b box) want(status int, route, body, words string) {
	b.T.Helper()
	if text, _ := b.Call(status, route, body); !strings.Contains(text, words) {
		b.T.Fatalf("%s %s: got %.800s, want %s", route, body, text, words)
	}
}

func (b box) run(code, words string) {
	b.T.Helper()
	b.want(200, "POST /runs", apitest.Code(code), words)
}

// occupy returns once a call is running in the sandbox, which it does until hangUp.
func (b box) occupy() (hangUp func()) {
	const code = "import time; print('up', flush=True); time.sleep(600)"
	resp, err := b.Send("POST /runs", strings.NewReader(apitest.Code(code)), "Accept", "text/event-stream") //nolint:bodyclose // hangUp does
	must(b.T, err)
	for lines := bufio.NewScanner(resp.Body); lines.Scan() && lines.Text() != "event: stdout"; {
	}
	return func() { resp.Body.Close() }
}

func (b box) awaitEnd() {
	apitest.Until(b.T, "the end", func() bool {
		return apitest.JSON[store.Sandbox](b.Client, 200, "GET ", "").Status == store.SandboxEnded
	})
}

func TestAKeptSandboxOnEveryEngine(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		s := serve(t, options{Runner: runner, Kept: keeping(), Profile: only(runs.Profile{Name: "p", Policy: policy})})
		b := keep(s.Client, `{"files": [{"path": "a", "content_base64": "NDA="}], "env": {"N": "2"}, "limits": {"memory_bytes": 268435456}}`)
		b.run("import os; x = int(open('a').read()) + int(os.environ['N'])", `"status":"ok"`)
		b.run("1/0", "ZeroDivisionError")
		b.want(200, "POST /runs", `{"code": "while True: pass", "limits": {"timeout_ms": 300}}`, `"status":"timeout"`)
		b.run("x", `"text/plain":"42"`)

		b.Call(204, "PUT /files/d/%C3%A9%20b", "\xef\xbb\xbf\r\n\xff")
		b.want(200, "GET /files/d/%C3%A9%20b", "", "\xef\xbb\xbf\r\n\xff")
		b.want(200, "GET /files", "", `"path":"d/é b","size":6`)
		b.Call(404, "GET /files/none", "")
		b.Call(422, "PUT /files/..%2Fup", "")
		b.run("os.symlink('/etc/passwd', 'link')", `"status":"ok"`)
		b.Call(422, "GET /files/link", "")

		b.run("y = b'x' * (400 << 20)", `"status":"out_of_memory"`)
		b.want(410, "POST /runs", apitest.Code("x"), "out_of_memory")
	})
}

func TestAFileThatDoesNotFitLosesNothing(t *testing.T) {
	t.Parallel()
	b := keep(serve(t, options{Kept: keeping()}).Client, `{"limits": {"scratch_bytes": 1048576}}`)
	b.Call(204, "PUT /files/a", "old")
	b.want(422, "PUT /files/a", strings.Repeat("x", 2<<20), "do not fit")
	b.want(200, "GET /files", "", `[{"path":"a","size":3,`)
}

func TestACallAfterTheInterpreterDiedRunsNothing(t *testing.T) {
	t.Parallel()
	b := keep(serve(t, options{Kept: keeping()}).Client, "")
	// The child outlives the call, kills the interpreter when told to, and says when that has been reaped.
	b.run(`import subprocess
subprocess.Popen("until [ -e go ]; do sleep .01; done; sleep .5; kill -9 $PPID; while kill -0 $PPID; do sleep .01; done; touch dead", shell=True)`, `"status":"ok"`)
	b.Call(204, "PUT /files/go", "")
	apitest.Until(t, "the death", func() bool { text, _ := b.Call(200, "GET /files", ""); return strings.Contains(text, "dead") })
	b.want(410, "POST /runs", apitest.Code("1"), "interpreter died")
}

func TestAKeptSandboxIsFrozenBetweenCalls(t *testing.T) {
	t.Parallel()
	b := keep(serve(t, options{Kept: keeping()}).Client, "")
	b.run(`import threading, time
ticks = []
def tick():
    while True:
        ticks.append(time.monotonic())
        time.sleep(0.005)
threading.Thread(target=tick).start()`, `"status":"ok"`)
	time.Sleep(2 * time.Second)
	b.run("time.sleep(0.1); max(b - a for a, b in zip(ticks, ticks[1:])) > 1", `"text/plain":"True"`)
}

func TestAKeptSandboxBelongsToItsToken(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		s := serve(t, options{Store: st, Kept: keeping()})
		b, other := keep(s.as("owner", store.RoleRun), ""), s.as("other", store.RoleRun)
		b.run("x = 42", `"parent":"`+b.id)
		for _, route := range []string{"POST /runs", "PUT /files/a", "GET /files/a", "GET /files", "GET ", "DELETE "} {
			b.as(other).Call(404, route, apitest.Code("x = 0"))
			box{id: "sbx_%00"}.as(other).Call(404, route, apitest.Code("x = 0"))
			if strings.Contains(route, "/") {
				b.as(s.Client).Call(403, route, apitest.Code("x = 0"))
			}
		}
		box{Client: other}.want(200, "GET /v1/sandboxes", "", `"sandboxes":[]`)
		box{Client: s.Client}.want(200, "GET /v1/sandboxes", "", b.id)
		b.run("x", `"text/plain":"42"`)

		b.as(s.Client).Call(204, "DELETE ", "")
		b.want(410, "GET /files", "", "deleted by admin")
		b.Call(204, "DELETE ", "")
		b.as(other).Call(404, "GET /files", "")
	})
}

func TestAKeptSandboxTakesOneCallAtATime(t *testing.T) {
	t.Parallel()
	s := serve(t, options{Kept: keeping()})
	b := keep(s.Client, "")
	b.run("x = 42", `"status":"ok"`)
	hangUp := b.occupy()
	b.want(409, "POST /runs", apitest.Code("x = 0"), "one call at a time")
	b.Call(200, "GET /files", "")
	hangUp()
	apitest.Until(t, "the sandbox to come free", func() bool {
		resp, err := b.Send("POST /runs", strings.NewReader(apitest.Code("pass")))
		must(t, err)
		return resp.Body.Close() == nil && resp.StatusCode != 409
	})
	b.run("x", `"text/plain":"42"`)

	defer b.occupy()()
	b.Call(204, "DELETE ", "")
	if calls := s.List("parent=" + b.id); len(calls) != 5 || calls[0].Status != sandbox.StatusCanceled {
		t.Errorf("the record has %+v", calls)
	}
}

func TestAKeptSandboxExpires(t *testing.T) {
	t.Parallel()
	idle, old := keeping(), keeping()
	idle.Idle.Duration, old.MaxAge.Duration = time.Second, time.Second
	for words, bounds := range map[string]config.Kept{"no call for 1s": idle, "maximum age of 1s": old} {
		s := serve(t, options{Kept: bounds})
		b := keep(s.Client, "")
		if bounds == idle {
			b.run("import time; time.sleep(1.2)", `"status":"ok"`) // a long call is not idleness
		}
		b.awaitEnd()
		b.want(410, "POST /runs", apitest.Code("1"), words)
		s.AwaitMetric("glovebox_memory_reserved_bytes 0")
	}
}

func TestKeptSandboxesCountAgainstTheBudget(t *testing.T) {
	t.Parallel()
	bounds := keeping()
	bounds.PerToken = 8
	s := serve(t, options{Kept: bounds, Capacity: admission.Capacity{Sandboxes: 2, Memory: 512 << 20, Queue: 8}})
	const small = `{"profile": "small"}`
	s.Call(422, "POST /v1/sandboxes", "")
	boxes := []box{keep(s.Client, small), keep(s.Client, small)}
	box{Client: s.Client}.want(429, "POST /v1/sandboxes", small, "this token's 2 kept sandboxes have taken its share")
	boxes = append(boxes, keep(s.as("other", store.RoleRun), small))
	box{Client: s.as("late", store.RoleRun)}.want(503, "POST /v1/sandboxes", small, "other tokens' have 384MiB, and this one's 0B")

	large := s.Start("pass")
	s.AwaitMetric("glovebox_queue_length 1")
	s.Call(200, "POST /v1/runs", `{"code": "pass", "profile": "small"}`) // neither waits behind the large one
	for _, b := range boxes {
		b.run("pass", `"status":"ok"`)
		b.Call(204, "DELETE ", "")
	}
	if run := s.Wait(large); run.Status != sandbox.StatusOK {
		t.Errorf("the run that waited for the memory is %s", run.Status)
	}
}

func TestAKeptSandboxIsNoWayRoundThePolicyOrTheRecord(t *testing.T) {
	t.Parallel()
	held := serve(t, options{Kept: keeping(), Profile: only(runs.Profile{Name: "held", Policy: sandbox.Strict(), RequireApproval: true})})
	box{Client: held.Client}.want(403, "POST /v1/sandboxes", "", "needs approval")

	s := serve(t, options{Kept: keeping()})
	s.Call(422, "POST /v1/sandboxes", apitest.Code("1"))
	b := keep(s.Client, `{"profile": "small"}`)
	for _, more := range []string{`"profile": "online"`, `"allow": []`, `"requirements": ["x"]`, `"env": {"A": ""}`, `"limits": {"pids": 9}`,
		`"limits": {"memory_bytes": 99999999}`, `"limits": {"timeout_ms": 30000}`} {
		b.Call(422, "POST /runs", `{"code": "1", `+more+`}`)
	}
	b.Call(204, "PUT /files/a", "kept")
	b.Call(200, "GET /files/a", "")
	for range 2 {
		b.Call(200, "POST /runs", apitest.Code("1"), "Idempotency-Key", "once")
	}
	b.Call(204, "DELETE ", "")
	calls, root := s.List("parent="+b.id), box{Client: s.Client}
	if len(calls) != 2 {
		t.Fatalf("the record has %+v", calls)
	}
	root.want(200, "GET /v1/runs/"+calls[1].ID+"/inputs/a", "", "kept")
	for _, kind := range []string{"sandbox.created", "sandbox.file_read", "sandbox.ended"} {
		root.want(200, "GET /v1/audit", "", kind)
	}
}

func TestAnotherProcessKnowsWhereASandboxIs(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, place store.Options) {
		here := storetest.Open(t, place)
		s := serve(t, options{Store: here, Kept: keeping()})
		holder, err := store.Open(t.Context(), place)
		must(t, err)
		admin, err := holder.Token(t.Context(), "admin")
		must(t, err)
		there := wire(t, options{Store: holder, Runner: sandboxtest.Runner(t), Kept: keeping(), Profile: only(runs.Profile{Name: "p", Policy: sandbox.Strict()})}).Sandboxes
		created, err := there.Create(t.Context(), admin.Caller("http"), runs.Request{}, sandboxes.Setup{})
		must(t, err)
		b := box{id: created.ID}.as(s.Client)
		b.want(502, "GET /files", "", "another Glovebox process")
		holder.Close()
		apitest.Until(t, "the database to drop the holder's lock", func() bool {
			alive, err := here.Alive(t.Context(), holder.Owner())
			must(t, err)
			return !alive
		})
		b.awaitEnd()
		b.want(410, "GET /files", "", "the process that held it died")
	})
}

func TestFilesTooLargeForMemoryArriveWhole(t *testing.T) {
	s, content := serve(t, options{Kept: keeping()}), strings.Repeat("0123456789", 600_000)
	b := keep(s.Client, "")
	b.Call(204, "PUT /files/big", content)
	if got, _ := b.Call(200, "GET /files/big", ""); got != content {
		t.Errorf("a kept sandbox gave %d other bytes back", len(got))
	}
	form := "--b\r\nContent-Disposition: form-data; name=code\r\n\r\nopen('out', 'w').write(open('big').read() + '!')\r\n" +
		"--b\r\nContent-Disposition: form-data; name=files; filename=big\r\n\r\n" + content + "\r\n--b--\r\n"
	for route, status := range map[string]int{"POST /v1/runs": 200, "POST /v1/runs?async=true": 202} {
		run := s.Wait(apitest.JSON[store.Run](s.Client, status, route, form, "Content-Type", "multipart/form-data; boundary=b").ID)
		in, _ := s.Call(200, "GET /v1/runs/"+run.ID+"/inputs/big", "")
		out, _ := s.Call(200, "GET /v1/runs/"+run.ID+"/files/out", "")
		if in != content || out != content+"!" {
			t.Errorf("%s: %d bytes in and %d out", route, len(in), len(out))
		}
	}
}

func diskOptions(t *testing.T) options {
	kept := keeping()
	kept.PerToken = 8
	return options{Kept: kept, Home: t.TempDir(), Store: storetest.Open(t, store.Options{Home: t.TempDir(), Server: true})}
}

const persistent = `{"persistent": true}`

func (b box) record() store.Sandbox {
	b.T.Helper()
	return apitest.JSON[store.Sandbox](b.Client, 200, "GET ", "")
}

func (b box) awaitStop() {
	apitest.Until(b.T, "the stop", func() bool { return b.record().State == store.SandboxStopped })
}
