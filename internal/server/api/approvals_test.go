package api_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// gated is a server whose only profile needs approval, with a token for each role.
type gated struct {
	*sandbox.Runner
	t      *testing.T
	server *api.Server
	policy sandbox.Policy
	tokens map[store.Role]string
	// entered counts what went through the door.
	entered atomic.Int64
	// promised, when set, is the image that Prepare reports, as if it changed afterwards.
	promised string
}

func (g *gated) Run(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
	g.entered.Add(1)
	return g.Runner.Run(ctx, req)
}

func (g *gated) Prepare(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
	result, err := g.Runner.Prepare(ctx, req)
	if err == nil {
		result.Sandbox.Image = cmp.Or(g.promised, result.Sandbox.Image)
	}
	return result, err
}

func newGated(t *testing.T, s *store.Store, expiry time.Duration) *gated {
	g := &gated{Runner: sandboxtest.Runner(t), t: t, policy: sandbox.Strict(), tokens: map[store.Role]string{}}
	approvals := approval.New(approval.Options{Store: s, Expiry: expiry})
	service, _ := runs.New(runs.Options{Store: s, Runner: g, Approvals: approvals, Profile: func(string) (runs.Profile, error) {
		return runs.Profile{Name: "gated", Policy: g.policy, RequireApproval: true}, nil
	}})
	g.server = api.New(api.Services{Store: s, Runs: service, Queue: runs.NewQueue(service), Approvals: approvals, Log: slog.New(slog.DiscardHandler),
		Admission: admission.New(admission.Capacity{}), MaxBody: func() int64 { return 1 << 20 }})
	for _, role := range []store.Role{store.RoleRun, store.RoleReview, store.RoleAdmin} {
		var err error
		if g.tokens[role], err = token.Create(t.Context(), s, store.System(), store.Token{Name: string(role), Role: role}); err != nil {
			t.Fatal(err)
		}
	}
	return g
}

// call checks an answer's status, and returns its text.
func (g *gated) call(role store.Role, route, body string, status int, headers ...string) string {
	g.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+g.tokens[role])
	r.Header.Set("Content-Type", "application/json")
	if len(headers) > 0 {
		r.Header.Set(headers[0], headers[1])
	}
	g.server.ServeHTTP(w, r)
	if w.Code != status || strings.Contains(w.Body.String(), approval.KeyPrefix) {
		g.t.Fatalf("%s as %s: got %d %s, want %d and no reviewer's link", route, role, w.Code, w.Body, status)
	}
	return w.Body.String()
}

func (g *gated) hold(role store.Role, body string, headers ...string) (run store.Run, path string) {
	g.t.Helper()
	before := g.entered.Load()
	answer := g.call(role, "POST /v1/runs", body, 202, headers...)
	if err := json.Unmarshal([]byte(answer), &run); err != nil || run.Status != sandbox.StatusPending || g.entered.Load() != before {
		g.t.Fatalf("got %s", answer)
	}
	return run, "/v1/approvals/" + run.Approval
}

// resume offers a run to several workers at once, and returns it as it then is.
func (g *gated) resume(id string) *store.Run {
	g.t.Helper()
	var workers sync.WaitGroup
	errs := make([]error, 4)
	for i := range 3 {
		workers.Go(func() { errs[i] = g.server.Queue.Resume(g.t.Context(), id) })
	}
	workers.Wait()
	var run *store.Run
	if run, errs[3] = g.server.Store.Run(g.t.Context(), id); errors.Join(errs...) != nil {
		g.t.Fatal(errs)
	}
	return run
}

func (g *gated) began(id string) (count int) {
	links, _ := g.server.Store.Links(g.t.Context(), 0, 1000)
	for _, link := range links {
		if strings.Contains(link.Text, `"run.running"`) && strings.Contains(link.Text, id) {
			count++
		}
	}
	return count
}

func TestAHeldRunRunsOnceAndOnlyAfterApproval(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		g := newGated(t, s, 0)
		run, path := g.hold(store.RoleAdmin, `{"code": "print(open('a.txt').read() + input())", "stdin": "!", "files": [{"path": "a.txt", "content_base64": "NDI="}]}`)
		if early := g.resume(run.ID); early.Status != sandbox.StatusPending || g.entered.Load() > 0 {
			t.Fatalf("before any decision the run is %s", early.Status)
		}
		shown := g.call(store.RoleReview, "GET "+path, "", 200)
		for _, want := range []string{"open('a.txt')", `"stdin":"!"`, store.Digest([]byte("42")), `"image":"` + run.Sandbox.Image, `"memory_bytes"`} {
			if !strings.Contains(shown, want) {
				t.Errorf("%s is not in %s", want, shown)
			}
		}
		g.call(store.RoleRun, "GET "+path, "", 404)
		g.call(store.RoleRun, "POST "+path+"/approve", "", 403)
		g.call(store.RoleAdmin, "POST "+path+"/approve", "", 403) // it asked
		g.call(store.RoleReview, "GET "+path+"/approve", "", 405)
		g.call(store.RoleReview, "POST "+path+"/approve", `{"digest": "sha256:00"}`, 409)
		g.call(store.RoleReview, "POST "+path+"/approve", "", 200)
		g.call(store.RoleReview, "POST "+path+"/refuse", "", 409)
		if done := g.resume(run.ID); done.Stdout != "42!\n" || g.began(run.ID) != 1 {
			t.Errorf("the run began %d times, and is %+v", g.began(run.ID), done)
		}
	})
}

