//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

//go:embed testdata/requests_server/client.py
var deskClient string

// desk is a server whose profile asks about writes to a host, with a caller and a reviewer.
type desk struct {
	*site
	server        *server
	app, reviewer apitest.Client
	host          *outside
}

const deskProfile = "[server]\npool = 0\nmax_sandboxes = 8\nmemory_budget = \"4g\"\n" + quickProbe

const deskRules = `allow = ["read HOST", "PUT HOST"]
ask = ["POST,DELETE HOST"]
deny = ["HOST/admin/**"]
`

// newDesk starts no server yet.
func newDesk(t *testing.T, o store.Options, settings string) *desk {
	d := &desk{site: newSite(t, o, ""), host: newOutside(t)}
	d.host.open()
	d.configure(settings)
	return d
}

// configure takes the profile's rules, and any further tables.
func (d *desk) configure(settings string) {
	d.must(os.WriteFile(filepath.Join(d.home, "glovebox.toml"), []byte(deskProfile+d.fill(settings)), 0o600))
}

func (d *desk) start() *desk {
	d.server = d.serve()
	if d.reviewer = d.server.Client; d.app.Token == "" {
		d.app.Token = d.run("token", "create", fmt.Sprint("app", d.server.cmd.Process.Pid), "--role", "run")
	}
	d.app.T, d.app.URL = d.t, d.server.URL
	return d
}

// fill puts the host's address in place of HOST.
func (d *desk) fill(text string) string {
	return strings.ReplaceAll(text, "HOST", strings.TrimPrefix(d.host.URL, "http://"))
}

// code returns a program that sends requests such as "POST /pay" to the host.
func (d *desk) code(requests ...string) string {
	code := deskClient
	for _, request := range requests {
		method, path, _ := strings.Cut(request, " ")
		code += fmt.Sprintf("send(%q, %q)\n", method, d.host.URL+path)
	}
	return code
}

// body returns the JSON of a run with further fields.
func (d *desk) body(fields string, requests ...string) string {
	return strings.TrimSuffix(apitest.Code(d.code(requests...)), "}") + "," + d.fill(fields) + "}"
}

func (d *desk) keep(body string) (route string) {
	return "/v1/sandboxes/" + apitest.JSON[store.Sandbox](d.app, 201, "POST /v1/sandboxes", d.fill(body)).ID
}

// background starts code as a command, and returns its run's ID.
func (d *desk) background(kept, code string) string {
	body, _ := json.Marshal(map[string]any{"argv": []string{"python3", "-c", code}, "background": true})
	return apitest.JSON[store.Run](d.app, 202, "POST "+kept+"/commands", string(body)).ID
}

// call begins a synchronous call. The function waits for its answer.
func (d *desk) call(route, body string) func() store.Run {
	answer := make(chan store.Run, 1)
	go func() {
		var run store.Run
		if resp, err := d.app.Send(route, strings.NewReader(body)); err == nil {
			defer resp.Body.Close()
			_ = json.NewDecoder(resp.Body).Decode(&run)
		}
		answer <- run
	}()
	return func() store.Run { return <-answer }
}

// approvals returns all those about a path.
func (d *desk) approvals(path string) []store.Approval {
	all := apitest.JSON[struct{ Approvals []store.Approval }](d.reviewer, 200, "GET /v1/approvals?status=all", "").Approvals
	return slices.DeleteFunc(all, func(a store.Approval) bool { return !strings.HasSuffix(a.Summary, path) })
}

// question waits for an open question about a path, and returns its route.
func (d *desk) question(path string) (route string) {
	d.t.Helper()
	apitest.Until(d.t, "a question about "+path, func() bool {
		for _, a := range d.approvals(path) {
			if a.Status == store.ApprovalPending {
				route = "/v1/approvals/" + a.ID
			}
		}
		return route != ""
	})
	return route
}

// decide answers the question about a path, and returns its route.
func (d *desk) decide(path, verdict, body string) string {
	d.t.Helper()
	route := d.question(path)
	d.reviewer.Call(200, "POST "+route+"/"+verdict, body)
	return route
}

func (d *desk) approval(route string) store.Approval {
	return apitest.JSON[store.Approval](d.reviewer, 200, "GET "+route, "")
}

