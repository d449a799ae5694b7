package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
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
		return &body[health]{health{"ok"}}, nil
	})
}
