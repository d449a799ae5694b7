//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// quickProbe keeps the limits that a server's first probe must use up small.
const quickProbe = "[profiles.standard]\nmemory = \"128m\"\nscratch = \"8m\"\npids = 32\n"

// outside counts the effects that reach it, and answers none until it is opened.
type outside struct {
	*httptest.Server
	open   func()
	mu     sync.Mutex
	counts map[string]int
}

func newOutside(t *testing.T) *outside {
	opened := make(chan struct{})
	o := &outside{open: sync.OnceFunc(func() { close(opened) }), counts: map[string]int{}}
	o.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		o.counts[r.URL.Path]++
		o.mu.Unlock()
		<-opened
	}))
	t.Cleanup(func() { o.open(); o.Close() })
	return o
}

func (o *outside) count(path string) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.counts[path]
}

func TestThreeServersLoseNoRunAndRepeatNoActionWhenOneIsKilled(t *testing.T) {
	t.Parallel()
	database, world := storetest.Postgres(t), newOutside(t)
	address, _ := url.Parse(world.URL)
	configuration := fmt.Sprintf("[server]\nmax_sandboxes = 2\npool = 0\nmemory_budget = \"1g\"\n%sallow = [%q]\n"+
		"[profiles.gated]\nextends = \"standard\"\nrequire_approval = true\n", quickProbe, address.Host)
	var sites [3]*site
	var servers [3]*server
	var starting sync.WaitGroup
	for i := range sites { // a home each, as on three machines
		sites[i] = newSite(t, store.Options{Home: t.TempDir(), URL: database}, configuration)
		starting.Go(func() { servers[i] = sites[i].serve() })
	}
	if starting.Wait(); t.Failed() {
		return
	}
	token := sites[0].run("token", "create", "app", "--role", "run")
	app := func(i int) apitest.Client { return apitest.Client{T: t, URL: servers[i%3].URL, Token: token} }
	doomed := servers[0]

	kept := "/v1/sandboxes/" + apitest.JSON[store.Sandbox](app(0), 201, "POST /v1/sandboxes", "").ID
	anyServerReachesAKeptSandbox(t, app(1), app(2), kept)

	// The doomed server is in the middle of a workflow's request when it dies.
	flow := fmt.Sprintf(`{"nodes": [{"id": "a", "type": "textInput", "data": {"label": "a"}},
		{"id": "b", "type": "http", "data": {"label": "b", "curl": "curl -X POST %s/flow"}}], "edges": [{"source": "a", "target": "b"}]}`, world.URL)
	servers[1].Call(201, "POST /v1/flows?name=pay", flow)
	flowRun := apitest.JSON[store.FlowRun](app(0), 202, "POST /v1/flow-runs?async=true", `{"flow": "pay"}`).ID
	apitest.Until(t, "the workflow's request", func() bool { return world.count("/flow") == 1 })

	// More than two servers can take, so the doomed one gets its share.
	var gated, plain []string
	for i := range 18 {
		code := fmt.Sprintf("import urllib.request as r; r.urlopen('%s/%d', b'')", world.URL, i)
		run := apitest.JSON[store.Run](app(i), 202, "POST /v1/runs", fmt.Sprintf(`{"profile": "gated", "code": %q}`, code))
		gated = append(gated, run.ID)
		defer servers[1].Call(409, "POST /v1/approvals/"+run.Approval+"/approve", "")
	}
	for i, id := range gated {
		approval := apitest.JSON[store.Run](app(i+1), 200, "GET /v1/runs/"+id, "").Approval
		servers[(i+2)%3].Call(200, "POST /v1/approvals/"+approval+"/approve", "")
	}
	// A plain run that got a place could end before the kill.
	apitest.Until(t, "every place to wait for the outside", func() bool {
		waiting := 0
		for i := range gated {
			waiting += world.count(fmt.Sprint("/", i))
		}
		return waiting == 6
	})
	for i := range 30 {
		plain = append(plain, app(i).Start("open('out.txt', 'w').write('42')"))
	}
	doomed.AwaitMetric("glovebox_sandboxes_running 2")
	_ = doomed.stop(syscall.SIGKILL)
	world.open()

	interrupted := 0
	for i, id := range append(gated, plain...) {
		switch run, effects := app(1).Wait(id), world.count(fmt.Sprint("/", i)); {
		case run.Status == "interrupted" && effects <= 1:
			interrupted++
		case run.Status != "ok" || i < len(gated) && effects != 1:
			t.Errorf("run %d is %s after %d effects: %s", i, run.Status, effects, run.Stderr)
		case i >= len(gated):
			if text, _ := app(2).Call(200, "GET /v1/runs/"+id+"/files/out.txt", ""); text != "42" {
				t.Errorf("its file holds %q", text)
			}
		}
	}
	if interrupted != 2 {
		t.Errorf("%d runs were interrupted, and the dead server had 2 in hand", interrupted)
	}
	apitest.Until(t, "a person to be asked about the request that was cut off", func() bool {
		return apitest.JSON[store.FlowRun](app(2), 200, "GET /v1/flow-runs/"+flowRun, "").Status == "pending"
	})
	if n := world.count("/flow"); n != 1 {
		t.Errorf("the workflow's request was sent %d times", n)
	}
	app(1).Call(410, "POST "+kept+"/runs", apitest.Code("x"))
	sites[1].run("audit", "verify")
	serversMustShareTheirKeys(t, sites[1], sites[2], servers[2])
}