// expect checks that a run ended well with these requests, and that the host has had exactly those that got its 200.
func (d *desk) expect(run store.Run, want ...string) {
	d.t.Helper()
	var got []string
	answered := map[string]int{}
	for _, r := range run.Requests {
		path := strings.TrimPrefix(r.URL, d.host.URL)
		got = append(got, fmt.Sprint(r.Method, " ", path, " ", r.Decision, " ", r.Status))
		if answered[path] += 0; r.Status == 200 {
			answered[path]++
		}
	}
	if run.Status != sandbox.StatusOK || !slices.Equal(got, want) {
		d.t.Errorf("the run is %q with the requests\n%q, want\n%q\n%s%s", run.Status, got, want, run.Stdout, run.Stderr)
	}
	for path, n := range answered {
		if d.host.count(path) != n {
			d.t.Errorf("the host has had %s %d times, want %d", path, d.host.count(path), n)
		}
	}
}

// audited counts the events of a kind about a subject.
func (d *desk) audited(kind, subject string) (n int) {
	for _, link := range apitest.JSON[struct{ Entries []store.Link }](d.reviewer, 200, "GET /v1/audit?limit=1000", "").Entries {
		if strings.Contains(link.Text, kind) && strings.Contains(link.Text, subject) {
			n++
		}
	}
	return n
}

func (d *desk) contains(text string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, d.fill(part)) {
			d.t.Errorf("%q is not in %s", part, text)
		}
	}
}

func TestHeldRequestsThroughTheAPI(t *testing.T) {
	t.Parallel()
	d := newDesk(t, store.Options{Home: t.TempDir()}, deskRules).start()
	for _, part := range []func(*desk){
		deskCallersCanOnlyTighten, deskTheAskerCannotDecide, deskEditsStayWithinTheRules, deskMoreIsBounded, deskReplayAsksAgain,
	} {
		part(d)
	}
	d.run("audit", "verify")
}

func deskCallersCanOnlyTighten(d *desk) {
	profiles, _ := d.app.Call(200, "GET /v1/profiles", "")
	d.contains(profiles, `"ask":["POST,DELETE HOST"]`, `"deny":["HOST/admin/**"]`)
	for _, looser := range []string{`"ask": ["*"]`, `"ask": ["PATCH HOST"]`, `"ask": ["127.0.0.1:1"]`, `"allow": ["HOST"]`, `"allow": ["POST HOST"]`, `"deny": ["GET HOST extra"]`} {
		text, _ := d.app.Call(422, "POST /v1/runs", d.body(looser))
		d.contains(text, strings.Split(looser, `"`)[1]+": ")
		d.app.Call(422, "POST /v1/sandboxes", d.fill("{"+looser+"}"))
	}
	const tighter = `"allow": ["read HOST", "PUT HOST"], "ask": ["PUT HOST", "GET HOST/admin/**"], "deny": ["DELETE HOST"]`
	kept := d.keep("{" + tighter + "}")
	for _, field := range []string{"ask", "deny"} {
		text, _ := d.app.Call(422, "POST "+kept+"/runs", d.body(`"`+field+`": ["HOST"]`))
		d.contains(text, "is fixed when")
	}
	for _, way := range []string{"/run", "/cell", "/command"} {
		requests := []string{"GET " + way + "/read", "GET /admin/keys", "DELETE " + way + "/all", "PUT " + way + "/put", "POST " + way + "/post"}
		var result func() store.Run
		switch way {
		case "/run":
			result = d.call("POST /v1/runs", d.body(tighter, requests...))
		case "/cell":
			result = d.call("POST "+kept+"/runs", apitest.Code(d.code(requests...)))
		default:
			id := d.background(kept, d.code(requests...))
			result = func() store.Run { return d.app.Wait(id) }
		}
		d.decide(way+"/put", "refuse", `{"reason": "not today"}`)
		approved := d.decide(way+"/post", "approve", "")
		run := result()
		d.expect(d.app.Wait(run.ID), "GET "+way+"/read allowed 200", "GET /admin/keys denied 403", "DELETE "+way+"/all denied 403",
			"PUT "+way+"/put refused 403", "POST "+way+"/post approved 200")
		d.contains(run.Stdout, "a person refused", "not today")
		if a := d.approval(approved); run.Requests[4].Approval != a.ID || a.Owner.ID != run.ID && a.Owner.Step != run.ID {
			d.t.Errorf("%s and its approval do not name each other: %+v, %+v", run.ID, run.Requests[4], a.Owner)
		}
	}
	d.app.Call(204, "DELETE "+kept, "")
}

func deskTheAskerCannotDecide(d *desk) {
	admin := d.reviewer
	admin.Token = d.run("token", "create", "asker", "--role", "admin")
	id := admin.Start(d.code("POST /own"))
	question := d.question("/own")
	for _, verdict := range []string{"/approve", "/refuse"} {
		text, _ := admin.Call(403, "POST "+question+verdict, "")
		d.contains(text, "the token that asked")
	}
	d.app.Call(403, "POST "+question+"/approve", "")
	d.decide("/own", "refuse", "")
	d.expect(admin.Wait(id), "POST /own refused 403")
}

