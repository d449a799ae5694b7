package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

type probeQuery struct {
	Profile string `query:"profile" doc:"Left out, it is the default one."`
}

func (s *Server) probeRoutes() {
	route(s, anyRole, huma.Operation{OperationID: "get-latest-probe", Method: http.MethodGet, Path: "/v1/probe",
		Summary: "Read the latest probe of a profile",
	}, func(ctx context.Context, q *probeQuery) (*body[*runs.Probed], error) {
		profile, err := s.Runs.Inspect(runs.CallerOf(ctx), q.Profile)
		if err != nil {
			return nil, err
		}
		probed, err := s.Runs.LatestProbe(ctx, profile.Policy)
		return &body[*runs.Probed]{probed}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "run-probe", Method: http.MethodPost, Path: "/v1/probe",
		Summary: "Probe a profile now",
	}, func(ctx context.Context, q *probeQuery) (*body[*runs.Probed], error) {
		profile, err := s.Runs.Inspect(runs.CallerOf(ctx), q.Profile)
		if err != nil {
			return nil, err
		}
		probed, err := s.Runs.Probe(ctx, runs.CallerOf(ctx), profile)
		return &body[*runs.Probed]{probed}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "get-probe", Method: http.MethodGet, Path: "/v1/probe/{id}",
		Summary: "Read the probe that a run's record names",
	}, func(ctx context.Context, in *byID) (*body[*runs.Probed], error) {
		probed, err := s.Runs.RecordedProbe(ctx, in.ID)
		return &body[*runs.Probed]{probed}, err
	})
}
