package approval

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

type metrics struct {
	changes *prometheus.CounterVec
	waits   prometheus.Histogram
}

func newMetrics() metrics {
	return metrics{
		telemetry.Counter("approvals_total", "Approvals that were asked for, as pending, and that were closed.", "status", "kind"),
		telemetry.LongDurations("approval_wait_seconds", "Time from a question to its answer, expiry or withdrawal."),
	}
}

// observe reports an approval's present status, once that is in the store.
func (s *Service) observe(ctx context.Context, tx *store.Tx, a *Approval) {
	status, by := string(a.Status), a.AskedBy
	if a.Decision != nil {
		by = a.Decision.By
	}
	tx.OnCommit(func() {
		s.log.Info("approval", "id", a.ID, "status", status, "by", by.Name, "kind", a.Kind, "owner", a.Owner.ID)
		if s.metrics.changes.WithLabelValues(status, a.Kind).Inc(); status == string(store.ApprovalPending) {
			return
		}
		s.metrics.waits.Observe(max(time.Since(a.CreatedAt).Seconds(), 0))
		telemetry.Past(ctx, "approval", a.CreatedAt, attribute.String("glovebox.approval.id", a.ID), attribute.String("glovebox.approval.kind", a.Kind),
			attribute.String("glovebox.approval.owner", a.Owner.ID), attribute.String("glovebox.status", status))
	})
}

// Metrics returns this process's figures, for Prometheus.
func (s *Service) Metrics() []prometheus.Collector {
	return []prometheus.Collector{s.metrics.changes, s.metrics.waits,
		telemetry.Gauge("approvals_pending", "Approvals that wait for a person, on all servers; -1 if the store is away.", func() int64 {
			n, err := s.store.PendingApprovals(context.Background())
			if err != nil {
				return -1
			}
			return n
		})}
}
