package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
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
	const most = math.MaxInt64 / int64(time.Millisecond) // more would wrap round to a short time
	return sandbox.Limits{
		Timeout: time.Duration(min(max(l.TimeoutMS, -1), most)) * time.Millisecond,
		Memory:  l.Memory, CPUs: l.CPUs, Processes: l.Processes, Scratch: l.Scratch,
		Stdout: l.Stdout, Stderr: l.Stderr, Output: l.Output, OutputFiles: l.OutputFiles,
	}
}

// runForm documents the multipart form of a runRequest.
type runForm struct {
	Code         string   `json:"code,omitempty"`
	Files        []string `json:"files,omitempty" doc:"One part for each file, whose filename is its path."`
	Request      string   `json:"request,omitempty" doc:"Any of the JSON request's fields, as JSON."`
	Language     string   `json:"language,omitempty"`
	Stdin        string   `json:"stdin,omitempty"`
	Profile      string   `json:"profile,omitempty"`
	Params       string   `json:"params,omitempty" doc:"JSON."`
	Limits       string   `json:"limits,omitempty" doc:"JSON."`
	Env          string   `json:"env,omitempty" doc:"JSON."`
	Requirements []string `json:"requirements,omitempty"`
	Allow        []string `json:"allow,omitempty"`
	Ask          []string `json:"ask,omitempty"`
	Deny         []string `json:"deny,omitempty"`
}

// maxParts bounds the files of a request, and the parts of a form.
const maxParts = 10_000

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
		return in.readForm(r.Body, params["boundary"], uploads)
	}
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return Unreadable(err)
	}
	return decodeJSON("body", text, cmp.Or[any](in.outer, in))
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

func (in *runRequest) readForm(body io.Reader, boundary string, uploads *spool.Spool) error {
	form := multipart.NewReader(body, boundary)
	for range maxParts {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a form that was cut short
			_, err = io.Copy(io.Discard, body) // the server notices a client leaving only after the end
			return Unreadable(err)
		} else if err != nil {
			return Unreadable(err)
		}
		if err := in.readPart(part, uploads); err != nil {
			return err
		}
		if len(in.Files)+len(in.Env)+len(in.Requirements)+len(in.Allow)+len(in.Ask)+len(in.Deny) > jsonshape.MaxItems {
			return &sandbox.RequestError{Field: part.FormName(), Reason: fmt.Sprintf("takes the form past %d items", jsonshape.MaxItems)}
		}
	}
	return &sandbox.RequestError{Field: "files", Reason: fmt.Sprintf("a form may have fewer than %d parts", maxParts)}
}

func (in *runRequest) readPart(part *multipart.Part, uploads *spool.Spool) error {
	name := part.FormName()
	if name == "files" || name == "file" {
		// FileName would drop the folders, and with them any "..", in silence.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		file, err := uploads.Add(params["filename"], part)
		in.Files = append(in.Files, inputFile{uploaded: &file})
		return Unreadable(err)
	}
	value, err := io.ReadAll(part)
	if err != nil {
		return Unreadable(err)
	}
	switch name {
	case "request":
		uploaded := in.Files
		in.Files = nil
		err := decodeJSON(name, value, cmp.Or[any](in.outer, in))
		in.Files = append(uploaded, in.Files...)
		return err
	case "code":
		in.Code = new(string(value))
	case "language":
		in.Language = string(value)
	case "stdin":
		in.Stdin = string(value)
	case "profile":
		in.Profile = string(value)
	case "params":
		return decodeJSON(name, value, &in.Params)
	case "limits":
		return decodeJSON(name, value, &in.Limits)
	case "env":
		return decodeJSON(name, value, &in.Env)
	case "requirements":
		in.Requirements = append(in.Requirements, lines(value)...)
	case "allow":
		if in.Allow == nil { // an empty part means no host, and no part all of them
			in.Allow = []string{}
		}
		in.Allow = append(in.Allow, lines(value)...)
	case "ask":
		in.Ask = append(in.Ask, lines(value)...)
	case "deny":
		in.Deny = append(in.Deny, lines(value)...)
	default:
		return &sandbox.RequestError{Field: fmt.Sprintf("%.100q", name),
			Reason: "is not a field of this form; send code, files (a part for each), language, stdin, params, env, requirements, allow, ask, deny, profile, limits or request"}
	}
	return nil
}

// lines stops just past the most items that a form may have.
func lines(value []byte) (all []string) {
	for line := range bytes.FieldsFuncSeq(bytes.TrimPrefix(value, []byte("\ufeff")), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if all = append(all, string(line)); len(all) > jsonshape.MaxItems {
			break
		}
	}
	return all
}

// Unreadable passes on the problems of limitedBody and the failures of a spool, and makes one of any other failure to read.
func Unreadable(err error) error {
	if known := huma.StatusError(nil); err == nil || errors.As(err, &known) || errors.Is(err, store.ErrUnavailable) {
		return err
	}
	return huma.Error400BadRequest("body: " + err.Error())
}
