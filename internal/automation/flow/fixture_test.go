package flow

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox/glovebox/internal/record/credential"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/requests"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// file builds a workflow from lines. "label type {data}" is a node, and
// "a > b > c" a chain of edges, where "a:handle" names a handle and "^a" is a back edge.
func file(lines ...string) []byte {
	var nodes, edges []string
	for _, line := range lines {
		if words := strings.SplitN(line+" ", " ", 3); words[1] != ">" {
			data := strings.TrimSpace(words[2])
			if data == "" {
				data = "{}"
			}
			nodes = append(nodes, fmt.Sprintf(`{"id": %q, "type": %q, "data": %s}`, words[0], words[1], data))
			continue
		}
		chain := strings.Split(line, " > ")
		for i := range len(chain) - 1 {
			source, handle, _ := strings.Cut(chain[i], ":")
			target, _, _ := strings.Cut(chain[i+1], ":")
			target, back := strings.CutPrefix(target, "^")
			edges = append(edges, fmt.Sprintf(`{"source": %q, "target": %q, "sourceHandle": %q, "targetHandle": %q}`,
				source, target, handle, map[bool]string{true: "loop"}[back]))
		}
	}
	return fmt.Appendf(nil, "{\"nodes\": [%s],\n\"edges\": [%s]}", strings.Join(nodes, ",\n"), strings.Join(edges, ",\n"))
}

func load(t testing.TB, lines ...string) *Workflow {
	t.Helper()
	w, err := Load(file(lines...))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func setTo(label, key, value string) string {
	return fmt.Sprintf(`%s set {"mappings": [{"key": %q, "value": %q}]}`, label, key, value)
}

func say(label, message string) string {
	return fmt.Sprintf(`%s output {"message": %q}`, label, message)
}

func request(label, line, more string) string {
	return fmt.Sprintf(`%s http {"curl": %q%s}`, label, line, more)
}

var (
	admin    = runs.Local("cli")
	asker    = store.Caller{ID: "tok_asker", Name: "app", Role: store.RoleRun}
	reviewer = store.Caller{ID: "tok_reviewer", Name: "reviewer", Role: store.RoleReview}
)

// rigOn allows loopback, where the tests' own servers are.
func rigOn(t testing.TB, s *store.Store, runner *sandbox.Runner) rig {
	approvals := approval.New(approval.Options{Store: s, PublicURL: "http://glovebox.test"})
	held := requests.New(requests.Options{Store: s, Approvals: approvals, Log: slog.Default()})
	service, operator := runs.New(runs.Options{Store: s, Runner: runner, Approvals: approvals, Requests: held, Profile: func(name string) (runs.Profile, error) {
		p := runs.Profile{Name: name, Policy: sandbox.Standard(), RequireApproval: name == "held"}
		if name != "offline" {
			p.Policy.Allow = []string{"127.0.0.1"}
		}
		return p, nil
	}})
	return rig{New(Options{Store: s, Runs: service, Approvals: approvals, Credentials: credential.New(s, t.TempDir())}, operator), t, held}
}

type rig struct {
	*Engine
	t    testing.TB
	held *requests.Service
}

func newRig(t testing.TB) rig { return rigOn(t, storetest.SQLite(t), nil) }

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) start(req Request) string {
	r.t.Helper()
	id, err := r.Start(r.t.Context(), asker, req)
	r.must(err)
	return id
}

func (r rig) run(body string, lines ...string) *Result {
	r.t.Helper()
	return r.follow(r.start(Request{Workflow: load(r.t, lines...), Body: []byte(body)}))
}

func (r rig) follow(id string) *Result {
	r.t.Helper()
	r.must(r.Follow(r.t.Context(), id))
	return r.get(id)
}

func (r rig) get(id string) *Result {
	r.t.Helper()
	result, err := r.Get(r.t.Context(), admin, id)
	r.must(err)
	return result
}

func (r rig) save(name string, lines ...string) store.Flow {
	r.t.Helper()
	saved, _, err := r.Add(r.t.Context(), admin, Addition{Name: name, Workflow: load(r.t, lines...)})
	r.must(err)
	return saved
}

// question is the one approval that a run waits for.
func (r rig) question(result *Result) *approval.Approval {
	r.t.Helper()
	if result.Status != StatusPending || len(result.Approvals) != 1 {
		r.t.Fatalf("want one pending approval, got %s %v %s", result.Status, result.Approvals, result.Outputs)
	}
	a, err := r.Approvals.Get(r.t.Context(), admin, result.Approvals[0])
	r.must(err)
	return a
}

func (r rig) decide(result *Result, verdict approval.Verdict, edit string) *Result {
	r.t.Helper()
	a, d := r.question(result), approval.Decision{Verdict: verdict}
	if edit != "" {
		d.Action = json.RawMessage(edit)
	}
	_, err := r.Approvals.Decide(r.t.Context(), reviewer, a.ID, d)
	r.must(err)
	r.must(r.Follow(r.t.Context(), a.Owner.ID))
	return r.get(result.ID)
}

// want checks a run's status, and that its outputs hold each of the parts.
func (r rig) want(result *Result, status string, parts ...string) {
	r.t.Helper()
	if result.Status != status || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(string(result.Outputs), p) }) {
		r.t.Fatalf("got %s %s %q\nwant %s with %q", result.Status, result.Outputs, result.Warnings, status, parts)
	}
}

func statuses(result *Result, label string) string {
	var all []string
	for _, step := range result.Nodes {
		if step.Label == label {
			all = append(all, step.Status)
		}
	}
	return strings.Join(all, " ")
}

// site stands in for an outside service, and keeps what it is sent.
type site struct {
	*httptest.Server
	mu     sync.Mutex
	bodies []string
	keys   []string
}

func newSite(t testing.TB, answer func(w http.ResponseWriter, r *http.Request, body string)) *site {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.bodies, s.keys = append(s.bodies, string(body)), append(s.keys, r.Header.Get("Idempotency-Key"))
		s.mu.Unlock()
		if answer != nil {
			answer(w, r, string(body))
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *site) got() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bodies)
}

func (s *site) gotKeys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys)
}

func (s *site) want(t testing.TB, bodies ...string) {
	t.Helper()
	if got := s.got(); !slices.Equal(got, bodies) {
		t.Fatalf("the site got %q, want %q", got, bodies)
	}
}
