package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
	"github.com/glovebox/glovebox/internal/service/modeltext"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	skillPrefix = "skill_"
	reviewFile  = "_hitl_request.json"
)

// Skill is the tool that runs a skill's files, or nil if none is Python.
func Skill(name string, files []sandbox.File) *Tool {
	entry := -1
	for _, pattern := range []string{"main.py", "run.py", "*.py"} {
		if entry < 0 {
			entry = slices.IndexFunc(files, func(f sandbox.File) bool {
				return f.Path == pattern || pattern == "*.py" && path.Ext(f.Path) == ".py"
			})
		}
	}
	if entry < 0 {
		return nil
	}
	script, others := files[entry], slices.Delete(slices.Clone(files), entry, entry+1)
	return &Tool{
		Name:        skillPrefix + toolName(name),
		Description: "Run the skill " + name + ".",
		Parameters:  stringParameters(0, [2]string{"input", "What the skill reads on its standard input."}),
		request: func(arguments *expr.Object) (runs.Request, error) {
			input, _ := arguments.Get("input")
			code, err := script.Bytes()
			return runs.Request{
				Code: string(code), Name: script.Path, Files: others,
				Env:   map[string]string{"_OUTPUT_DIR": spec.Workspace},
				Stdin: strings.NewReader(expr.Render(cmp.Or[expr.Value](input, ""))),
			}, err
		},
		answer: describeSkill, skill: true,
	}
}

// toolName keeps to the characters that the protocol allows.
func toolName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	return name[:min(len(name), 64-len(skillPrefix))]
}

func describeSkill(r *sandbox.Result) expr.Value {
	if r.Status != sandbox.StatusOK {
		return failure(r).Set("output", modeltext.Cut(r.Stdout))
	}
	v, ok := small([]byte(r.Stdout))
	if !ok {
		v = expr.NewObject().Set("output", modeltext.Cut(r.Stdout)).Set("stderr", modeltext.CutError(r.Stderr))
	}
	files := slices.DeleteFunc(slices.Clone(r.Files), func(f sandbox.File) bool { return f.Path == reviewFile || path.Ext(f.Path) == ".pyc" })
	if len(files) == 0 {
		return v
	}
	out, ok := v.(*expr.Object)
	if !ok {
		out = expr.NewObject().Set("output", v)
	}
	return out.Set("_generated_files", fileList(files)).Set("_run", r.ID)
}

// Draft is a text that waits for a person.
type Draft struct {
	Summary string `json:"summary"`
	Text    string `json:"draft_text"`
}

// DraftIn returns the review that a skill asked for, or nil. A request that
// cannot be parsed is shown as it is, so that it still stops the agent.
func (t *Tool) DraftIn(r *sandbox.Result) (*Draft, error) {
	i := slices.IndexFunc(r.Files, func(f sandbox.File) bool { return f.Path == reviewFile })
	if !t.skill || i < 0 {
		return nil, nil
	}
	text, err := r.Files[i].Bytes()
	if err != nil {
		return nil, fmt.Errorf("read the review that the tool %s asks for: %w", t.Name, err)
	}
	d := new(Draft)
	if json.Unmarshal(text, d) != nil || d.Text == "" {
		d.Text = modeltext.Cut(string(text))
	}
	return d, nil
}
