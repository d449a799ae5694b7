package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/telemetry"
)

type health struct {
	Status string `json:"status" example:"ok"`
}

func (s *Server) healthRoutes() {
	huma.Register(s.api, huma.Operation{
		OperationID: "health", Method: http.MethodGet, Path: "/healthz", Summary: "Say whether the server can take runs",
	}, func(ctx context.Context, _ *struct{}) (*body[health], error) {
		if err := s.Store.Ping(ctx); err != nil {
			return nil, s.problem(err)
		}
		if s.Runs.Safe() != nil { // which check fails is not for those without a token
			return nil, later(http.StatusServiceUnavailable, "the probe fails, so runs are refused; GET /v1/probe says why", 60)
		}
		return &body[health]{health{"ok"}}, nil
	})
	s.rawRoute(store.RoleReview, huma.Operation{
		OperationID: "metrics", Method: http.MethodGet, Path: "/metrics", Summary: "Read the metrics, in Prometheus's text format",
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: content[string](s, "text/plain")}},
	}, func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		s.answers.Write(w, "glovebox_http_requests_total", "Requests answered.")
		s.Runs.WriteMetrics(w)
		telemetry.WriteProcess(w)
		return nil
	})
}
