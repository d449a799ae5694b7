package api_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox/glovebox/internal/api/apitest"
	"github.com/glovebox/glovebox/internal/probe"
	"github.com/glovebox/glovebox/internal/probe/probetest"
	"github.com/glovebox/glovebox/internal/runs"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/store"
	"github.com/glovebox/glovebox/sandbox"
)

func TestProbePassesOverHTTP(t *testing.T) {
	for name, pool := range map[string]int{"cold": 0, "pooled": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runner := sandboxtest.Runner(t)
			s := serve(t, runs.Options{Runner: runner})
			profile, err := s.runs.Profile(runs.System(), "small")
			must(t, err)
			must(t, runner.Warm(profile.Policy, pool, nil))
			pooled := 0
			probetest.Pass(t, probe.Target{Policy: profile.Policy, Run: func(_ context.Context, req sandbox.Request) (*sandbox.Result, error) {
				apitest.Until(t, "a full pool", func() bool { return runner.Idle() == pool })
				l := req.Policy.Limits
				body, _ := json.Marshal(map[string]any{"code": req.Code, "profile": "small", "limits": map[string]any{
					"timeout_ms": l.Timeout.Milliseconds(), "memory_bytes": l.Memory, "cpus": l.CPUs, "processes": l.Processes,
					"scratch_bytes": l.Scratch, "stdout_bytes": l.Stdout, "stderr_bytes": l.Stderr,
				}})
				run := apitest.JSON[store.Run](s.Client, 200, "POST /v1/runs", string(body))
				if run.Sandbox.Pooled {
					pooled++
				}
				return &run.Result, nil
			}})
			if (pooled > 0) != (pool > 0) {
				t.Errorf("%d of the probe's runs came from a pool of %d", pooled, pool)
			}
		})
	}
}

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
	s := serve(t, runs.Options{Runner: door, RequireProbe: true})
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
	if apitest.JSON[runs.Probed](s.Client, 200, "GET /v1/probe?profile=small", "").OK || len(s.List("")) != 0 {
		t.Error("the probe is reported as passing, or something ran")
	}

	door.broken.Store(false)
	must(t, s.runs.ProbeDue(t.Context(), 0))
	s.Call(200, "GET /healthz", "")
	run := apitest.JSON[store.Run](s.Client, 200, "POST /v1/runs", small)
	if run.Probe == nil || !apitest.JSON[runs.Probed](s.Client, 200, "GET /v1/probe/"+run.Probe.ID, "").OK {
		t.Errorf("the run does not name the probe that passed: %+v", run.Probe)
	}
}
