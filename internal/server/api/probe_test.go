package api_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// lax is a door that, while broken, gives more processes than the policy allows.
type lax struct {
	*sandbox.Runner
	broken atomic.Bool
}

func (l *lax) Run(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
	if l.broken.Load() {
		req.Policy.Limits.Processes = 1000
	}
	return l.Runner.Run(ctx, req)
}

func TestRunsAreRefusedWhileTheProbeFails(t *testing.T) {
	t.Parallel()
	door := &lax{Runner: sandboxtest.Runner(t)}
	door.broken.Store(true)
	s := serve(t, options{Runner: door, RequireProbe: true})
	const small = `{"code": "pass", "profile": "small"}`
	s.Call(404, "GET /v1/probe?profile=small", "")
	for _, body := range []string{small, apitest.Code("pass")} {
		for _, route := range []string{"POST /v1/runs", "POST /v1/runs?async=true"} {
			if text, _ := s.Call(503, route, body); !strings.Contains(text, "probe of profile small fails") {
				t.Errorf("got %s", text)
			}
		}
	}
	s.Call(503, "GET /healthz", "")
	s.AwaitMetric("glovebox_probe_failing_profiles 1")
	if apitest.JSON[health.Probed](s.Client, 200, "GET /v1/probe?profile=small", "").OK || len(s.List("")) != 0 {
		t.Error("the probe is reported as passing, or something ran")
	}

	// A healthy server of the same store has accepted this one, and takes no jobs.
	queued, err := wire(t, options{Store: s.store, Runner: door.Runner}).Queue.Start(t.Context(), store.System(), runs.Request{Code: "pass", Profile: "small"})
	must(t, err)
	if err := s.services.Queue.Resume(t.Context(), queued.ID); err == nil || len(s.List("status=queued")) != 1 {
		t.Errorf("a queued run was not left for later: %v, %+v", err, s.List(""))
	}

	flowStatus := workflowLeftForLater(t, s.services)

	door.broken.Store(false)
	must(t, s.services.Health.ProbeDue(t.Context(), 0))
	s.Call(200, "GET /healthz", "")
	apitest.Until(t, "the workflow", func() bool { return flowStatus() == flow.StatusSuccess })
	run := s.Wait(queued.ID)
	if run.Status != sandbox.StatusOK || run.Probe == nil || !apitest.JSON[health.Probed](s.Client, 200, "GET /v1/probe/"+run.Probe.ID, "").OK {
		t.Errorf("the run does not name the probe that passed: %+v", run.Probe)
	}
}

// workflowLeftForLater returns once a server on these runs has looked at a queued workflow run and left it.
func workflowLeftForLater(t *testing.T, services api.Services) (status func() string) {
	ctx, place := t.Context(), store.Options{Home: t.TempDir()}
	s := storetest.Open(t, place)
	var refusals atomic.Int32
	safe := func() error {
		err := services.Health.Safe()
		if err != nil {
			refusals.Add(1)
		}
		return err
	}
	engine := flow.New(flow.Options{Store: s, Runs: services.Runs, Safe: safe, Approvals: approval.New(approval.Options{Store: s})}, runs.Operator{})
	workflow, err := flow.Load([]byte(`{"nodes": [{"id": "a", "type": "textInput", "data": {"label": "a"}}], "edges": []}`))
	must(t, err)
	id, err := engine.Start(ctx, store.System(), flow.Request{Workflow: workflow})
	must(t, err)
	stopFlows := engine.Serve(ctx) // which queues the run, since nobody drives it
	stopJobs, err := s.StartJobs(ctx, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { stopJobs(context.Background()); stopFlows(context.Background()) })
	apitest.Until(t, "the workflow run to be looked at twice", func() bool { return refusals.Load() > 1 })
	return func() string { head, _ := s.FlowRun(ctx, id); return head.Status }
}
