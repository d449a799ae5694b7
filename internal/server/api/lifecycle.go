package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

func (s *Server) lifecycleRoutes() {
	const one = "/v1/sandboxes/{id}"
	route(s, store.RoleRun, huma.Operation{OperationID: "pause-sandbox", Method: http.MethodPost, Path: one + "/pause",
		Summary: "Freeze a kept sandbox, with its processes and variables"}, s.pauseSandbox)
	route(s, store.RoleRun, huma.Operation{OperationID: "resume-sandbox", Method: http.MethodPost, Path: one + "/resume",
		Summary: "Let a paused sandbox go on, or start a stopped one"}, s.resumeSandbox)
	route(s, store.RoleRun, huma.Operation{OperationID: "extend-sandbox", Method: http.MethodPost, Path: one + "/extend",
		Summary: "Extend a kept sandbox's life"}, s.extendSandbox)
	route(s, store.RoleRun, huma.Operation{OperationID: "create-snapshot", Method: http.MethodPost, Path: one + "/snapshots",
		Summary: "Keep a sandbox's files, for new sandboxes to start from", DefaultStatus: http.StatusCreated}, s.createSnapshot)
	route(s, store.RoleRun, huma.Operation{OperationID: "list-snapshots", Method: http.MethodGet, Path: "/v1/snapshots",
		Summary: "List the snapshots, newest first"}, s.listSnapshots)
	route(s, store.RoleRun, huma.Operation{OperationID: "delete-snapshot", Method: http.MethodDelete, Path: "/v1/snapshots/{id}",
		Summary: "Delete a snapshot"}, s.deleteSnapshot)
}

func (s *Server) pauseSandbox(ctx context.Context, in *byID) (*body[*store.Sandbox], error) {
	paused, err := s.Sandboxes.Pause(ctx, runs.CallerOf(ctx), in.ID)
	return &body[*store.Sandbox]{paused}, err
}

type resumeOutput struct {
	Warning string `header:"Glovebox-Warning"`
	Body    *store.Sandbox
}

func (s *Server) resumeSandbox(ctx context.Context, in *byID) (*resumeOutput, error) {
	resumed, warnings, err := s.Sandboxes.Resume(ctx, runs.CallerOf(ctx), in.ID)
	return &resumeOutput{strings.Join(warnings, "; "), resumed}, err
}

type extendInput struct {
	ID   string `path:"id"`
	Body struct {
		TTLMS int64 `json:"ttl_ms" minimum:"1" doc:"For this long from now, the sandbox is neither idle nor too old."`
	}
}

func (s *Server) extendSandbox(ctx context.Context, in *extendInput) (*body[*store.Sandbox], error) {
	extended, err := s.Sandboxes.Extend(ctx, runs.CallerOf(ctx), in.ID, fromMilliseconds(in.Body.TTLMS))
	return &body[*store.Sandbox]{extended}, err
}

func (s *Server) createSnapshot(ctx context.Context, in *byID) (*body[*store.Snapshot], error) {
	made, err := s.Sandboxes.Snapshot(ctx, runs.CallerOf(ctx), in.ID)
	return &body[*store.Snapshot]{made}, err
}

type snapshotList struct {
	Snapshots []*store.Snapshot `json:"snapshots"`
}

func (s *Server) listSnapshots(ctx context.Context, _ *struct{}) (*body[snapshotList], error) {
	all, err := s.Sandboxes.Snapshots(ctx, runs.CallerOf(ctx))
	return &body[snapshotList]{snapshotList{all}}, err
}

func (s *Server) deleteSnapshot(ctx context.Context, in *byID) (*struct{}, error) {
	return nil, s.Sandboxes.DeleteSnapshot(ctx, runs.CallerOf(ctx), in.ID)
}
