package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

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
		if err := s.Store.Ping(ctx); err != nil {
			return nil, s.problem(err)
		}
		if s.Health.Safe() != nil { // which check fails is not for those without a token
			return nil, later(http.StatusServiceUnavailable, "the probe fails, so runs are refused; GET /v1/probe says why", 60)
		}
		return &body[Health]{Health{"ok"}}, nil
	})
	s.rawRoute(store.RoleReview, huma.Operation{
		OperationID: "metrics", Method: http.MethodGet, Path: "/metrics", Summary: "Read the metrics, in Prometheus's text format",
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: content[string](s, "text/plain")}},
	}, func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		s.answers.Write(w, "glovebox_http_requests_total", "Requests answered.")
		s.Runs.WriteMetrics(w)
		s.Admission.WriteMetrics(w)
		s.Health.WriteMetrics(w)
		telemetry.WriteProcess(w)
		return nil
	})
}
