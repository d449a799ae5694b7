package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"mime"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

type runRequest struct {
	Code         *string           `json:"code" nullable:"false" example:"print(6*7)"`
	Language     string            `json:"language,omitempty" enum:"python,node,typescript,bash,sh" default:"python"`
	Params       json.RawMessage   `json:"params,omitempty" doc:"An object. With it, the code is loaded as a module and main(params) is called."`
	Stdin        string            `json:"stdin,omitempty" doc:"The code's standard input."`
	Files        []inputFile       `json:"files,omitempty" doc:"Placed in /workspace."`
	Env          map[string]string `json:"env,omitempty" doc:"Kept in the record, so not for secrets."`
	Requirements []string          `json:"requirements,omitempty" doc:"Lines of a pip requirements file."`
	Allow        []string          `json:"allow,omitempty" doc:"Some of the profile's hosts. Left out, it is all of them; empty, none."`
	Ask          []string          `json:"ask,omitempty" doc:"Rules for requests that wait for a person, among those that the profile lets go."`
	Deny         []string          `json:"deny,omitempty" doc:"Rules for requests that are never sent."`
	Profile      string            `json:"profile,omitempty"`
	Limits       requestLimits     `json:"limits,omitzero" required:"false" doc:"Each may be at most the profile's."`

	// outer, when set, is a larger request that embeds this one, and is decoded in its place.
	outer any
}

type inputFile struct {
	Path    string       `json:"path"`
	Content []byte       `json:"content_base64" required:"false"`
	Mode    sandbox.Mode `json:"mode,omitempty" doc:"Permissions in octal, such as 0755."`
	Link    string       `json:"link,omitempty" doc:"Makes it a symbolic link to this target."`
	Folder  bool         `json:"folder,omitempty" doc:"Makes it a folder."`
	// uploaded is set, in place of all these, for a part of a form.
	uploaded *sandbox.File
}

type requestLimits struct {
	TimeoutMS   int64   `json:"timeout_ms,omitempty"`
	Memory      int64   `json:"memory_bytes,omitempty"`
	CPUs        float64 `json:"cpus,omitempty"`
	Processes   int     `json:"processes,omitempty"`
	Scratch     int64   `json:"scratch_bytes,omitempty"`
	Stdout      int     `json:"stdout_bytes,omitempty"`
	Stderr      int     `json:"stderr_bytes,omitempty"`
	Output      int64   `json:"output_bytes,omitempty"`
	OutputFiles int     `json:"output_files,omitempty"`
}

func (l requestLimits) limits() sandbox.Limits {
	return sandbox.Limits{
		Timeout: fromMilliseconds(l.TimeoutMS),
		Memory:  l.Memory, CPUs: l.CPUs, Processes: l.Processes, Scratch: l.Scratch,
		Stdout: l.Stdout, Stderr: l.Stderr, Output: l.Output, OutputFiles: l.OutputFiles,
	}
}

// fromMilliseconds keeps a number that is too large from wrapping round to a short time.
func fromMilliseconds(n int64) time.Duration {
	return time.Duration(min(max(n, -1), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// maxParts bounds the files of a request, and the parts of a form.
const maxParts = 10_000

// maxPartName bounds the names of a part, which stay in memory.
const maxPartName = 8 << 10

// readRunRequest reads a run from a body in JSON or as a multipart form, whose files go to uploads.
func readRunRequest(r *http.Request, uploads *spool.Spool) (runs.Request, error) {
	var in runRequest
	if err := in.read(r, uploads); err != nil {
		return runs.Request{}, err
	}
	if in.Code == nil {
		return runs.Request{}, &sandbox.RequestError{Field: "code", Reason: "is required"}
	}
	return in.request(r), nil
}

func (in *runRequest) read(r *http.Request, uploads *spool.Spool) error {
	// Anything else is taken for JSON, as `curl -d` labels it a form.
	if kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		return in.readForm(r, params["boundary"], uploads)
	}
	lifted := &liftedFiles{spool: uploads, files: map[string]sandbox.File{}, reserve: func(files int) error { return ReserveForNames(r.Context(), files, 0) }}
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		filterBody(r, func(body io.Reader) io.Reader { lifted.in = bufio.NewReaderSize(body, 32<<10); return lifted })
	}
	err := readJSON(r, cmp.Or[any](in.outer, in))
	lifted.restore(in.Files)
	return err
}

func (in *runRequest) request(r *http.Request) runs.Request {
	req := runs.Request{Profile: in.Profile, Limits: in.Limits.limits(), Allow: in.Allow, Ask: in.Ask, Deny: in.Deny, IdempotencyKey: r.Header.Get("Idempotency-Key")}
	req.Language, req.Env, req.Requirements, req.StdinText = in.Language, in.Env, in.Requirements, in.Stdin
	if in.Code != nil {
		req.Code = *in.Code
	}
	if string(in.Params) != "null" {
		req.Params = in.Params
	}
	for _, f := range in.Files {
		req.Files = append(req.Files, *cmp.Or(f.uploaded, &sandbox.File{Path: f.Path, Content: f.Content, Mode: f.Mode, Link: f.Link, Folder: f.Folder}))
	}
	return req
}

// Unreadable passes on the problems of limitedBody and the failures of a spool, and makes one of any other failure to read.
func Unreadable(err error) error {
	if known := huma.StatusError(nil); err == nil || errors.As(err, &known) || errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.Canceled) || errors.As(err, new(*admission.BusyError)) {
		return err
	}
	return huma.Error400BadRequest("body: " + err.Error())
}
