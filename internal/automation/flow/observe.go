package flow

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

type metrics struct {
	runs      *prometheus.CounterVec
	durations prometheus.Histogram
}

func newMetrics() metrics {
	return metrics{
		telemetry.Counter("workflow_runs_total", "Workflow runs that have started, as running, and that have ended.", "status"),
		telemetry.LongDurations("workflow_duration_seconds", "Time from the start of a workflow run to its end, with all its waits."),
	}
}

// observe reports a run's start or end, once that is in the store.
func (e *Engine) observe(tx *store.Tx, head *store.FlowRun) {
	tx.OnCommit(func() {
		e.Events.Info("workflow run", "id", head.ID, "status", head.Status, "flow", head.Flow, "caller", head.Caller)
		if e.metrics.runs.WithLabelValues(head.Status).Inc(); !head.EndedAt.IsZero() {
			e.metrics.durations.Observe(max(head.EndedAt.Sub(head.CreatedAt).Seconds(), 0))
		}
	})
}

// Metrics returns this process's figures, for Prometheus.
func (e *Engine) Metrics() []prometheus.Collector {
	return []prometheus.Collector{e.metrics.runs, e.metrics.durations}
}
