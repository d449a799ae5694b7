package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// flowPatience is how long a request waits on a run: less than proxies do on a request.
const flowPatience = 50 * time.Second

type flowRunRequest struct {
	Flow    string          `json:"flow" doc:"The name of a saved workflow."`
	Version int             `json:"version,omitempty" doc:"The default is the latest."`
	Input   json.RawMessage `json:"input,omitempty"`
}

type flowRunQuery struct {
	Flow   string `query:"flow" pattern:"^[^\\x00]*$"`
	Status string `query:"status" enum:"running,waiting,pending,success,error,refused,canceled"`
	Cursor string `query:"cursor" pattern:"^\\w*$" doc:"The next of the page before."`
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
}

type flowRunPage struct {
	Runs []store.FlowRun `json:"runs"`
	Next string          `json:"next,omitempty"`
}

type flowRunWatch struct {
	ID    string `path:"id"`
	After int    `query:"after" default:"-1" doc:"Wait up to 50 s until the run's checkpoints exceed this, or it has ended."`
}

func (s *Server) flowRunRoutes() {
	starting := func(id, path, summary string, request map[string]*huma.MediaType) huma.Operation {
		op, result := flowOperation(id, http.MethodPost, path, summary), content[flow.Result](s, "application/json")
		op.RequestBody = &huma.RequestBody{Content: request}
		op.Parameters = []*huma.Param{
			queryParameter("async", "boolean", "Answer at once."),
			{Name: "Idempotency-Key", In: "header", Schema: &huma.Schema{Type: "string"}, Description: "A repeat gets the first run."},
		}
		op.Responses = map[string]*huma.Response{
			"200": {Description: "The run has ended, well or badly. A throwError node may choose another status.", Content: result},
			"202": {Description: "The run goes on, or waits for a timer or a person", Content: result},
		}
		return op
	}
	s.rawRoute(store.RoleRun, starting("create-flow-run", "/v1/flow-runs", "Start a saved workflow", content[flowRunRequest](s, "application/json")), s.createFlowRun)
	hook := starting("trigger-flow", "/v1/flows/{name}/runs", "Start a saved workflow with this request as its input", content[map[string]any](s, "application/json"))
	hook.Parameters = append(hook.Parameters, pathParameters("name")...)
	s.rawRoute(store.RoleRun, hook, s.triggerFlow)
	route(s, anyRole, flowOperation("list-flow-runs", http.MethodGet, "/v1/flow-runs", "List workflow runs, newest first"), s.listFlowRuns)
	route(s, anyRole, flowOperation("get-flow-run", http.MethodGet, "/v1/flow-runs/{id}", "Read a workflow run and its trace"), s.getFlowRun)
	route(s, anyRole, flowOperation("get-flow-run-graph", http.MethodGet, "/v1/flow-runs/{id}/graph", "Read the workflow that a run was started from"),
		func(ctx context.Context, in *byID) (*body[flow.Description], error) {
			w, err := s.Flows.WorkflowOf(ctx, runs.CallerOf(ctx), in.ID)
			if err != nil {
				return nil, err
			}
			return &body[flow.Description]{w.Describe()}, nil
		})
	route(s, store.RoleRun, flowOperation("cancel-flow-run", http.MethodPost, "/v1/flow-runs/{id}/cancel", "Cancel a workflow run"),
		func(ctx context.Context, in *byID) (*body[*flow.Result], error) {
			if err := s.Flows.Cancel(ctx, runs.CallerOf(ctx), in.ID); err != nil {
				return nil, err
			}
			return s.getFlowRun(ctx, &flowRunWatch{in.ID, -1})
		})
}

func readFlowInput(r *http.Request) ([]byte, error) {
	const most = flow.MaxInput + 4<<10 // the input may come wrapped, with the workflow's name
	var data []byte
	var err error
	if r.ContentLength <= most {
		data, err = io.ReadAll(io.LimitReader(r.Body, most+1))
	}
	if r.ContentLength > most || len(data) > most {
		return nil, overLimit("a workflow's input", flow.MaxInput)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), Unreadable(err)
}

