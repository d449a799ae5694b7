package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
)

// flowFile is what a page shows of a workflow file before and after saving it.
type flowFile struct {
	Graph flow.Description `json:"graph"`
	Check flow.Report      `json:"check"`
}

type savedFlow struct {
	flow.Listing
	flowFile
}

type flowPage struct {
	Flows []flow.Listing `json:"flows"`
}

type flowVersions struct {
	Versions []store.Flow `json:"versions"`
}

type startingInput struct {
	Input json.RawMessage `json:"input"`
}

type flowPath struct {
	Name string `path:"name"`
}

type flowVersionPath struct {
	Name    string `path:"name"`
	Version int    `query:"version" minimum:"0" doc:"The default is the latest."`
}

func flowOperation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, Tags: []string{"Workflows"}}
}

func (s *Server) flowRoutes() {
	withFile := func(op huma.Operation, status string, answer map[string]*huma.MediaType, parameters ...string) huma.Operation {
		op.RequestBody = &huma.RequestBody{Description: "The workflow file.", Required: true, Content: content[map[string]any](s, "application/json")}
		op.Responses = map[string]*huma.Response{status: {Description: "The graph, the inputs and the findings", Content: answer}}
		for _, name := range parameters {
			op.Parameters = append(op.Parameters, queryParameter(name, "string", ""))
		}
		return op
	}
	s.rawRoute(store.RoleAdmin, withFile(flowOperation("add-flow", http.MethodPost, "/v1/flows", "Save a workflow, or its next version"),
		"201", content[savedFlow](s, "application/json"), "name", "profile", "after"), s.addFlow)
	s.rawRoute(store.RoleRun, withFile(flowOperation("check-flow", http.MethodPost, "/v1/flows/check", "Check a workflow file without saving it"),
		"200", content[flowFile](s, "application/json"), "profile"), s.checkFlow)
	route(s, anyRole, flowOperation("list-flows", http.MethodGet, "/v1/flows", "List saved workflows"),
		func(ctx context.Context, _ *struct{}) (*body[flowPage], error) {
			all, err := s.Flows.Listings(ctx)
			return &body[flowPage]{flowPage{all}}, err
		})
	route(s, anyRole, flowOperation("get-flow", http.MethodGet, "/v1/flows/{name}", "Read a saved workflow"),
		func(ctx context.Context, in *flowVersionPath) (*body[savedFlow], error) {
			saved, w, err := s.Flows.Saved(ctx, in.Name, in.Version)
			if err != nil {
				return nil, err
			}
			answer, err := s.describeSaved(ctx, saved, w)
			return &body[savedFlow]{answer}, err
		})
	route(s, anyRole, flowOperation("list-flow-versions", http.MethodGet, "/v1/flows/{name}/versions", "List a saved workflow's latest 200 versions, newest first"),
		func(ctx context.Context, in *flowPath) (*body[flowVersions], error) {
			versions, err := s.Flows.Versions(ctx, in.Name)
			return &body[flowVersions]{flowVersions{versions}}, err
		})
	export := flowOperation("export-flow", http.MethodGet, "/v1/flows/{name}/file", "Download a saved workflow's file, as it was saved")
	export.Parameters = append(pathParameters("name"), queryParameter("version", "integer", "The default is the latest."))
	export.Responses = map[string]*huma.Response{"200": {Description: "The file", Content: binaryContent("application/octet-stream")}}
	s.rawRoute(anyRole, export, s.exportFlow)
	route(s, anyRole, flowOperation("get-flow-run-input", http.MethodGet, "/v1/flow-runs/{id}/input", "Read the input that started a run"),
		func(ctx context.Context, in *byID) (*body[startingInput], error) {
			input, err := s.Flows.InputOf(ctx, runs.CallerOf(ctx), in.ID)
			return &body[startingInput]{startingInput{input}}, err
		})
	route(s, store.RoleAdmin, flowOperation("remove-flow", http.MethodDelete, "/v1/flows/{name}", "Forget a workflow and stop its schedule"),
		func(ctx context.Context, in *flowPath) (*struct{}, error) {
			return &struct{}{}, s.Flows.Remove(ctx, runs.CallerOf(ctx), in.Name)
		})
}

