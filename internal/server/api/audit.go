package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/audit"
	"github.com/glovebox/glovebox/internal/record/store"
)

type auditQuery struct {
	After int64 `query:"after" minimum:"0" doc:"The seq of the last entry of the page before."`
	Limit int   `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type auditPage struct {
	Entries []store.Link `json:"entries"`
}

type verifyInput struct {
	Key  string `query:"key" doc:"The public key to trust, if it is not this server's."`
	Body *audit.Head
}

func (s *Server) auditRoutes() {
	route(s, store.RoleReview, huma.Operation{OperationID: "list-audit", Method: http.MethodGet, Path: "/v1/audit",
		Summary: "Read the audit chain, oldest first",
	}, func(ctx context.Context, q *auditQuery) (*body[auditPage], error) {
		links, err := s.Store.Links(ctx, q.After, q.Limit)
		return &body[auditPage]{auditPage{links}}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "export-audit", Method: http.MethodPost, Path: "/v1/audit/export",
		Summary: "Sign the head of the chain, to keep elsewhere",
	}, func(ctx context.Context, _ *struct{}) (*body[audit.Head], error) {
		head, err := s.Audit.Head(ctx)
		return &body[audit.Head]{head}, err
	})
	route(s, store.RoleReview, huma.Operation{OperationID: "verify-audit", Method: http.MethodPost, Path: "/v1/audit/verify",
		Summary: "Verify the chain and the record, against an exported head if one is sent",
	}, func(ctx context.Context, in *verifyInput) (*body[audit.Report], error) {
		report, err := s.Audit.Verify(ctx, in.Body, in.Key)
		return &body[audit.Report]{report}, err
	})
}
