package sandboxes

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// changeSandbox returns a write that changes a sandbox's row, unless the sandbox has ended.
func changeSandbox(ctx context.Context, id string, change func(*store.Tx, *store.Sandbox) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		b, err := tx.Sandbox(ctx, id)
		if err != nil || b.Status == store.SandboxEnded {
			return err
		}
		if err := change(tx, b); err != nil {
			return err
		}
		return tx.SaveSandbox(ctx, b)
	}
}

func (s *Service) update(ctx context.Context, id string, change func(*store.Tx, *store.Sandbox) error) error {
	return s.store.Write(ctx, changeSandbox(ctx, id, change))
}

func (s *Service) endSandbox(ctx context.Context, tx *store.Tx, b *store.Sandbox, why string) error {
	b.Status, b.State, b.EndedAt, b.Reason = store.SandboxEnded, store.SandboxStopped, store.Now(), why
	return s.audit(ctx, tx, "sandbox.ended", store.System(), b.ID, "reason", why)
}

// audit adds an entry about a sandbox to the chain, and to the log and the metrics. Its details are names and values in turn, and empty ones are left out.
func (s *Service) audit(ctx context.Context, tx *store.Tx, kind string, by store.Caller, id string, details ...string) error {
	event := store.Event{Kind: kind, Actor: by.String(), Subject: id, Detail: map[string]string{}}
	for i := 0; i < len(details); i += 2 {
		if details[i+1] != "" {
			event.Detail[details[i]] = details[i+1]
		}
	}
	tx.OnCommit(func() {
		verb := strings.TrimPrefix(kind, "sandbox.")
		s.events.WithLabelValues(verb).Inc()
		s.log.Info("sandbox", "id", id, "event", verb, "by", by.Name, "reason", event.Detail["reason"])
	})
	return tx.Audit(ctx, event)
}

// traceLife reports the span of an instance that has ended. The spans of its runs have its ID as glovebox.run.parent.
func (s *Service) traceLife(k *instance) {
	telemetry.Past(context.Background(), "sandbox", k.created, attribute.String("glovebox.sandbox.id", k.record.ID), attribute.String("glovebox.profile", k.record.Profile),
		attribute.String("glovebox.engine", k.policy.EngineName()), attribute.Bool("glovebox.persistent", k.record.Persistent))
}

// Metrics returns this process's figures, for Prometheus.
func (s *Service) Metrics() []prometheus.Collector { return []prometheus.Collector{s.events} }
