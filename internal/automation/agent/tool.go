package agent

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// The names of the built-in tools.
const (
	RunCodeName = "run_code"
	ReviewName  = "request_human_review"
)

const maxListedFiles = 20

//go:embed call_tool.py
var callTool string

// Tool is something that a model may call. Its JSON is what the model is told.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	Grant       `json:"-"`

	request func(arguments *expr.Object) (runs.Request, error)
	answer  func(*sandbox.Result) expr.Value
	skill   bool
}

// Grant is what a tool gets of its run's policy. It can only narrow that.
type Grant struct {
	// Network lets the tool reach the hosts that the policy allows.
	Network      bool
	Requirements []string
	Timeout      time.Duration
	// Gated says that the caller must have each call approved.
	Gated bool
}

// Request turns a call into a request that gets no more of the ceiling than the tool's
// grant, and checks it against that ceiling. An error is for the model.
func (t *Tool) Request(arguments *expr.Object, ceiling sandbox.Policy) (runs.Request, error) {
	req, err := t.request(arguments)
	if err != nil {
		return req, err
	}
	// A model never chooses a package: the name alone would carry data out to the index.
	req.NoInstall, req.Packages = true, t.Requirements
	if !t.Network {
		req.Allow = []string{}
	}
	req.Limits.Timeout = min(ceiling.Limits.Timeout, t.Timeout)
	_, err = req.Under(ceiling)
	return req, err
}

// Under returns the tool as a model sees it under a policy: if it has the network, with the rules that apply there.
func (t *Tool) Under(policy sandbox.Policy) *Tool {
	told := *t
	if t.Network {
		told.Description = strings.TrimSpace(t.Description + modeltext.Rules(policy))
	}
	return &told
}

// Answer is what the model is told of a run. An error means that the run says
// nothing of the model's call, and that asking the model again would not help.
func (t *Tool) Answer(r *sandbox.Result) (expr.Value, error) {
	switch r.Status {
	case sandbox.StatusOK, sandbox.StatusError, sandbox.StatusTimeout, sandbox.StatusOutOfMemory:
		if lines := modeltext.Requests(r.Requests); len(lines) > 0 {
			return expr.NewObject().Set("result", t.answer(r)).Set("requests", strings.Join(lines, " ")), nil
		}
		return t.answer(r), nil
	case sandbox.StatusCanceled:
		return nil, fmt.Errorf("run the tool %s: %w", t.Name, context.Canceled)
	case sandbox.StatusInstallFailed:
		return nil, fmt.Errorf("install the packages of the tool %s: %s", t.Name, modeltext.CutError(cmp.Or(r.Install, &sandbox.Install{}).Log))
	}
	return nil, fmt.Errorf("run the tool %s: run %s is %s", t.Name, r.ID, r.Status)
}

// Failure tells the model that its call went wrong.
func Failure(err error) *expr.Object {
	return expr.NewObject().Set("error", modeltext.CutError(err.Error()))
}

// small returns JSON text as a value, if that is within the size for a model.
func small(text []byte) (expr.Value, bool) {
	if len(text) > sandbox.Strict().Limits.Stdout {
		return nil, false
	}
	v, err := expr.Decode(text)
	return v, err == nil && len(expr.Encode(v)) <= sandbox.Strict().Limits.Stdout
}

func failure(r *sandbox.Result) *expr.Object {
	if r.Status == sandbox.StatusError && r.Error != nil {
		return Failure(errors.New(r.Error.Type + ": " + r.Error.Message))
	}
	return Failure(fmt.Errorf("the run ended with status %s and exit code %d\n%s", r.Status, r.ExitCode, r.Stderr))
}

func fileList(files []sandbox.File) *expr.List {
	var list []expr.Value
	for _, f := range files[:min(len(files), maxListedFiles)] {
		list = append(list, expr.NewObject().Set("path", fmt.Sprintf("%.100s", f.Path)).Set("size", f.Size))
	}
	return expr.NewList(list...)
}

// stringParameters is the schema of an object of strings. Each is a name and a description.
func stringParameters(required int, parameters ...[2]string) json.RawMessage {
	properties, names := expr.NewObject(), []expr.Value{}
	for _, p := range parameters {
		properties.Set(p[0], expr.NewObject().Set("type", "string").Set("description", p[1]))
		names = append(names, p[0])
	}
	return expr.Encode(expr.NewObject().Set("type", "object").Set("properties", properties).Set("required", expr.NewList(names[:required]...)))
}

// Review is the tool with which a model asks for a person's decision. It runs nothing.
func Review() *Tool {
	return &Tool{
		Name:        ReviewName,
		Description: "Show a text to a person and wait for their decision. What they approve is passed on word for word.",
		Parameters: stringParameters(1,
			[2]string{"review_markdown", "The complete text, exactly as it should be passed on."},
			[2]string{"summary", "One line that says what the text is."},
			[2]string{"reason", "Why it needs a review."}),
	}
}

// RunCode is the tool that runs the model's own Python, beside the files.
func RunCode(files []sandbox.File) *Tool {
	return &Tool{
		Name: RunCodeName,
		Description: "Run a Python script in a new sandbox and get what it prints. " +
			"Nothing is kept between calls, and no packages can be installed.",
		Parameters: stringParameters(1, [2]string{"code", "The whole script."}),
		request: func(arguments *expr.Object) (runs.Request, error) {
			v, _ := arguments.Get("code")
			code, _ := v.(string)
			if strings.TrimSpace(code) == "" {
				return runs.Request{}, errors.New(`give the script as the string "code"`)
			}
			return runs.Request{Code: code, Files: files}, nil
		},
		answer: describeRun,
	}
}

func describeRun(r *sandbox.Result) expr.Value {
	out := expr.NewObject().Set("status", string(r.Status)).Set("exit_code", r.ExitCode).
		Set("stdout", modeltext.Cut(modeltext.Printed(r))).Set("stderr", modeltext.CutError(r.Stderr))
	if len(r.Files) > 0 {
		out.Set("files", fileList(r.Files))
	}
	return out
}

// Python is a tool whose code defines a function of the same name.
func Python(name, description string, parameters json.RawMessage, code string) *Tool {
	return &Tool{
		Name: name, Description: description, Parameters: parameters,
		request: func(arguments *expr.Object) (runs.Request, error) {
			params := expr.NewObject().Set("name", name).Set("arguments", string(expr.Encode(arguments)))
			return runs.Request{Code: code + "\n\n\n" + callTool, Params: expr.Encode(params)}, nil
		},
		answer: func(r *sandbox.Result) expr.Value {
			if r.Status != sandbox.StatusOK || len(r.Value) == 0 {
				return failure(r)
			}
			if v, ok := small(r.Value); ok {
				return v
			}
			return modeltext.Cut(string(r.Value))
		},
	}
}
