package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// tracesSetting reads OTEL_EXPORTER_OTLP_TRACES_NAME, or else the variable for all signals.
func tracesSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// collectorURL is nil if no traces are to be sent. It follows OpenTelemetry's specification of the variables.
func collectorURL(configured string) (*url.URL, error) {
	endpoint, exporters := cmp.Or(configured, tracesSetting("ENDPOINT")), strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_EXPORTER")))
	if exporters == "otlp" {
		endpoint = cmp.Or(endpoint, "http://localhost:4318")
	}
	address, err := url.Parse(endpoint)
	switch protocol := tracesSetting("PROTOCOL"); {
	case endpoint == "" || exporters == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return nil, nil
	case exporters != "" && !strings.Contains(exporters, "otlp"):
		return nil, errors.New("OTEL_TRACES_EXPORTER can only be otlp or none")
	case configured == "" && protocol == "grpc":
		return nil, errors.New("OTLP is sent only as http/protobuf, and the variables ask for grpc")
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "":
		return nil, errors.New("the OTLP endpoint is not an http or https URL, such as http://127.0.0.1:4318")
	case configured == "" && os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "": // this one is whole
		return address, nil
	}
	return address.JoinPath("v1/traces"), nil
}

// StartTraces sends this process's spans to a collector's OTLP/HTTP base URL or, if that is
// empty, to where OpenTelemetry's variables say. Stop sends what is left. With no collector,
// spans cost nothing and go nowhere.
func StartTraces(endpoint string, log *slog.Logger) (stop func(), err error) {
	address, err := collectorURL(endpoint)
	if err != nil {
		return nil, fmt.Errorf("start traces: %w", err)
	} else if address == nil {
		return func() {}, nil
	}
	e := &exporter{url: address.String(), header: http.Header{"Content-Type": {"application/x-protobuf"}}}
	for pair := range strings.FieldsFuncSeq(tracesSetting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, value, found := strings.Cut(pair, "=")
		if value, err = url.PathUnescape(strings.TrimSpace(value)); err != nil || !found {
			return nil, errors.New("start traces: the OTLP headers are not name=value,name=value")
		}
		e.header.Add(strings.TrimSpace(name), value)
	}
	service, err := resource.Merge(resource.NewSchemaless(attribute.String("service.name", "glovebox")), resource.Environment())
	if err != nil {
		return nil, fmt.Errorf("start traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(e), sdk.WithResource(service))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("send traces", "error", err) }))
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		e.stopping.Store(true)
		_ = provider.Shutdown(ctx) // a failure to send has been logged
	}, nil
}

type exporter struct {
	url    string
	header http.Header
	// stopping keeps a collector that is down from delaying every command's exit.
	stopping atomic.Bool
}

// ExportSpans tries again until the context ends, which OTEL_BSP_EXPORT_TIMEOUT sets.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	body := encodeSpans(spans)
	for pause := 250 * time.Millisecond; ; pause *= 2 {
		again, after, err := e.send(ctx, body)
		if !again {
			return err
		}
		select {
		case <-time.After(max(after, pause/2+rand.N(pause))):
		case <-ctx.Done():
			return err
		}
	}
}

// send says whether OTLP's specification wants another try, and how long the collector asks to be left alone.
func (e *exporter) send(ctx context.Context, body []byte) (again bool, after time.Duration, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return false, 0, err
	}
	req.Header = e.header.Clone()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return !e.stopping.Load(), 0, errors.Unwrap(err) // the wrapper repeats the URL, which may hold a key
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return false, 0, nil
	}
	after, _ = time.ParseDuration(resp.Header.Get("Retry-After") + "s")
	return slices.Contains([]int{429, 502, 503, 504}, resp.StatusCode), after, fmt.Errorf("the collector answered %s", resp.Status)
}

func (*exporter) Shutdown(context.Context) error { return nil }
