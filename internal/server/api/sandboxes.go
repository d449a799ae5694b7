package api

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) sandboxRoutes() {
	const one = "/v1/sandboxes/{id}"
	setting := huma.SchemaFromType(s.api.OpenAPI().Components.Schemas, reflect.TypeFor[sandboxRequest]())
	// huma leaves out the fields of an embedded type that is not exported.
	maps.Copy(setting.Properties, huma.SchemaFromType(s.api.OpenAPI().Components.Schemas, reflect.TypeFor[runRequest]()).Properties)
	setting.Required = nil
	delete(setting.Properties, "code")
	delete(setting.Properties, "params")
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "create-sandbox", Method: http.MethodPost, Path: "/v1/sandboxes", Summary: "Create a kept sandbox",
		Description: "Its variables and files last until it is deleted, idle or too old. The body is a run's without code and params, or empty.",
		RequestBody: &huma.RequestBody{Content: map[string]*huma.MediaType{"application/json": {Schema: setting}}},
		Responses:   map[string]*huma.Response{"201": {Description: "Created", Content: content[store.Sandbox](s, "application/json")}},
	}, s.createSandbox)
	route(s, anyRole, huma.Operation{OperationID: "list-sandboxes", Method: http.MethodGet, Path: "/v1/sandboxes",
		Summary: "List the kept sandboxes that are open"}, s.listSandboxes)
	route(s, anyRole, huma.Operation{OperationID: "get-sandbox", Method: http.MethodGet, Path: one,
		Summary: "Read a kept sandbox's state"}, s.getSandbox)
	route(s, store.RoleRun, huma.Operation{OperationID: "delete-sandbox", Method: http.MethodDelete, Path: one,
		Summary: "End a kept sandbox"}, s.deleteSandbox)

	run := s.runOperation("create-sandbox-run", one+"/runs", "Run code in a kept sandbox")
	run.Parameters = append(run.Parameters, pathParameters("id")...)
	delete(run.Responses, "202")
	s.rawRoute(store.RoleRun, run, s.runInSandbox)
}

type sandboxRequest struct {
	runRequest
	Persistent bool              `json:"persistent,omitempty" doc:"Keeps the workspace and the home on disk, where they outlast idleness and restarts."`
	From       string            `json:"from,omitempty" doc:"The ID of a snapshot, whose files it starts with."`
	Metadata   map[string]string `json:"metadata,omitempty" doc:"At most 32 keys, for finding it in the list."`
}

func (s *Server) createSandbox(w http.ResponseWriter, r *http.Request) error {
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	var in sandboxRequest
	in.outer = &in
	if r.ContentLength != 0 {
		if err := in.read(r, uploads); err != nil {
			return err
		}
	}
	req := in.request(r)
	if in.Code != nil || req.Params != nil {
		return &sandbox.RequestError{Field: "code", Reason: "goes, with its params, to /v1/sandboxes/{id}/runs once the sandbox exists"}
	}
	created, err := s.Sandboxes.Create(r.Context(), runs.CallerOf(r.Context()), req, sandboxes.Setup{Persistent: in.Persistent, From: in.From, Metadata: in.Metadata})
	if err == nil {
		w.Header().Set("Location", "/v1/sandboxes/"+created.ID)
		writeJSON(w, http.StatusCreated, "application/json", created)
	}
	return err
}

type sandboxList struct {
	Sandboxes []*store.Sandbox `json:"sandboxes"`
}

type sandboxFilter struct {
	Metadata []string `query:"metadata,explode" doc:"KEY=VALUE. All that are given must match."`
	State    string   `query:"state" enum:"running,paused,stopped"`
	Profile  string   `query:"profile"`
}

func (s *Server) listSandboxes(ctx context.Context, in *sandboxFilter) (*body[sandboxList], error) {
	filter := sandboxes.Filter{Metadata: map[string]string{}, State: in.State, Profile: in.Profile}
	for _, pair := range in.Metadata {
		key, value, found := strings.Cut(pair, "=")
		if _, twice := filter.Metadata[key]; twice || !found {
			return nil, &sandbox.RequestError{Field: "query.metadata", Reason: "must be KEY=VALUE, once for each key"}
		}
		filter.Metadata[key] = value
	}
	open, err := s.Sandboxes.List(ctx, runs.CallerOf(ctx), filter)
	return &body[sandboxList]{sandboxList{open}}, err
}

func (s *Server) getSandbox(ctx context.Context, in *byID) (*body[*store.Sandbox], error) {
	found, err := s.Sandboxes.Get(ctx, runs.CallerOf(ctx), in.ID)
	return &body[*store.Sandbox]{found}, err
}

func (s *Server) deleteSandbox(ctx context.Context, in *byID) (*struct{}, error) {
	return nil, s.Sandboxes.Delete(ctx, runs.CallerOf(ctx), in.ID)
}

func (s *Server) runInSandbox(w http.ResponseWriter, r *http.Request) error {
	if async, err := wantsAsync(r); err != nil {
		return err
	} else if async && r.URL.RawQuery != "" { // Prefer is only a preference
		return &sandbox.RequestError{Field: "query.async", Reason: "a kept sandbox's calls are not queued"}
	}
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	req, err := readRunRequest(r, uploads)
	if err != nil {
		return err
	}
	return s.answerRun(w, r, req, func(ctx context.Context, req runs.Request) (*store.Run, error) {
		return s.Sandboxes.Run(ctx, runs.CallerOf(ctx), r.PathValue("id"), req)
	})
}
