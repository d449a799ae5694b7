package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

// Health is the answer of a server that can take runs.
type Health struct {
	Status string `json:"status" example:"ok"`
}

func (s *Server) healthRoutes() {
	huma.Register(s.api, huma.Operation{
		OperationID: "health", Method: http.MethodGet, Path: "/healthz", Summary: "Say whether the server can take runs",
	}, func(ctx context.Context, _ *struct{}) (*body[Health], error) {
		if err := cmp.Or(s.Store.Health(ctx), s.Admission.CheckStorage(ctx, s.Store, s.Store.Reader, store.System(), 0)); err != nil {
			return nil, s.problem(err)
		}
		if s.Health.Safe() != nil { // which check fails is not for those without a token
			return nil, later(http.StatusServiceUnavailable, "the probe fails, so runs are refused; GET /v1/probe says why", 60)
		}
		return &body[Health]{Health{"ok"}}, nil
	})
	metrics := sync.OnceValue(s.metricsHandler)
	s.rawRoute(store.RoleReview, huma.Operation{
		OperationID: "metrics", Method: http.MethodGet, Path: "/metrics", Summary: "Read the metrics, in Prometheus's text format",
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: content[string](s, "text/plain")}},
	}, func(w http.ResponseWriter, r *http.Request) error {
		metrics().ServeHTTP(w, r)
		return nil
	})
}

func (s *Server) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.answers, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		telemetry.Gauge("store_room_bytes", "What new work may still write on SQLite's disk. It is negative while the reserve is in use.", s.Store.Room))
	registry.MustRegister(slices.Concat(s.Runs.Metrics(), s.Admission.Metrics(), s.Health.Metrics(), s.Sandboxes.Metrics(), s.Approvals.Metrics(), s.Flows.Metrics())...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