func deskEditsStayWithinTheRules(d *desk) {
	edit := func(method, url string) string {
		return d.fill(fmt.Sprintf(`{"action": {"method": %q, "url": %q, "headers": [], "body": "less"}}`, method, url))
	}
	id := d.app.Start(d.code("POST /asked"))
	question := d.question("/asked")
	for _, outside := range []string{
		edit("POST", "http://HOST/admin/keys"), edit("POST", "http://HOST/x/../admin/keys"), edit("PATCH", "http://HOST/asked"), edit("POST", "http://127.0.0.1:1/"),
	} {
		text, _ := d.reviewer.Call(422, "POST "+question+"/edit", outside)
		d.contains(text, "the edit is not allowed")
	}
	d.decide("/asked", "edit", edit("DELETE", "http://HOST/edited"))
	d.expect(d.app.Wait(id), "DELETE /edited edited 200")
	if a := d.approval(question); d.host.count("/asked") != 0 || a.Outcome.Status != "sent" {
		d.t.Errorf("the host has had the original %d times, and the outcome is %+v", d.host.count("/asked"), a.Outcome)
	}
}

func deskMoreIsBounded(d *desk) {
	id := d.app.Start(d.code("POST /items/1", "POST /items/2", "POST /other", "DELETE /items/3", "POST /items/4", "POST /items/5", "POST /items/6"))
	for _, bad := range []string{`{"count": 1001}`, `{"count": -1}`, `{"duration_ms": 86400001}`, `{"path": "items"}`} {
		d.reviewer.Call(422, "POST "+d.question("/items/1")+"/approve", `{"more": `+bad+`}`)
	}
	d.reviewer.Call(422, "POST "+d.question("/items/1")+"/refuse", `{"more": {}}`)
	first := d.decide("/items/1", "approve", `{"more": {"path": "/items/*", "count": 2}}`)
	d.question("/other")
	another := d.app.Start(d.code("POST /items/7"))
	d.decide("/items/7", "refuse", "")
	d.expect(d.app.Wait(another), "POST /items/7 refused 403")
	d.decide("/other", "refuse", "")
	d.decide("/items/3", "refuse", "")
	d.decide("/items/5", "approve", `{"more": {"path": "/items/*", "duration_ms": 1}}`)
	d.decide("/items/6", "refuse", "")
	d.expect(d.app.Wait(id), "POST /items/1 approved 200", "POST /items/2 approved 200", "POST /other refused 403", "DELETE /items/3 refused 403",
		"POST /items/4 approved 200", "POST /items/5 approved 200", "POST /items/6 refused 403")
	record, _ := d.reviewer.Call(200, "GET "+first, "")
	d.contains(record, `"more":{"path":"/items/*","count":2,"duration_ms":600000}`, "POST http://HOST/items/2", "POST http://HOST/items/4")
	if n := d.audited("approval.covered", filepath.Base(first)); n != 2 {
		d.t.Errorf("the audit chain has %d of the two further requests", n)
	}

	// In a kept sandbox it lasts from one call to the next.
	kept := d.keep("")
	command := d.background(kept, d.code("POST /kept/1"))
	d.decide("/kept/1", "approve", `{"more": {"path": "/kept/*"}}`)
	d.expect(d.app.Wait(command), "POST /kept/1 approved 200")
	d.expect(d.call("POST "+kept+"/runs", apitest.Code(d.code("POST /kept/2")))(), "POST /kept/2 approved 200")
	d.app.Call(204, "DELETE "+kept, "")
}

func deskReplayAsksAgain(d *desk) {
	id := d.app.Start(d.code("POST /replayed"))
	d.decide("/replayed", "approve", "")
	d.expect(d.app.Wait(id), "POST /replayed approved 200")
	replay := d.command("runs", "replay", id, "--json")
	out, err := replay.StdoutPipe()
	d.must(err)
	d.must(replay.Start())
	d.decide("/replayed", "refuse", "")
	text, _ := io.ReadAll(out)
	_ = replay.Wait()
	var again store.Run
	d.must(json.Unmarshal(text, &again))
	if len(again.Requests) != 1 || again.Requests[0].Decision != sandbox.Refused || d.host.count("/replayed") != 1 {
		d.t.Errorf("the host has had it %d times after the replay %s", d.host.count("/replayed"), text)
	}
	diff, _ := d.command("runs", "diff", id, again.ID).Output()
	d.contains(string(diff), "request POST http://HOST/replayed", "approved 200", "refused 403")
	diffByAPI, _ := d.reviewer.Call(200, "GET /v1/runs/"+id+"/diff/"+again.ID, "")
	d.contains(diffByAPI, `{"field":"request POST http://HOST/replayed","a":"approved 200","b":"refused 403"}`)
	d.contains(d.run("runs", "show", id), "approved POST http://HOST/replayed: 200")
}

