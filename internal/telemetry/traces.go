package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// StartTraces sends this process's spans to a collector's OTLP/HTTP base URL,
// with headers given as "name=value,name=value". Stop sends what is left. With
// no endpoint, spans cost nothing and go nowhere.
func StartTraces(endpoint, headers string, log *slog.Logger) (stop func(), err error) {
	if endpoint == "" {
		return func() {}, nil
	}
	base, err := url.Parse(endpoint)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" {
		return nil, errors.New("start traces: the OTLP endpoint is not an http or https URL, such as http://127.0.0.1:4318")
	}
	e := &exporter{url: base.JoinPath("v1/traces").String(), header: http.Header{"Content-Type": {"application/x-protobuf"}}}
	for pair := range strings.FieldsFuncSeq(headers, func(r rune) bool { return r == ',' }) {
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
		_ = provider.Shutdown(ctx) // a failure to send has been logged
	}, nil
}

type exporter struct {
	url    string
	header http.Header
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(encodeSpans(spans)))
	if err != nil {
		return err
	}
	req.Header = e.header.Clone()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return errors.Unwrap(err) // the wrapper repeats the URL, which may hold a key
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answered %s", resp.Status)
	}
	return nil
}

func (*exporter) Shutdown(context.Context) error { return nil }
