package runs

import (
	"io"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

type metrics struct {
	runs             telemetry.Counter
	durations, waits telemetry.Histogram
}

func (m *metrics) count(run *store.Run) {
	m.runs.Add("status", string(run.Status), "profile", run.Profile, "entrance", run.Caller.Entrance,
		"pooled", strconv.FormatBool(run.Sandbox.Pooled))
	m.durations.Observe(max(run.FinishedAt.Sub(run.StartedAt), time.Duration(0)))
}

// WriteMetrics writes this process's figures in Prometheus's text format.
func (s *Service) WriteMetrics(w io.Writer) {
	s.metrics.runs.Write(w, "glovebox_runs_total", "Runs that have ended.")
	s.metrics.durations.Write(w, "glovebox_run_duration_seconds", "Time from admission to the end of a run.")
	s.metrics.waits.Write(w, "glovebox_queue_wait_seconds", "Time spent waiting for room.")
	telemetry.WriteGauge(w, "glovebox_pool_idle", "Sandboxes waiting in the pool.", int64(s.runner.Idle()))
}
