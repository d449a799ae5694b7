package telemetry_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/glovebox/glovebox/internal/telemetry"
)

func TestCollectorReadsTheTraces(t *testing.T) {
	var got otlp.TracesData // on the wire it is the same as ExportTraceServiceRequest
	tries := 0
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tries++; tries == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &got); err != nil || r.URL.Path != "/own/path" || r.Header.Get("Authorization") != "Basic a=" {
			t.Errorf("%s %v: %v", r.URL, r.Header, err)
		}
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL+"/own/path")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20a=")
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			_, err := telemetry.StartTraces(collector.URL, slog.Default())
			if _, span := otel.Tracer("").Start(t.Context(), "run"); err != nil || span.IsRecording() {
				t.Errorf("spans are recorded, or %v", err)
			}
		})
	}
	stop, err := telemetry.StartTraces("", slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	ctx, parent := otel.Tracer("").Start(t.Context(), "run")
	_, child := otel.Tracer("").Start(ctx, "execute", trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(
		attribute.String("s", strings.Repeat("x", 200)), attribute.Bool("b", true), attribute.Int("i", -3), attribute.Float64("f", 0.5)))
	child.SetStatus(codes.Error, "timeout")
	child.AddEvent("noted")
	child.End()
	parent.End()
	if err := otel.GetTracerProvider().(interface{ ForceFlush(context.Context) error }).ForceFlush(t.Context()); err != nil {
		t.Fatal(err)
	}
	stop()

	if name := got.ResourceSpans[0].Resource.Attributes[0]; name.Key != "service.name" || name.Value.GetStringValue() != "glovebox" {
		t.Errorf("resource: %v", name)
	}
	spans := got.ResourceSpans[0].ScopeSpans[0].Spans
	span, a := spans[0], spans[0].Attributes
	if span.Name != "execute" || trace.TraceID(span.TraceId) != parent.SpanContext().TraceID() ||
		!bytes.Equal(span.ParentSpanId, spans[1].SpanId) || span.Kind != otlp.Span_SPAN_KIND_SERVER ||
		span.StartTimeUnixNano == 0 || span.EndTimeUnixNano < span.StartTimeUnixNano || span.Events[0].Name != "noted" ||
		span.Status.Code != otlp.Status_STATUS_CODE_ERROR || span.Status.Message != "timeout" ||
		len(a[0].Value.GetStringValue()) < 200 || !a[1].Value.GetBoolValue() || a[2].Value.GetIntValue() != -3 || a[3].Value.GetDoubleValue() != 0.5 {
		t.Errorf("span: %v", span)
	}
}