func TestAnEditedRunIsCheckedAgainAndIsWhatRuns(t *testing.T) {
	g := newGated(t, storetest.SQLite(t), 0)
	const request = `{"code": "print('asked')"}`
	run, path := g.hold(store.RoleRun, request, "Idempotency-Key", "k")
	for _, edit := range []string{
		`{"code": "1", "policy": {"allow": ["*"]}}`,
		`{"code": "1", "params": [1]}`,
		`{"code": "# /// script\n# dependencies = [\"six\"]\n# ///\n"}`, // the profile installs nothing
		`{"env": {"A": "b"}}`,
		`"print(1)"`,
	} {
		g.call(store.RoleReview, "POST "+path+"/edit", `{"action": `+edit+`}`, 422)
	}
	g.call(store.RoleReview, "POST "+path+"/edit", `{"action": {"code": "def main(p): return p['n'] < 2", "params": {"n": 1}}}`, 200)
	if done := g.resume(run.ID); string(done.Value) != "true" || done.Stdout != "" {
		t.Errorf("got %+v", done)
	}
	if again := g.call(store.RoleRun, "POST /v1/runs", request, 200, "Idempotency-Key", "k"); !strings.Contains(again, run.ID) {
		t.Errorf("a repeat of the request got %s", again)
	}
}

func TestARunThatIsRefusedCanceledOrExpiredNeverRuns(t *testing.T) {
	g, hasty := newGated(t, storetest.SQLite(t), 0), newGated(t, storetest.SQLite(t), time.Nanosecond)
	check := func(g *gated, id string, status sandbox.Status, why string) {
		t.Helper()
		if run := g.resume(id); run.Status != status || !strings.Contains(strings.Join(run.Warnings, ""), why) || g.entered.Load() > 0 {
			t.Errorf("got %+v, want %s", run, status)
		}
	}
	run, path := g.hold(store.RoleRun, `{"code": "1"}`)
	g.call(store.RoleReview, "POST "+path+"/refuse", `{"reason": "too broad"}`, 200)
	check(g, run.ID, sandbox.StatusRefused, "refused by review: too broad")

	run, path = g.hold(store.RoleRun, `{"code": "1"}`)
	if err := g.server.Runs.Cancel(t.Context(), store.System(), run.ID); err != nil {
		t.Fatal(err)
	}
	g.call(store.RoleReview, "POST "+path+"/approve", "", 409)
	check(g, run.ID, sandbox.StatusCanceled, "")
	if waiting := g.call(store.RoleReview, "GET /v1/approvals", "", 200); !strings.Contains(waiting, `"approvals":[]`) {
		t.Errorf("got %s", waiting)
	}

	run, path = hasty.hold(store.RoleRun, `{"code": "1"}`)
	hasty.call(store.RoleReview, "POST "+path+"/approve", "", 410)
	check(hasty, run.ID, sandbox.StatusRefused, "expired")
}

func TestARunThatChangedSinceItsApprovalIsRefused(t *testing.T) {
	o := store.Options{Home: t.TempDir()}
	g := newGated(t, storetest.Open(t, o), 0)
	for _, change := range [][2]string{{"print(1)", "print(2)"}, {`"processes":64`, `"processes":99`}, {"image", ""}} {
		if change[0] == "image" {
			g.promised = "system@older"
		}
		run, path := g.hold(store.RoleRun, `{"code": "print(1)"}`)
		g.call(store.RoleReview, "POST "+path+"/approve", "{}", 200)
		if g.promised == "" {
			if _, err := storetest.Raw(t, o).Exec("UPDATE runs SET record = replace(record, $1, $2) WHERE id = $3", change[0], change[1], run.ID); err != nil {
				t.Fatal(err)
			}
		}
		if done := g.resume(run.ID); done.Status != sandbox.StatusRefused || done.Stdout != "" {
			t.Errorf("after a change to %s, got %+v", change[0], done)
		}
	}
}

func TestAnApprovedRunGetsTheApprovedPackagesOrNone(t *testing.T) {
	g, index := newGated(t, storetest.SQLite(t), 0), depstest.Index(t)
	g.policy = sandbox.Standard()
	g.Runner = sandbox.New(sandbox.Config{Home: t.TempDir(), Index: sandbox.Index{URL: index.URL, MaxAge: time.Nanosecond}})
	defer g.Close()
	const request = `{"code": "import greeting; print(greeting.TEXT)", "requirements": ["greeting"]}`
	approve := func(run store.Run) *store.Run {
		g.call(store.RoleReview, "POST /v1/approvals/"+run.Approval+"/approve", "", 200)
		return g.resume(run.ID)
	}
	first, _ := g.hold(store.RoleRun, request)
	second, _ := g.hold(store.RoleRun, request)
	third, _ := g.hold(store.RoleRun, request)
	index.Add(depstest.Greeting("2.0"))
	if done := approve(first); done.Stdout != "hello 1.0\n" {
		t.Errorf("after a new release, got %+v", done)
	}
	g.hold(store.RoleRun, request) // which replaces the sealed packages
	if done := approve(second); done.Stdout != "hello 1.0\n" || done.Sandbox.Layer != second.Sandbox.Layer {
		t.Errorf("with its packages to be installed again, as on another server, got %+v", done)
	}
	swapped, err := localindex.Start(localindex.Wheel("greeting", "1.0", map[string]string{"greeting.py": "TEXT = 'swapped'\n"}))
	if err != nil {
		t.Fatal(err)
	}
	defer swapped.Close()
	g.Runner = sandbox.New(sandbox.Config{Home: t.TempDir(), Index: sandbox.Index{URL: swapped.URL}})
	defer g.Close()
	if done := approve(third); done.Status != sandbox.StatusRefused {
		t.Errorf("with other files under the same version, got %+v", done)
	}
}
