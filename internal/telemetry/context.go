package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Tracer starts Glovebox's spans.
func Tracer() trace.Tracer { return otel.Tracer("glovebox") }

// Traceparent is the context's span as text, for work that is stored and taken up later.
func Traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// WithTraceparent returns a context whose spans go below that one.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
}

// Past reports a span that began at start and ends now, for work that no one process sees whole.
func Past(ctx context.Context, name string, start time.Time, attributes ...attribute.KeyValue) {
	_, span := Tracer().Start(ctx, name, trace.WithTimestamp(start), trace.WithAttributes(attributes...))
	span.End()
}
