package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	maxLogs       = 65_536
	maxInstallLog = 8_000
	maxTraceback  = 16_384
)

type codeNode struct {
	source        string
	params        *Field
	requirements  []string
	network, gate bool
	asking
}

// codeAction is the part of a gated run that a reviewer may edit.
type codeAction struct {
	Code   string          `json:"code"`
	Params json.RawMessage `json:"params"`
}

// codeBinding is the rest of what the approval covers.
type codeBinding struct {
	Requirements []string       `json:"requirements,omitempty"`
	Policy       sandbox.Policy `json:"policy"`
	Image        string         `json:"image"`
	Layer        string         `json:"layer,omitempty"`
}

func compileCode(s *Settings) *Node {
	c := &codeNode{
		source: s.String("codeSource", ""), params: s.Field("codeParameters", "{}", expr.ModeParameters),
		network: s.Bool("codeAllowNetwork", false), gate: s.Bool("requireApproval", false), asking: compileAsking(s, "approvalSummary"),
	}
	if strings.TrimSpace(c.source) == "" {
		s.fail("codeSource", "is blank; write a Python function main(params)")
	}
	c.requirements = requirementLines(s.String("codeRequirements", ""))
	return &Node{Run: c.run, Gate: c.gate, Wants: Wants{Packages: c.requirements, Source: "code", Writes: c.network}}
}

func requirementLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

func (c *codeNode) run(ctx context.Context, step *Step) (expr.Value, error) {
	if step.Happened {
		step.Warnings = append(step.Warnings, "a person confirmed that the code ran, but its result was lost")
		return expr.NewObject().Set("result", nil).Set("logs", ""), nil
	}
	req := runs.Request{Code: c.source, Requirements: c.requirements}
	if !c.network {
		req.Allow = []string{}
	}
	connected := c.network && step.Policy.HasNetwork()
	if c.network && !connected {
		step.Warnings = append(step.Warnings, "codeAllowNetwork is on, but the policy allows no host")
	}
	out, err := c.bind(ctx, step, &req)
	if err != nil {
		return out, err
	}
	if connected {
		if err := step.effect("code with access to the network"); err != nil {
			return nil, err
		}
	}
	var result *sandbox.Result
	if step.Decision != nil {
		result, err = step.RunApproved(ctx, step.Decision.ID, req)
	} else {
		result, err = step.RunCode(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	step.Warnings = slices.Concat(step.Warnings, result.Warnings, modeltext.Requests(result.Requests))
	step.Notes = append(step.Notes, Note{Kind: "sandbox", Summary: string(result.Status), Ref: result.ID, MS: float64(result.Usage.WallMS)})
	if result.Status == sandbox.StatusOK {
		return codeOutput(result, out)
	}
	if connected && (step.Decision != nil || step.Reviewed) {
		return nil, Final(codeError(result)) // it may have acted before it failed
	}
	return nil, codeError(result)
}

// bind completes the request, from the parameters or from what was approved. It
// asks again if the policy, image or packages are no longer those approved.
func (c *codeNode) bind(ctx context.Context, step *Step, req *runs.Request) (*expr.Object, error) {
	out := expr.NewObject()
	if step.Decision == nil {
		params, err := step.eval(c.params)
		if req.Params = expr.Encode(params); err != nil || !c.gate && !step.RequireApproval {
			return out, err
		}
	} else {
		var action codeAction
		var err error
		if out, err = Outcome(step.Decision); err != nil {
			return out, err
		}
		if err := jsonshape.DecodeStrict(step.Decision.Action, &action); err != nil {
			return nil, Final(err)
		}
		req.Code, req.Params = action.Code, action.Params
	}
	prepared, err := step.Prepare(ctx, *req)
	if err != nil {
		return nil, err
	}
	if prepared.Status != sandbox.StatusOK {
		return nil, codeError(prepared)
	}
	given, err := req.Under(step.Policy)
	if err != nil {
		return nil, err
	}
	q := Question{Kind: approval.KindCode, Summary: "Run the code of " + step.Label}
	q.Bound, err = json.Marshal(codeBinding{c.requirements, given.Policy, prepared.Sandbox.Image, prepared.Sandbox.Layer})
	if err != nil || step.Decision != nil && bytes.Equal(step.State, q.Bound) {
		return out, err
	}
	if q.Action, err = json.Marshal(codeAction{req.Code, req.Params}); err != nil {
		return nil, err
	}
	return nil, c.ask(step, q, q.Bound)
}

func codeOutput(result *sandbox.Result, decided *expr.Object) (expr.Value, error) {
	if len(result.Value) == 0 {
		return nil, errors.New("the code exited before main(params) returned")
	}
	value, err := expr.Decode(result.Value)
	if err != nil {
		return nil, fmt.Errorf("read what main returned: %w", err)
	}
	install := expr.NewObject().Set("ok", true).Set("tool", "none").Set("log", "")
	if result.Install != nil {
		log, _ := sandbox.Cut(result.Install.Log, maxInstallLog)
		install.Set("tool", cmp.Or(result.Install.Tool, "none")).Set("log", log)
	}
	logs, _ := sandbox.Cut(result.Stdout, maxLogs)
	out := expr.NewObject().Set("result", value).Set("logs", logs).Set("install", install)
	for key, v := range decided.All() {
		out.Set(key, v)
	}
	return out, nil
}

func codeError(result *sandbox.Result) error {
	cause := fmt.Sprintf("the code ended with status %s and exit code %d\n%s", result.Status, result.ExitCode, result.Stderr)
	switch {
	case result.Status == sandbox.StatusInstallFailed && result.Install != nil:
		cause = "the packages could not be installed\n" + result.Install.Log
	case result.Status == sandbox.StatusError && result.Error != nil:
		cause = cmp.Or(result.Error.Traceback, result.Error.Type+": "+result.Error.Message)
	}
	cause, _ = sandbox.Cut(strings.TrimSpace(cause), maxTraceback)
	if printed, _ := sandbox.Cut(strings.TrimSpace(result.Stdout), maxTraceback); printed != "" {
		cause += "\nThe code had printed:\n" + printed
	}
	return errors.New(cause)
}
