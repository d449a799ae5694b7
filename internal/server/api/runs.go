package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) runRoutes() {
	create := s.runOperation("create-run", "/v1/runs", "Run code")
	create.Parameters = append(create.Parameters,
		queryParameter("async", "boolean", "Queue the run and answer 202 at once."),
		&huma.Param{Name: "Prefer", In: "header", Schema: &huma.Schema{Type: "string"}, Description: "`respond-async` does the same."})
	s.rawRoute(store.RoleRun, create, s.createRun)
	route(s, anyRole, huma.Operation{OperationID: "list-runs", Method: http.MethodGet, Path: "/v1/runs",
		Summary: "List runs, newest first"}, s.listRuns)
	route(s, anyRole, huma.Operation{OperationID: "get-run", Method: http.MethodGet, Path: "/v1/runs/{id}",
		Summary: "Read a run's record"}, s.getRun)
	route(s, anyRole, huma.Operation{OperationID: "diff-runs", Method: http.MethodGet, Path: "/v1/runs/{id}/diff/{other}",
		Summary: "Say what differs between two runs"}, s.diffRuns)
	route(s, store.RoleRun, huma.Operation{OperationID: "cancel-run", Method: http.MethodPost, Path: "/v1/runs/{id}/cancel",
		Summary: "Cancel a run, and wait for it to end"}, s.cancelRun)
	route(s, store.RoleAdmin, huma.Operation{OperationID: "erase-run", Method: http.MethodDelete, Path: "/v1/runs/{id}/contents",
		Summary: "Delete all that an ended run was given and gave", Description: "Who ran it, when and how it ended stay, and the audit chain still verifies.",
	}, func(ctx context.Context, in *byID) (*struct{}, error) {
		return nil, s.Runs.Erase(ctx, runs.CallerOf(ctx), in.ID)
	})
	s.rawRoute(anyRole, downloadOperation("get-run-file", "/v1/runs/{id}/files/{path...}", "Download an output file"),
		s.download(func(run *store.Run) []sandbox.File { return run.Files }))
	s.rawRoute(anyRole, downloadOperation("get-run-input", "/v1/runs/{id}/inputs/{path...}", "Download an input file"),
		s.download((*store.Run).Inputs))
}

// runOperation documents a route that goes through readRunRequest and answerRun.
func (s *Server) runOperation(id, path, summary string) huma.Operation {
	bodies, answers := content[runRequest](s, "application/json"), content[store.Run](s, "application/json")
	maps.Copy(bodies, content[runForm](s, "multipart/form-data"))
	// This is the data of the event "result". Client generators join a response's content types, and would type a run as Run | string.
	maps.Copy(answers, content[store.Run](s, eventStream))
	return huma.Operation{
		OperationID: id, Method: http.MethodPost, Path: path, Summary: summary,
		Description: "With `Accept: text/event-stream` the answer is the events start, stdout, stderr, display, and then result or error.",
		Parameters: []*huma.Param{{Name: "Idempotency-Key", In: "header", Schema: &huma.Schema{Type: "string"},
			Description: "A repeat of the request with the same key gets the first run, and runs nothing."}},
		RequestBody: &huma.RequestBody{Required: true, Content: bodies},
		Responses: map[string]*huma.Response{
			"200": {Description: "The run has ended, well or badly", Content: answers},
			"202": {Description: "The run is queued, or waits for approval", Content: content[store.Run](s, "application/json")},
		},
	}
}

func (s *Server) createRun(w http.ResponseWriter, r *http.Request) error {
	async, err := wantsAsync(r)
	if err != nil {
		return err
	}
	uploads := s.Runs.NewSpool(runs.CallerOf(r.Context()))
	defer uploads.Close()
	req, err := readRunRequest(r, uploads)
	if err != nil {
		return err
	}
	caller := runs.CallerOf(r.Context())
	if !async {
		return s.answerRun(w, r, req, func(ctx context.Context, req runs.Request) (*store.Run, error) {
			return s.Runs.Run(ctx, caller, req)
		})
	}
	run, err := s.Queue.Start(r.Context(), caller, req)
	if err == nil {
		writeRun(w, run)
	}
	return err
}

