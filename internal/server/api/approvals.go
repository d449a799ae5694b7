package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

type approvalQuery struct {
	Status string `query:"status" default:"pending" enum:"pending,approved,edited,refused,expired,withdrawn,all"`
	Before string `query:"before" doc:"The next of the previous page."`
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"500"`
}

type approvalPage struct {
	Approvals []*approval.Approval `json:"approvals"`
	Next      string               `json:"next,omitempty"`
}

type decisionBody struct {
	Reason string          `json:"reason,omitempty"`
	Digest string          `json:"digest,omitempty" doc:"The digest of the action that the person saw. Another action is not decided."`
	Action json.RawMessage `json:"action,omitempty" doc:"For an edit alone: the action to take, in the shape of the approval's own."`
	More   *sandbox.More   `json:"more,omitempty" doc:"To approve a held request, and more with its method and host in that run or sandbox. The defaults are its own path, 20 and 10 minutes."`
}

type decisionInput struct {
	ID   string `path:"id"`
	Body *decisionBody
}

func (s *Server) approvalRoutes() {
	tags := []string{"Approvals"}
	route(s, anyRole, huma.Operation{
		OperationID: "listApprovals", Method: http.MethodGet, Path: "/v1/approvals", Tags: tags,
		Summary: "List approvals, newest first", Description: "A run token sees only those that it asked for.",
	}, s.listApprovals)
	route(s, anyRole, huma.Operation{
		OperationID: "getApproval", Method: http.MethodGet, Path: "/v1/approvals/{id}", Tags: tags,
		Summary: "Show exactly what will happen, and the data that led here",
	}, func(ctx context.Context, in *byID) (*body[*approval.Approval], error) {
		a, err := s.Approvals.Get(ctx, runs.CallerOf(ctx), in.ID)
		return &body[*approval.Approval]{a}, err
	})
	for verdict, summary := range map[approval.Verdict]string{
		approval.Approve: "Approve the action", approval.Edit: "Approve another action in its place", approval.Refuse: "Refuse the action",
	} {
		route(s, store.RoleReview, huma.Operation{
			OperationID: string(verdict) + "Approval", Method: http.MethodPost, Path: "/v1/approvals/{id}/" + string(verdict), Tags: tags,
			Summary: summary, MaxBodyBytes: approval.MaxAction + 64<<10,
			Description: "The token that asked cannot decide. A second decision gets 409, and a late one 410.",
		}, func(ctx context.Context, in *decisionInput) (*body[*approval.Approval], error) {
			d := approval.Decision{Verdict: verdict}
			if b := in.Body; b != nil {
				d.Action, d.Reason, d.Digest, d.More = b.Action, b.Reason, b.Digest, b.More
			}
			a, err := s.Approvals.Decide(ctx, runs.CallerOf(ctx), in.ID, d)
			return &body[*approval.Approval]{a}, err
		})
	}
}

func (s *Server) listApprovals(ctx context.Context, in *approvalQuery) (*body[approvalPage], error) {
	filter := store.ApprovalFilter{Before: in.Before, Limit: in.Limit}
	if in.Status != "all" {
		filter.Status = store.ApprovalStatus(in.Status)
	}
	page, next, err := s.Approvals.List(ctx, runs.CallerOf(ctx), filter)
	return &body[approvalPage]{approvalPage{page, next}}, err
}
