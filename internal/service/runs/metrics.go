package runs

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

type metrics struct {
	runs, commands   *prometheus.CounterVec
	durations, waits prometheus.Histogram
}

func newMetrics() metrics {
	return metrics{
		runs:      telemetry.Counter("runs_total", "Runs that have ended.", "status", "profile", "entrance", "pooled"),
		commands:  telemetry.Counter("commands_total", "Those of the runs that were commands.", "status", "background"),
		durations: telemetry.Durations("run_duration_seconds", "Time from admission to the end of a run."),
		waits:     telemetry.Durations("queue_wait_seconds", "Time spent waiting for room."),
	}
}

func (m metrics) count(run *store.Run) {
	m.runs.WithLabelValues(string(run.Status), run.Profile, run.Caller.Entrance, strconv.FormatBool(run.Sandbox.Pooled)).Inc()
	if run.Request.Argv != nil {
		m.commands.WithLabelValues(string(run.Status), strconv.FormatBool(run.Request.Background)).Inc()
	}
	m.durations.Observe(max(run.FinishedAt.Sub(run.StartedAt).Seconds(), 0))
}

// Metrics returns this process's figures, for Prometheus.
func (s *Service) Metrics() []prometheus.Collector {
	m := s.metrics
	return []prometheus.Collector{m.runs, m.commands, m.durations, m.waits,
		telemetry.Gauge("pool_idle", "Sandboxes waiting in the pool.", func() int64 { return int64(s.runner.Idle()) })}
}