func readFlowFile(r *http.Request) (*flow.Workflow, error) {
	source, err := io.ReadAll(io.LimitReader(r.Body, flow.MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(source) > flow.MaxFileSize {
		return nil, overLimit("a workflow file", flow.MaxFileSize)
	}
	if err := store.Reserve(r.Context(), jsonshape.Weight(source)); err != nil {
		return nil, err
	}
	w, err := flow.Load(source)
	if bad, ok := errors.AsType[*flow.LoadError](err); ok {
		where := "body"
		if bad.Line > 0 {
			where = fmt.Sprintf("line %d, column %d", bad.Line, bad.Column)
		} else if bad.NodeID != "" {
			where = "nodes." + bad.NodeID
		}
		return nil, huma.Error422UnprocessableEntity(bad.Error(), &huma.ErrorDetail{Location: where, Message: bad.Reason})
	}
	return w, err
}

func (s *Server) checkFlow(w http.ResponseWriter, r *http.Request) error {
	profile, err := s.Runs.Profile(runs.CallerOf(r.Context()), r.URL.Query().Get("profile"))
	if err != nil {
		return err
	}
	workflow, err := readFlowFile(r)
	if err == nil {
		writeJSON(w, http.StatusOK, "application/json", flowFile{workflow.Describe(), workflow.CheckIn(r.Context(), s.Flows.Setup(runs.CallerOf(r.Context()), profile))})
	}
	return err
}

func (s *Server) addFlow(w http.ResponseWriter, r *http.Request) error {
	workflow, err := readFlowFile(r)
	if err != nil {
		return err
	}
	ctx, query := r.Context(), r.URL.Query()
	after, err := versionIn(query, "after")
	if err != nil {
		return err
	}
	saved, _, err := s.Flows.Add(ctx, runs.CallerOf(ctx), flow.Addition{
		Name: cmp.Or(query.Get("name"), flow.Name(workflow.Name)), Workflow: workflow, Profile: query.Get("profile"), After: after,
	})
	if err != nil {
		return err
	}
	answer, err := s.describeSaved(ctx, saved, workflow)
	if err == nil {
		w.Header().Set("Location", "/v1/flows/"+url.PathEscape(saved.Name))
		writeJSON(w, http.StatusCreated, "application/json", answer)
	}
	return err
}

func versionIn(query url.Values, name string) (int, error) {
	version, err := strconv.ParseUint(cmp.Or(query.Get(name), "0"), 10, 31)
	if err != nil {
		return 0, spec.Invalid("query."+name, "must be the number of a version")
	}
	return int(version), nil
}

func (s *Server) exportFlow(w http.ResponseWriter, r *http.Request) error {
	version, err := versionIn(r.URL.Query(), "version")
	if err := cmp.Or(checkQuery(r, "version"), err); err != nil {
		return err
	}
	saved, workflow, err := s.Flows.Saved(r.Context(), r.PathValue("name"), version)
	if err != nil {
		return err
	}
	return s.sendFile(w, r, spec.NewFile(saved.Name+".json", workflow.Source()))
}

func (s *Server) describeSaved(ctx context.Context, saved store.Flow, w *flow.Workflow) (savedFlow, error) {
	// A profile that has been deleted allows nothing, and the findings say so.
	profile, _ := s.Runs.Profile(store.System(), saved.Profile)
	profile.Name = saved.Profile
	listing, err := s.Flows.Listing(ctx, saved)
	return savedFlow{listing, flowFile{w.Describe(), w.CheckIn(ctx, s.Flows.Setup(runs.CallerOf(ctx), profile))}}, err
}