func TestAWaitForAPersonOutlastsTimeLimitAndIdlenessUntilItExpires(t *testing.T) {
	t.Parallel()
	const limit, expiry = 4 * time.Second, 5 * time.Second
	d := newDesk(t, store.Options{Home: t.TempDir()}, fmt.Sprintf("%s[approvals]\nrequest_expires = %q\n[kept]\nidle = \"2s\"\n", deskRules, expiry)).start()
	limits := fmt.Sprintf(`"limits": {"timeout_ms": %d}`, limit.Milliseconds())
	results := map[string]func() store.Run{"/run": d.call("POST /v1/runs", d.body(limits, "POST /run", "GET /run/after"))}
	results["/cell"] = d.call("POST "+d.keep("{"+limits+"}")+"/runs", apitest.Code(d.code("POST /cell", "GET /cell/after")))
	command := d.background(d.keep("{"+limits+"}"), d.code("POST /command", "GET /command/after"))
	results["/command"] = func() store.Run { return d.app.Wait(command) }
	for path, result := range results {
		run := result()
		d.expect(run, "POST "+path+" expired 403", "GET "+path+"/after allowed 200")
		d.contains(run.Stdout, "nobody approved this request in time")
		a := d.approvals(path)[0]
		if a.Status != store.ApprovalExpired || a.ExpiresAt.Sub(a.CreatedAt) != expiry {
			t.Errorf("its approval is %+v", a)
		}
		d.reviewer.Call(410, "POST /v1/approvals/"+a.ID+"/approve", "")
	}
}

func TestAReopenedSandboxSendsOnlyWhatBothItsProfilesWould(t *testing.T) {
	t.Parallel()
	d := newDesk(t, store.Options{Home: t.TempDir()}, `allow = ["read HOST", "PUT HOST"]
ask = ["POST HOST"]
deny = ["HOST/old/**"]
`).start()
	kept := d.keep(`{"persistent": true, "deny": ["HOST/own/**"]}`)
	d.must(d.server.stop(syscall.SIGTERM))
	d.configure(`allow = ["read HOST", "POST,DELETE HOST"]
ask = ["PUT HOST", "PATCH HOST"]
deny = ["HOST/new/**"]
`)
	d.start()
	id := d.background(kept, d.code("GET /read", "GET /old/a", "GET /own/a", "GET /new/a", "DELETE /delete", "PATCH /patch", "PUT /put", "POST /post"))
	d.decide("/put", "refuse", "")
	d.decide("/post", "approve", "")
	run := d.app.Wait(id)
	d.expect(run, "GET /read allowed 200", "GET /old/a denied 403", "GET /own/a denied 403", "GET /new/a denied 403",
		"DELETE /delete denied 403", "PATCH /patch denied 403", "PUT /put refused 403", "POST /post approved 200")
	d.contains(strings.Join(run.Warnings, "\n"), "its profile has changed")
}

func TestEitherOfTwoServersCanApproveARequest(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	holder := newDesk(t, store.Options{Home: t.TempDir(), URL: database}, deskRules).start()
	other := &desk{site: newSite(t, store.Options{Home: t.TempDir(), URL: database}, ""), host: holder.host}
	other.configure(deskRules)
	other.start()
	result := holder.call("POST /v1/runs", apitest.Code(holder.code("POST /here", "POST /there", "POST /both")))
	holder.decide("/here", "approve", "")
	other.decide("/there", "approve", "")
	question, statuses := other.question("/both"), make([]int, 2)
	var deciding sync.WaitGroup
	for i, d := range []*desk{holder, other} {
		deciding.Go(func() {
			if resp, err := d.reviewer.Send("POST "+question+"/approve", nil); err == nil {
				statuses[i] = resp.StatusCode
				resp.Body.Close()
			}
		})
	}
	deciding.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 409}) {
		t.Errorf("two approvals at once got %v", statuses)
	}
	other.expect(result(), "POST /here approved 200", "POST /there approved 200", "POST /both approved 200")

	holder.call("POST /v1/runs", apitest.Code(holder.code("POST /orphan")))
	question = other.question("/orphan")
	_ = holder.server.stop(syscall.SIGKILL)
	apitest.Until(t, "the question to be withdrawn", func() bool { return other.approval(question).Status == store.ApprovalWithdrawn })
	other.reviewer.Call(409, "POST "+question+"/approve", "")
}