func wantsAsync(r *http.Request) (async bool, err error) {
	for name, values := range r.URL.Query() {
		if name != "async" {
			return false, &sandbox.RequestError{Field: fmt.Sprintf("query.%.100s", name), Reason: "is an unknown parameter" + cmp.Or(alternativeFor(name), "; there is only async")}
		}
		if async, err = strconv.ParseBool(values[0]); err != nil {
			return false, &sandbox.RequestError{Field: "query.async", Reason: "must be true or false"}
		}
	}
	return async || strings.Contains(r.Header.Get("Prefer"), "respond-async"), nil
}

type runQuery struct {
	Status   string    `query:"status" enum:"ok,error,timeout,out_of_memory,install_failed,canceled,interrupted,queued,running,pending,refused"`
	Caller   string    `query:"caller" doc:"A token's name or ID, or local."`
	Entrance string    `query:"entrance"`
	Profile  string    `query:"profile"`
	Parent   string    `query:"parent" doc:"The ID of a workflow run, a kept sandbox or a replayed run."`
	Search   string    `query:"search" doc:"Text in the code, input, output, error, file names or ID, in any case. A page can be empty and still have a next."`
	Since    time.Time `query:"since"`
	Until    time.Time `query:"until"`
	Cursor   string    `query:"cursor" doc:"The next of the page before."`
	Limit    int       `query:"limit" default:"50" minimum:"1" maximum:"1000"`
}

type runPage struct {
	Runs []store.RunSummary `json:"runs"`
	Next string             `json:"next,omitempty" doc:"The cursor of the next page, if there is one."`
}

func (s *Server) listRuns(ctx context.Context, q *runQuery) (*body[runPage], error) {
	page, next, err := s.Runs.Search(ctx, runs.CallerOf(ctx), store.RunFilter{
		Status: q.Status, CallerID: q.Caller, Entrance: q.Entrance, Profile: q.Profile, Parent: q.Parent,
		Since: q.Since, Until: q.Until, Before: q.Cursor, Limit: q.Limit,
	}, q.Search)
	return &body[runPage]{runPage{page, next}}, err
}

type runLookup struct {
	ID   string `path:"id"`
	Wait int    `query:"wait" minimum:"0" maximum:"300" doc:"Seconds to wait for the run to end before answering."`
}

func (s *Server) getRun(ctx context.Context, in *runLookup) (*body[*store.Run], error) {
	run, err := s.waitForRun(ctx, in.ID, time.Duration(in.Wait)*time.Second)
	return &body[*store.Run]{run}, err
}

// waitForRun returns a run when it has ended, or as it is when the time is up.
func (s *Server) waitForRun(ctx context.Context, id string, wait time.Duration) (*store.Run, error) {
	if wait > 0 {
		limited, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if run, err := s.Runs.Wait(limited, runs.CallerOf(ctx), id); limited.Err() == nil {
			return run, err
		}
	}
	return s.Runs.Get(ctx, runs.CallerOf(ctx), id)
}

type runPair struct {
	ID    string `path:"id"`
	Other string `path:"other"`
}

func (s *Server) diffRuns(ctx context.Context, in *runPair) (*body[runs.Difference], error) {
	a, err := s.Runs.Get(ctx, runs.CallerOf(ctx), in.ID)
	if err != nil {
		return nil, err
	}
	b, err := s.Runs.Get(ctx, runs.CallerOf(ctx), in.Other)
	if err != nil {
		return nil, err
	}
	return &body[runs.Difference]{s.Runs.Compare(ctx, a, b)}, nil
}

// cancelWait is how long the answer to a cancel waits for the run to end.
const cancelWait = 10 * time.Second

func (s *Server) cancelRun(ctx context.Context, in *byID) (*body[*store.Run], error) {
	if err := s.Runs.Cancel(ctx, runs.CallerOf(ctx), in.ID); err != nil {
		return nil, err
	}
	run, err := s.waitForRun(ctx, in.ID, cancelWait)
	return &body[*store.Run]{run}, err
}

func (s *Server) download(of func(*store.Run) []sandbox.File) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		run, err := s.Runs.Get(r.Context(), runs.CallerOf(r.Context()), r.PathValue("id"))
		if err != nil {
			return err
		}
		files := of(run)
		i := slices.IndexFunc(files, func(f sandbox.File) bool { return f.Path == r.PathValue("path") })
		if i < 0 {
			return fmt.Errorf("file %.200q of %s: %w", r.PathValue("path"), run.ID, store.ErrNotFound)
		}
		s.Runs.LoadFiles(r.Context(), files)
		return s.sendFile(w, r, files[i])
	}
}
