package runs

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/telemetry"
	"github.com/glovebox/glovebox/sandbox"
)

const exitNeverRan = 125

// Plan is a run that has been checked and has its ID.
type Plan struct {
	service *Service
	// request has the final policy.
	request sandbox.Request
	run     *store.Run
	// needsApproval says that the run must be held for a person.
	needsApproval bool
	// approval is the granted approval of the run's parent that covers it, if there is one.
	approval    string
	waitForRoom bool
	onStart     func(id string)
	onEnd       func(context.Context, *store.Run)
}

// ID returns the ID that the run will have in the record.
func (p *Plan) ID() string { return p.run.ID }

// Profile returns the name of the profile that the run is under.
func (p *Plan) Profile() string { return p.run.Profile }

// Request returns what the sandbox is given, with the final policy.
func (p *Plan) Request() sandbox.Request { return p.request }

// NeedsApproval says whether the profile holds each run for a person.
func (p *Plan) NeedsApproval() bool { return p.needsApproval }

func (p *Plan) demand() admission.Demand {
	return admission.Demand{Sandboxes: 1, Memory: p.request.Policy.Limits.Memory}
}

// Plan settles a request's policy and checks it. Nothing runs, and nothing is recorded.
func (s *Service) Plan(ctx context.Context, caller Caller, asked Request) (*Plan, error) {
	profile, err := s.Ceiling(caller, asked.Profile, asked.Override)
	if err != nil {
		return nil, err
	}
	req, err := asked.Under(profile.Policy)
	if err != nil {
		return nil, err
	}
	if len(req.Policy.Ask) > 0 && s.requests == nil {
		return nil, &sandbox.RefusedError{Cause: "a request can wait for a person only with the record", Fix: "leave out --no-record, or the ask rules"}
	}
	if key := asked.IdempotencyKey; len(key) > 255 || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, &sandbox.RequestError{Field: "Idempotency-Key", Reason: "must be at most 255 printable ASCII characters"}
	}
	inputs := &store.RunInputs{
		Code: req.Code, Language: cmp.Or(req.Language, sandbox.Python), Name: req.Name, Params: req.Params,
		Env: req.Env, Requirements: req.Requirements, NoCache: req.NoCache, Policy: req.Policy,
		StdinText: asked.StdinText, IdempotencyKey: asked.IdempotencyKey, Traceparent: telemetry.Traceparent(ctx),
	}
	if !utf8.ValidString(req.Code) {
		inputs.RawCode = []byte(req.Code)
	}
	if req.Argv != nil {
		inputs.SetCommand(req.Argv)
		inputs.Dir, inputs.Terminal = req.Dir, req.Terminal
	}
	if req.Project != nil {
		inputs.Project = req.Project.Folders[0]
	}
	run := &store.Run{Caller: caller, Profile: profile.Name, Parent: asked.Parent, CreatedAt: store.Now(), Request: inputs}
	run.Result = sandbox.Result{
		ExitCode: exitNeverRan, // a caller that reads only this must not take an open run for a success
		Displays: []sandbox.Display{}, Files: []sandbox.File{}, Network: []sandbox.Connection{},
		Sandbox: sandbox.Provenance{Engine: req.Policy.EngineName(), Image: req.Policy.Image, Policy: req.Policy.Digest()},
	}
	if s.store != nil {
		run.ID = store.NewID("run")
		for _, f := range req.Files {
			if f, err = describeInput(f); err != nil {
				return nil, err
			}
			inputs.Files = append(inputs.Files, f)
		}
	} else if asked.Outputs != nil {
		req.SaveFile = asked.Outputs.Save
	}
	return &Plan{
		service: s, request: req, run: run, needsApproval: profile.RequireApproval && asked.Override.approval == "",
		approval: asked.Override.approval, waitForRoom: asked.WaitForRoom, onStart: asked.OnStart, onEnd: asked.OnEnd,
	}, nil
}
