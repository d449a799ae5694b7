package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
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
	// The exporter reads the other variables by itself: headers, certificates, compression and the time limit.
	exporter, err := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(address.String()))
	if err != nil {
		return nil, fmt.Errorf("start traces: %w", err)
	}
	service, err := resource.Merge(resource.NewSchemaless(attribute.String("service.name", "glovebox")), resource.Environment())
	if err != nil {
		return nil, fmt.Errorf("start traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if failed, is := errors.AsType[*url.Error](err); is {
			err = failed.Err // without the URL, which may hold a key
		}
		log.Warn("send traces", "error", err)
	}))
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second) // a collector that is down delays each command's exit by this
		defer cancel()
		_ = provider.Shutdown(ctx) // a failure to send has been logged
	}, nil
}