func (s *Server) createFlowRun(w http.ResponseWriter, r *http.Request) error {
	async, err := wantsAsync(r)
	if err != nil {
		return err
	}
	data, err := readFlowInput(r)
	if err != nil {
		return err
	}
	var req flowRunRequest
	if err := decodeAround("body", data, &req, "input"); err != nil {
		return err
	}
	if req.Flow == "" {
		return &sandbox.RequestError{Field: "flow", Reason: "must name a saved workflow"}
	}
	if string(req.Input) == "null" {
		req.Input = nil
	}
	return s.startFlow(w, r, async, flow.Request{Name: req.Flow, Version: req.Version, Body: req.Input})
}

func (s *Server) triggerFlow(w http.ResponseWriter, r *http.Request) error {
	data, err := readFlowInput(r)
	if err != nil {
		return err
	}
	if inputs := jsonshape.Member(data, "inputs"); inputs != nil { // Start reports what is wrong with any other text
		data = inputs
	}
	async := r.URL.Query().Get("async") == "true" || strings.Contains(r.Header.Get("Prefer"), "respond-async")
	req := flow.Request{Name: r.PathValue("name"), Body: data, Headers: expr.NewObject(), Query: expr.NewObject()}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if lower := strings.ToLower(name); !mayHoldSecret(lower) {
			req.Headers.Set(lower, r.Header.Get(name))
		}
	}
	query := r.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		req.Query.Set(name, query.Get(name))
	}
	return s.startFlow(w, r, async, req)
}

// mayHoldSecret errs on the side of dropping a header, since the rest are stored.
func mayHoldSecret(header string) bool {
	return slices.ContainsFunc([]string{"auth", "cookie", "key", "token", "secret", "password", "session", "jwt", "credential"},
		func(word string) bool { return strings.Contains(header, word) })
}

func (s *Server) startFlow(w http.ResponseWriter, r *http.Request, async bool, req flow.Request) error {
	ctx, caller := r.Context(), runs.CallerOf(r.Context())
	req.IdempotencyKey = r.Header.Get("Idempotency-Key")
	id, left, err := s.Flows.Launch(ctx, caller, req)
	if err != nil {
		return err
	}
	callOf(ctx).Release() // its run needs the room
	// From here on the run exists, so an error that invites a retry would have it done twice.
	w.Header().Set("Location", "/v1/flow-runs/"+id)
	head, err := s.Flows.Await(ctx, caller, id, flowPatience, left, func(head store.FlowRun) bool {
		return async || head.Answered || head.Status != flow.StatusRunning
	})
	if err != nil {
		return err
	}
	var result *flow.Result
	if !async || head.Weight < smallBody {
		result, err = s.Flows.Read(ctx, caller, id)
	}
	if result == nil && (err == nil || errors.As(err, new(*admission.BusyError))) {
		result, async = &flow.Result{FlowRun: head, Outputs: []byte("{}"), Nodes: []flow.Step{}, Approvals: []string{},
			Warnings: []string{"the run's outputs and trace are left out of this answer; get them from its Location"}}, true
	} else if err != nil {
		return err
	}
	status := http.StatusOK
	if async || result.EndedAt.IsZero() {
		status = http.StatusAccepted
	} else if result.Error != nil {
		status = cmp.Or(result.Error.HTTPStatus, status)
	}
	writeJSON(w, status, "application/json", result)
	return nil
}

func (s *Server) getFlowRun(ctx context.Context, in *flowRunWatch) (*body[*flow.Result], error) {
	caller := runs.CallerOf(ctx)
	_, err := s.Flows.Await(ctx, caller, in.ID, flowPatience, nil, func(head store.FlowRun) bool {
		return head.Checkpoints > in.After || !head.EndedAt.IsZero()
	})
	if err != nil {
		return nil, err
	}
	result, err := s.Flows.Read(ctx, caller, in.ID)
	return &body[*flow.Result]{result}, err
}

func (s *Server) listFlowRuns(ctx context.Context, q *flowRunQuery) (*body[flowRunPage], error) {
	filter := store.FlowRunFilter{Flow: strings.ToValidUTF8(q.Flow, "\uFFFD"), Status: q.Status, Before: q.Cursor, Limit: q.Limit + 1}
	found, err := s.Flows.List(ctx, runs.CallerOf(ctx), filter)
	page := flowRunPage{Runs: found}
	if len(found) > q.Limit {
		page = flowRunPage{found[:q.Limit], found[q.Limit-1].ID}
	}
	return &body[flowRunPage]{page}, err
}
