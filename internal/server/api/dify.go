package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// difyRequest leaves out "preload", which Dify's own sandbox ignores by default.
type difyRequest struct {
	Language      string `json:"language" enum:"python3,nodejs"`
	Code          string `json:"code"`
	EnableNetwork bool   `json:"enable_network,omitempty" doc:"Gives the code the hosts that the profile allows."`
}

type difyAnswer struct {
	Code    int       `json:"code"`
	Message string    `json:"message"`
	Data    *difyData `json:"data"`
}

type difyData struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Error fails Dify's node, whatever it holds.
	Error    string `json:"error"`
	ExitCode int    `json:"exit_code"`
}

func (s *Server) difyRoutes() {
	s.api.OpenAPI().Components.SecuritySchemes["dify"] = &huma.SecurityScheme{Type: "apiKey", In: "header", Name: "X-Api-Key"}
	s.api.OpenAPI().AddOperation(&huma.Operation{
		OperationID: "dify-run", Method: http.MethodPost, Path: "/v1/sandbox/run", Summary: "Run code, in the format of Dify's sandbox",
		Security:    []map[string][]string{{"dify": {}}},
		RequestBody: &huma.RequestBody{Required: true, Content: content[difyRequest](s, "application/json")},
		Responses:   map[string]*huma.Response{"200": {Description: "OK", Content: content[difyAnswer](s, "application/json")}},
	})
	s.mux.HandleFunc("POST /v1/sandbox/run", func(w http.ResponseWriter, r *http.Request) {
		if data, err := s.difyRun(r); err != nil {
			s.difyFail(w, err)
		} else {
			writeJSON(w, http.StatusOK, "application/json", difyAnswer{0, "success", data})
		}
	})
	s.mux.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		if err := s.Store.Health(r.Context()); err != nil {
			s.Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `"ok"`)
	})
}

func (s *Server) difyRun(r *http.Request) (*difyData, error) {
	t, err := token.Check(r.Context(), s.Store, strings.TrimSpace(r.Header.Get("X-Api-Key")))
	if err != nil {
		return nil, err
	}
	if r, err = Open(r, t.Caller("dify")); err != nil {
		return nil, err
	}
	profile, err := s.Runs.Profile(t.Caller("dify"), "")
	if err != nil {
		return nil, err
	}
	req, err := readDifyRequest(r)
	if err != nil {
		return nil, err
	}
	if profile.RequireApproval {
		return nil, fmt.Errorf("%w: profile %s needs a person's approval, and Dify cannot wait for one; give Dify a token for another profile", runs.ErrForbidden, profile.Name)
	}
	var printed byteCount
	req.Stdout = &printed
	run, err := s.Runs.Run(r.Context(), t.Caller("dify"), req)
	if err != nil {
		return nil, err
	}
	return difyOutcome(run, profile.Policy.Limits, int(printed))
}

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

func readDifyRequest(r *http.Request) (req runs.Request, err error) {
	in, err := decodeDify(r)
	if err != nil {
		return req, Unreadable(err)
	}
	switch {
	case in.Code == "":
		return req, &sandbox.RequestError{Field: "code", Reason: "is required"}
	case in.Language == "python3":
		req.Language, req.Code = sandbox.Python, difyImports(in.Code)+in.Code
	case in.Language == "nodejs":
		req.Language, req.Code = sandbox.Node, in.Code
	default:
		return req, spec.Invalid("language", "%.40q is neither python3 nor nodejs", in.Language)
	}
	if !in.EnableNetwork {
		req.Allow = []string{}
	}
	return req, nil
}

// decodeDify lets unknown fields pass, so that a newer Dify still works.
func decodeDify(r *http.Request) (in difyRequest, err error) {
	var form url.Values
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		// A body is bounded already, and a part that outgrew this would go to disk.
		err = r.ParseMultipartForm(1 << 40)
		form = r.PostForm
	} else if text, err := io.ReadAll(r.Body); err != nil {
		return in, err
	} else if kind == "application/json" || json.Valid(text) { // `curl -d` labels JSON a form
		return in, cmp.Or(jsonshape.CheckEncoding(text), json.Unmarshal(text, &in))
	} else if form, err = url.ParseQuery(string(text)); err != nil {
		return in, err
	}
	network, _ := strconv.ParseBool(form.Get("enable_network"))
	return difyRequest{form.Get("language"), form.Get("code"), network}, err
}

// difyImports returns a line for the modules that Dify's sandbox has already
// imported. It shifts the line numbers, so only code that relies on it gets it.
func difyImports(code string) string {
	var missing []string
	for _, name := range []string{"os", "sys", "traceback"} {
		if strings.Contains(code, name+".") && regexp.MustCompile(`\b`+name+`\.`).MatchString(code) &&
			!regexp.MustCompile(`(?m)^import (\w+, *)*`+name+`\s*(,|$)`).MatchString(code) {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 || strings.Contains(code, "from __future__ import") { // which must come first
		return ""
	}
	return "import " + strings.Join(missing, ", ") + "\n"
}

func difyOutcome(run *store.Run, limits sandbox.Limits, printed int) (*difyData, error) {
	data := &difyData{Stdout: run.Stdout, Stderr: run.Stderr, ExitCode: run.ExitCode}
	switch run.Status {
	case sandbox.StatusOK:
		if printed > limits.Stdout { // Dify would take the cut text for the result
			data.Error = fmt.Sprintf("error: the code printed %d bytes, and the stdout limit of profile %s is %d", printed, run.Profile, limits.Stdout)
		}
	case sandbox.StatusTimeout:
		data.ExitCode, data.Error = -1, fmt.Sprintf("error: timeout after %s", limits.Timeout)
	case sandbox.StatusOutOfMemory:
		data.Error = fmt.Sprintf("error: out of memory at %d MiB, exit code %d\n%s", limits.Memory>>20, run.ExitCode, run.Stderr)
	case sandbox.StatusError:
		data.Error = fmt.Sprintf("error: exit code %d\n%s", run.ExitCode, run.Stderr)
	case sandbox.StatusInstallFailed:
		log, _ := sandbox.Cut(cmp.Or(run.Install, &sandbox.Install{}).Log, 2000)
		return nil, huma.Error500InternalServerError("the packages could not be installed: " + log)
	default:
		return nil, huma.Error500InternalServerError(fmt.Sprintf("%s was %s", run.ID, run.Status))
	}
	return data, nil
}

// difyFail answers 200 unless Dify has a status for the case, as its client shows the message of no other answer.
func (s *Server) difyFail(w http.ResponseWriter, err error) {
	problem := s.Problem(http.Header{}, err)
	status, code := http.StatusOK, -500
	switch was := problem.GetStatus(); {
	case was == http.StatusUnauthorized:
		w.WriteHeader(was)
		return
	case errors.As(err, new(*admission.BusyError)):
		status, code = http.StatusServiceUnavailable, -503
	case was == http.StatusForbidden:
		code = -403
	case was < http.StatusInternalServerError:
		status, code = http.StatusBadRequest, -400
	}
	writeJSON(w, status, "application/json", difyAnswer{Code: code, Message: problem.Error()})
}
