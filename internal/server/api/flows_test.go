package api_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
)

const greeter = `{"name": "say hello", "nodes": [
	{"id": "a", "type": "textInput", "position": {"x": 1, "y": 2}, "data": {"label": "who", "value": "world"}},
	{"id": "b", "type": "condition", "data": {"condition": "$who.text == ''"}},
	{"id": "c", "type": "throwError", "data": {"errorMessage": "nobody", "httpStatusCode": 400}},
	{"id": "d", "type": "approval", "data": {"text": "Hello $who.text"}}],
"edges": [{"source": "a", "target": "b"}, {"source": "b", "target": "c", "sourceHandle": "true"}, {"source": "b", "target": "d", "sourceHandle": "false"}]}`

func TestWorkflowsOverHTTP(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		g := newGated(t, s, 0)
		services := g.server.Services
		services.Approvals = approval.New(approval.Options{Store: s})
		services.Flows = flow.New(flow.Options{Store: s, Runs: services.Runs, Approvals: services.Approvals}, runs.Operator{})
		g.server = api.New(services)
		defer services.Flows.Serve(t.Context())(context.Background())
		stopJobs, err := s.StartJobs(t.Context(), slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer stopJobs(context.Background())
		has := func(answer string, parts ...string) (run flow.Result) {
			t.Helper()
			for _, part := range parts {
				if !strings.Contains(answer, part) {
					t.Errorf("no %s in %s", part, answer)
				}
			}
			_ = json.Unmarshal([]byte(answer), &run) // not every answer is a run
			return run
		}
		const run, review, admin, hook = store.RoleRun, store.RoleReview, store.RoleAdmin, "POST /v1/flows/say%20hello/runs"

		has(g.call(run, "POST /v1/flows/check", "{\n,", 422), "line 2, column 1")
		has(g.call(run, "POST /v1/flows/check", greeter, 200), `"position":{"x":1,"y":2}`, `"inputs":[{"key":"text","default":"world"}]`, "gate_on_arithmetic")
		g.call(run, "POST /v1/flows", greeter, 403)
		has(g.call(admin, "POST /v1/flows", greeter, 201), `"version":1`)
		g.call(run, "POST /v1/flow-runs", `{"flow": "no\u0000such"}`, 404)
		g.call(run, "POST /v1/flow-runs", `{"flow": "say hello", "inputs": {}}`, 422)
		g.call(review, hook, "", 403)
		has(g.call(run, hook, "{", 422), "line 1")
		failed := g.call(run, hook+"?page=2", `{"inputs": {"text": ""}}`, 400, "X-Api-Key", "private")
		if has(failed, `"outputs":{"error":"nobody"}`, `"query":{"page":"2"}`); strings.Contains(failed, "private") || strings.Contains(failed, g.tokens[run]) {
			t.Errorf("a secret header is in %s", failed)
		}

		start := func(input string, status int) flow.Result {
			return has(g.call(run, "POST /v1/flow-runs", `{"flow": "say hello", "input": `+input+`}`, status, "Idempotency-Key", "k"))
		}
		first := start(`{"text": "you"}`, 202)
		if again := start(`{"text":"you"}`, 202); again.ID != first.ID || len(first.Approvals) != 1 {
			t.Fatalf("got %+v, then %+v", first, again)
		}
		start(`{"text": "me"}`, 409)
		g.call(review, "POST /v1/approvals/"+first.Approvals[0]+"/approve", "", 200)
		for first.EndedAt.IsZero() {
			after, _ := json.Marshal(first.Checkpoints)
			first = has(g.call(run, "GET /v1/flow-runs/"+first.ID+"?after="+string(after), "", 200))
		}
		has(string(first.Outputs), `"text":"Hello you"`)
		g.call(run, "POST /v1/flow-runs/"+first.ID+"/cancel", "", 409)

		theirs := has(g.call(admin, hook, "", 202))
		g.call(run, "GET /v1/flow-runs/"+theirs.ID, "", 404)
		if mine := g.call(run, "GET /v1/flow-runs", "", 200); strings.Contains(mine, theirs.ID) || !strings.Contains(mine, first.ID) {
			t.Errorf("a run token lists %s", mine)
		}
		g.call(admin, "DELETE /v1/flows/say%20hello", "", 204)
		has(g.call(review, "GET /v1/flow-runs/"+theirs.ID+"/graph", "", 200), `"gate":true`)
		has(g.call(admin, "POST /v1/flow-runs/"+theirs.ID+"/cancel", "", 200), `"status":"canceled"`)
	})
}
