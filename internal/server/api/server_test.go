package api_test

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
)

const testProfiles = `
[profiles.small]
memory = "128m"
scratch = "8m"
pids = 32
timeout = "20s"
[profiles.online]
allow = ["a.invalid", "b.invalid"]
`

// options are what a test chooses of a server.
type options struct {
	Store  *store.Store
	Runner interface {
		runs.Runner
		sandboxes.Runner
	}
	Profile      func(string) (runs.Profile, error)
	Capacity     admission.Capacity
	Kept         config.Kept
	RequireProbe bool
	Home         string
}

// served is a server on loopback, and its admin's client.
type served struct {
	apitest.Client
	store    *store.Store
	services api.Services
}

// wire builds the services of one process. What o leaves out is a real runner and a new SQLite store.
func wire(t *testing.T, o options) api.Services {
	t.Helper()
	file := filepath.Join(t.TempDir(), "glovebox.toml")
	must(t, os.WriteFile(file, []byte(testProfiles), 0o600))
	cfg, err := config.Load(file)
	must(t, err)
	if o.Store == nil {
		o.Store = storetest.Open(t, store.Options{Home: t.TempDir(), Server: true})
	}
	if o.Home == "" {
		o.Home = t.TempDir()
	}
	if o.Runner == nil {
		o.Runner = sandboxtest.Runner(t)
	}
	if o.Profile == nil {
		o.Profile = cfg.Profile
	}
	s := api.Services{Store: o.Store, Audit: audit.New(o.Store, t.TempDir()), Log: slog.New(slog.DiscardHandler), Profiles: cfg.ProfileNames, MaxBody: func() int64 { return 8 << 20 }}
	s.Admission = admission.New(o.Capacity)
	s.Health = health.New(health.Options{Store: o.Store, Runner: o.Runner, Profile: o.Profile, RequireProbe: o.RequireProbe})
	s.Approvals = approval.New(approval.Options{Store: o.Store})
	s.Runs, _ = runs.New(runs.Options{Store: o.Store, Runner: o.Runner, Home: t.TempDir(), Profile: o.Profile, Admission: s.Admission, Health: s.Health})
	s.Queue, s.Flows = runs.NewQueue(s.Runs), flow.New(flow.Options{Store: o.Store, Runs: s.Runs, Approvals: s.Approvals}, runs.Operator{})
	s.Sandboxes = sandboxes.New(sandboxes.Options{Store: o.Store, Runs: s.Runs, Runner: o.Runner, Admission: s.Admission, Health: s.Health, Bounds: o.Kept, Home: o.Home})
	return s
}

// serve starts a server, with workers for its queue.
func serve(t *testing.T, o options) served {
	t.Helper()
	services := wire(t, o)
	s := served{store: services.Store, services: services}
	stopRuns := services.Queue.Serve(t.Context())
	stop, err := s.store.StartJobs(t.Context(), services.Log)
	must(t, err)
	server := httptest.NewUnstartedServer(nil)
	server.Config = api.HTTPServer(api.New(services))
	server.Start()
	t.Cleanup(func() {
		services.Runs.Drain(t.Context(), services.Sandboxes.StopPaused)
		services.Sandboxes.Close()
		stopRuns(t.Context())
		stop(t.Context())
		server.Close()
	})
	s.Client = apitest.Client{T: t, URL: server.URL}
	s.Client = s.as("admin", store.RoleAdmin)
	return s
}

