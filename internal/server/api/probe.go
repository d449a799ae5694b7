package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/health"
	"github.com/glovebox/glovebox/internal/service/runs"
)

type probeQuery struct {
	Profile string `query:"profile" doc:"Left out, it is the default one."`
}

func (s *Server) probeRoutes() {
	route(s, anyRole, huma.Operation{OperationID: "get-latest-probe", Method: http.MethodGet, Path: "/v1/probe",
		Summary: "Read the latest probe of a profile",
	}, func(ctx context.Context, q *probeQuery) (*body[*health.Probed], error) {
		profile, err := s.Runs.Inspect(runs.CallerOf(ctx), q.Profile)
		if err != nil {
			return nil, err
		}
		probed, err := s.Health.Latest(ctx, profile.Policy)
		return &body[*health.Probed]{probed}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "run-probe", Method: http.MethodPost, Path: "/v1/probe",
		Summary: "Probe a profile now",
	}, func(ctx context.Context, q *probeQuery) (*body[*health.Probed], error) {
		profile, err := s.Runs.Inspect(runs.CallerOf(ctx), q.Profile)
		if err != nil {
			return nil, err
		}
		probed, err := s.Health.Probe(ctx, runs.CallerOf(ctx), profile)
		return &body[*health.Probed]{probed}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "get-probe", Method: http.MethodGet, Path: "/v1/probe/{id}",
		Summary: "Read the probe that a run's record names",
	}, func(ctx context.Context, in *byID) (*body[*health.Probed], error) {
		probed, err := s.Health.Recorded(ctx, in.ID)
		return &body[*health.Probed]{probed}, err
	})
}
