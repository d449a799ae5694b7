package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
)

type quotaUse struct {
	Used int64 `json:"used"`
	Max  int64 `json:"max" doc:"0 is no quota."`
}

type tokenUsage struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Memory    quotaUse `json:"memory_bytes" doc:"The sum of the limits of its sandboxes on this server."`
	Sandboxes quotaUse `json:"sandboxes" doc:"On this server, kept ones included."`
	Storage   quotaUse `json:"storage_bytes" doc:"Its runs, workflow runs, approvals, disks and snapshots."`
	Waiting   int      `json:"waiting" doc:"Its queued and pending runs, and its workflow runs that have not ended."`
}

type usageList struct {
	Tokens []tokenUsage `json:"tokens"`
}

func (s *Server) usageRoutes() {
	route(s, anyRole, huma.Operation{OperationID: "get-usage", Method: http.MethodGet, Path: "/v1/usage", Summary: "Read what the token uses of its quotas",
		Description: "An admin gets every token that works, or still has something stored."}, s.getUsage)
}

func (s *Server) getUsage(ctx context.Context, _ *struct{}) (*body[usageList], error) {
	caller, list := runs.CallerOf(ctx), usageList{[]tokenUsage{}}
	tokens, err := s.Store.Tokens(ctx)
	for _, t := range tokens {
		if t.ID != caller.ID && !caller.Can(store.RoleAdmin) {
			continue
		}
		account, err := s.Store.Account(ctx, t.ID)
		stored, storedErr := admission.Stored(ctx, s.Store.Reader, t.ID)
		if err := cmp.Or(err, storedErr); err != nil {
			return nil, err
		} else if stored == 0 && !t.Works() {
			continue
		}
		quota, held := s.Admission.Quota(t.Caller("")), s.Admission.Sandboxes(t.ID)
		list.Tokens = append(list.Tokens, tokenUsage{
			ID: t.ID, Name: t.Name, Memory: quotaUse{held.Memory, int64(quota.Memory)}, Sandboxes: quotaUse{int64(held.Sandboxes), int64(quota.Sandboxes)},
			Storage: quotaUse{stored, int64(quota.Storage)}, Waiting: account.Waiting,
		})
	}
	return &body[usageList]{list}, err
}