// as returns a client with a new token.
func (s served) as(name string, role store.Role, profiles ...string) apitest.Client {
	secret, err := token.Create(s.T.Context(), s.store, store.System(), store.Token{Name: name, Role: role, Profiles: profiles})
	must(s.T, err)
	return apitest.Client{T: s.T, URL: s.URL, Token: secret}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestThereIsNoOpenMode(t *testing.T) {
	s := serve(t, options{})
	stranger := apitest.Client{T: t, URL: s.URL}
	stranger.Call(200, "GET /healthz", "")
	document := apitest.JSON[struct{ Paths map[string]map[string]any }](stranger, 200, "GET /openapi.json", "")
	if document.Paths["/v1/runs"]["post"] == nil || document.Paths["/v1/runs/{id}/files/{path}"] == nil {
		t.Fatalf("the OpenAPI document lacks the run routes: %v", document.Paths)
	}
	revoked := s.as("gone", store.RoleAdmin)
	revoked.Call(200, "GET /v1/runs", "")
	must(t, token.Revoke(t.Context(), s.store, store.System(), "gone"))
	delete(document.Paths, "/healthz")
	for path, methods := range document.Paths {
		for method := range methods {
			for _, c := range []apitest.Client{stranger, revoked} {
				c.Call(401, strings.ToUpper(method)+" "+strings.NewReplacer("{", "", "}", "").Replace(path), "")
			}
		}
	}
}

func TestRunTokenSeesOnlyItsOwnRuns(t *testing.T) {
	s := serve(t, options{})
	alice, bob, reviewer := s.as("alice", store.RoleRun), s.as("bob", store.RoleRun), s.as("rita", store.RoleReview)
	id, bobs := alice.Run("open('f', 'w').write('x')").ID, bob.Run("pass").ID
	for _, route := range []string{"GET /v1/runs/" + id, "GET /v1/runs/" + id + "/files/f", "GET /v1/runs/" + id + "/diff/" + bobs} {
		bob.Call(404, route, "")
		reviewer.Call(200, route, "")
	}
	bob.Call(404, "POST /v1/runs/"+id+"/cancel", "")
	if own, other := bob.List(""), bob.List("caller=alice"); len(own) != 1 || own[0].ID != bobs || len(other) != 0 {
		t.Errorf("bob sees %v and %v", own, other)
	}
	if got := reviewer.List("caller=alice"); len(got) != 1 || got[0].Caller.Name != "alice" {
		t.Errorf("the reviewer sees %v", got)
	}
	reviewer.Call(403, "POST /v1/runs", apitest.Code("pass"))
	for _, route := range []string{"GET /v1/audit", "POST /v1/audit/export", "GET /metrics", "POST /v1/probe"} {
		bob.Call(403, route, "")
	}
	head, _ := reviewer.Call(200, "POST /v1/audit/export", "")
	for _, body := range []string{"", head} {
		if report := apitest.JSON[audit.Report](reviewer, 200, "POST /v1/audit/verify", body); !report.OK || report.Runs != 2 {
			t.Errorf("verify: %+v", report)
		}
	}
}

func TestRequestCanOnlyTightenItsProfile(t *testing.T) {
	s := serve(t, options{})
	confined := s.as("confined", store.RoleRun, "online")
	confined.Call(403, "POST /v1/runs", `{"code": "", "profile": "standard"}`)
	for _, looser := range []string{
		`"limits": {"memory_bytes": 1073741824}`, `"limits": {"timeout_ms": 18446744073710}`, `"limits": {"cpus": -1}`,
		`"allow": ["c.invalid"]`, `"allow": ["*"]`, `"requirements": ["six"]`,
	} {
		confined.Call(422, "POST /v1/runs", `{"code": "", `+looser+`}`)
	}
	for asked, want := range map[string]string{`null`: "a.invalid b.invalid", `["b.invalid"]`: "b.invalid", `[]`: ""} {
		run := apitest.JSON[store.Run](confined, 200, "POST /v1/runs", `{"code": "while True: pass", "limits": {"timeout_ms": 50}, "allow": `+asked+`}`)
		if got := s.Wait(run.ID).Request.Policy.Allow; run.Status != "timeout" || run.Profile != "online" || strings.Join(got, " ") != want {
			t.Errorf("allow %s: %s under %s with %v", asked, run.Status, run.Profile, got)
		}
	}
}
