package runs

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

func startSpan(ctx context.Context, run *store.Run) (context.Context, trace.Span) {
	return telemetry.Tracer().Start(ctx, "run", trace.WithAttributes(
		attribute.String("glovebox.run.id", run.ID),
		attribute.String("glovebox.run.parent", run.Parent),
		attribute.String("glovebox.language", run.Request.Language),
		attribute.String("glovebox.entrance", run.Caller.Entrance),
		attribute.String("glovebox.profile", run.Profile),
		attribute.String("glovebox.engine", run.Sandbox.Engine),
	))
}

// phaseSpans makes a span of each phase of a run.
type phaseSpans struct {
	ctx      context.Context
	open     trace.Span
	executed bool
}

func (p *phaseSpans) begin(phase sandbox.Phase) {
	p.end()
	_, p.open = telemetry.Tracer().Start(p.ctx, string(phase))
	p.executed = p.executed || phase == sandbox.PhaseExecute
}

func (p *phaseSpans) end() {
	if p.open != nil {
		p.open.End()
	}
}

// observe reports a run that has ended.
func (s *Service) observe(ctx context.Context, run *store.Run) {
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(attribute.String("glovebox.status", string(run.Status)), attribute.Bool("glovebox.pooled", run.Sandbox.Pooled))
	if run.Status != sandbox.StatusOK {
		span.SetStatus(codes.Error, string(run.Status))
	}
	s.metrics.count(run)
	s.log.Info("run", "id", run.ID, "status", run.Status, "caller", run.Caller.Name, "entrance", run.Caller.Entrance,
		"language", run.Request.Language, "parent", run.Parent, "profile", run.Profile, "pooled", run.Sandbox.Pooled, "wall_ms", run.Usage.WallMS)
}
