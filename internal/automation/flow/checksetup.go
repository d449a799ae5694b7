package flow

import (
	"context"

	"github.com/glovebox/glovebox/internal/automation/flow/node"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// Setup is where a workflow would run.
type Setup struct {
	Runs     *runs.Service
	Caller   store.Caller
	Profile  runs.Profile
	Override runs.Override
	// ModelURL and Model are the operator's settings.
	ModelURL, Model string
}

// Setup returns this engine's, for a caller and a profile.
func (e *Engine) Setup(caller store.Caller, profile runs.Profile) Setup {
	return Setup{Runs: e.Runs, Caller: caller, Profile: profile, ModelURL: e.Model.URL, Model: e.Model.Model}
}

// AboutTheFile says that a finding would hold on any machine.
func (f Finding) AboutTheFile() bool {
	return f.Code != "no_model" && f.Code != "no_model_server" && f.Code != "not_checked"
}

// CheckIn is Check, and also looks at the models and the code. A sandbox compiles that, and runs none of it.
func (w *Workflow) CheckIn(ctx context.Context, s Setup) Report {
	r := w.Check(s.Profile.Policy)
	var sources []runs.PythonSource
	var owners []*vertex
	for _, v := range w.where(func(v *vertex) bool { return !v.inactive }) {
		switch data := v.settings.Data; {
		case v.kind == "code":
			sources, owners = append(sources, runs.PythonSource{Code: textOf(data, "codeSource"), Function: "main"}), append(owners, v)
		case v.kind != "agent" && v.kind != "llm":
		case textOf(data, "model") == "" && s.Model == "":
			r.Findings = append(r.Findings, finding(v, "no_model", `it has no model; give it a "model", or set GLOVEBOX_MODEL`))
		case s.ModelURL == "":
			r.Findings = append(r.Findings, finding(v, "no_model_server", "it calls a model, and no model server is set up here; set GLOVEBOX_MODEL_URL"))
		}
		if v.kind == "agent" {
			for _, tool := range (&node.Settings{Data: v.settings.Data}).Objects("tools") {
				sources, owners = append(sources, runs.PythonSource{Code: textOf(tool, "code"), Function: textOf(tool, "name")}), append(owners, v)
			}
		}
	}
	if len(sources) == 0 {
		return r
	}
	faults, err := s.Runs.CheckPython(ctx, s.Caller, s.Profile.Name, s.Override, sources)
	if err != nil {
		r.Findings = append(r.Findings, finding(nil, "not_checked", "the syntax of the code could not be checked: %v", err))
	}
	for i, fault := range faults {
		if v := owners[i]; fault != "" && v.kind == "code" {
			r.Findings = append(r.Findings, finding(v, "bad_code", "its code %s", fault))
		} else if fault != "" {
			r.Findings = append(r.Findings, finding(v, "bad_code", "its tool %s %s", sources[i].Function, fault))
		}
	}
	return r
}