func anyServerReachesAKeptSandbox(t *testing.T, one, other apitest.Client, kept string) {
	one.Call(204, "PUT "+kept+"/files/n.txt", "6")
	one.Call(200, "POST "+kept+"/runs", apitest.Code("x = int(open('n.txt').read())"))
	if text, _ := other.Call(200, "POST "+kept+"/runs", apitest.Code("print(x * 7)"), "Accept", "text/event-stream"); !strings.Contains(text, `"stdout":"42\n"`) {
		t.Errorf("over HTTP: %s", text)
	}
	call := func(code string) *strings.Reader {
		return strings.NewReader(fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
			"params": {"name": "run_code", "arguments": {"sandbox": %q, "code": %q}}}`, filepath.Base(kept), code))
	}
	accept := []string{"Accept", "application/json, text/event-stream"}
	var calling sync.WaitGroup
	calling.Go(func() {
		if answer, err := one.Send("POST /mcp", call("assert x == 6\n"+forever), accept...); err == nil {
			_ = answer.Write(new(strings.Builder)) // to its end
			answer.Body.Close()
		}
	})
	apitest.Until(t, "the call over MCP", func() bool { return len(other.List("status=running&entrance=mcp")) == 1 })
	other.Call(202, "POST /mcp", `{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}`, accept...)
	calling.Wait()
	if run := other.Wait(other.List("entrance=mcp")[0].ID); run.Status != "canceled" {
		t.Errorf("a call that was canceled through a third server is %s: %s", run.Status, run.Stderr)
	}
	first, second := assistant{connect(t, overHTTP(one, "")), filepath.Base(kept)}, assistant{connect(t, overHTTP(other, "")), filepath.Base(kept)}
	first.works("line 1", "edit_file", "path", "n.txt", "old", "6", "new", "7")
	started := first.works("still running", "run_command", "command", "cat - n.txt", "background", true, "wait", 0)
	second.works("^n=7", "follow_command", "run", findID("run", started), "input", "n=", "close_input", true)
}

func serversMustShareTheirKeys(t *testing.T, first, second *site, secondServer *server) {
	first.run("audit", "export")
	secondServer.Call(409, "POST /v1/audit/export", "")
	key, err := os.ReadFile(filepath.Join(first.home, "audit.key"))
	first.must(err)
	first.must(os.WriteFile(filepath.Join(second.home, "audit.key"), key, 0o600))
	secondServer.Call(200, "POST /v1/audit/export", "")

	set := first.command("credential", "set", "KEY", "--host", "127.0.0.1")
	set.Stdin = strings.NewReader("value")
	first.must(set.Run())
	if out, err := second.command("serve", "--listen", "127.0.0.1:0").CombinedOutput(); err == nil || !strings.Contains(string(out), "copy credential.key") {
		t.Errorf("a server without the credential key: %v: %s", err, out)
	}
}
