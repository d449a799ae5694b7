package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/automation/agent"
	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// toolBinding is what the approval of a call covers, besides its arguments.
type toolBinding struct {
	Tool string `json:"tool"`
	// Code is left out for run_code, where it is the argument.
	Code  string            `json:"code,omitempty"`
	Files map[string]string `json:"files,omitempty"`
	codeBinding
}

// runTool makes a call, once a person has approved it if one must.
func (c *conversation) runTool(ctx context.Context, tool *agent.Tool, call *agent.Call) (expr.Value, error) {
	step, decision := c.step, c.step.Decision
	if decision != nil {
		if decision.Verdict == Refused {
			return nil, ErrRefused
		}
		if err := call.Arguments.UnmarshalJSON(decision.Action); err != nil {
			return nil, Final(err)
		}
	}
	if step.Happened {
		return agent.Failure(errors.New("the tool ran, but its result was lost; do not call it again for this")), nil
	}
	req, err := tool.Request(call.Arguments, step.Policy)
	if err != nil {
		step.Warnings = append(step.Warnings, fmt.Sprintf("a call of %s was not run: %.300v", tool.Name, err))
		return agent.Failure(err), nil
	}
	if tool.Gated || step.RequireApproval {
		if err := c.gate(ctx, tool, call, req); err != nil {
			return nil, err
		}
	}
	result, err := c.execute(ctx, tool, req)
	if bad, ok := errors.AsType[*sandbox.RequestError](err); ok {
		return agent.Failure(bad), nil
	} else if err != nil {
		return nil, err
	}
	answer, err := tool.Answer(result)
	if err != nil {
		return nil, Final(err)
	}
	if draft, err := tool.DraftIn(result); err != nil {
		return nil, Final(err)
	} else if draft != nil {
		c.SkillResult = expr.Encode(answer)
		return nil, c.hold(*draft)
	}
	if decision != nil && decision.Verdict == Edited {
		answer = expr.NewObject().Set("arguments_as_edited_by_a_person", call.Arguments).Set("result", answer)
	}
	return answer, nil
}

// gate returns nil only if a person has approved this call with this policy, image and packages.
func (c *conversation) gate(ctx context.Context, tool *agent.Tool, call *agent.Call, req runs.Request) error {
	prepared, err := c.step.Prepare(ctx, req)
	if err != nil {
		return err
	}
	if prepared.Status != sandbox.StatusOK {
		return codeError(prepared)
	}
	given, err := req.Under(c.step.Policy)
	if err != nil {
		return err
	}
	binding := toolBinding{Tool: tool.Name, Files: map[string]string{}}
	binding.codeBinding = codeBinding{tool.Requirements, given.Policy, prepared.Sandbox.Image, prepared.Sandbox.Layer}
	if req.Params != nil || req.Name != "" {
		binding.Code = req.Code
	}
	for _, f := range req.Files {
		content, err := f.Bytes()
		if err != nil {
			return err
		}
		binding.Files[f.Path] = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	}
	bound, err := json.Marshal(binding)
	if err != nil || c.step.Decision != nil && bytes.Equal(c.Bound, bound) {
		c.Bound = nil
		return err
	}
	c.Bound = bound
	summary := fmt.Sprintf("%s calls %s", c.step.Label, tool.Name)
	return c.step.ask(Question{Kind: approval.KindTool, Summary: summary, Action: expr.Encode(call.Arguments), Bound: bound, Expires: c.node.expires}, c.news())
}

// execute relies on the saved state having this call first among the pending.
func (c *conversation) execute(ctx context.Context, tool *agent.Tool, req runs.Request) (result *sandbox.Result, err error) {
	step, connected := c.step, tool.Network && c.step.Policy.HasNetwork()
	if connected {
		if err := step.effect("the tool " + tool.Name + ", with access to the network"); err != nil {
			return nil, err
		}
	}
	if step.Decision != nil {
		result, err = step.RunApproved(ctx, step.Decision.ID, req)
	} else {
		result, err = step.RunCode(ctx, req)
	}
	if err != nil && connected {
		return nil, Final(err) // it may have acted
	} else if err != nil {
		return nil, err
	}
	step.Warnings = append(step.Warnings, result.Warnings...)
	step.Notes = append(step.Notes, Note{Kind: "tool", Summary: tool.Name + ": " + string(result.Status), Ref: result.ID, MS: float64(result.Usage.WallMS)})
	return result, nil
}
