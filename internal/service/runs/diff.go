package runs

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Difference is what is not the same in two runs.
type Difference struct {
	// Given is in what the runs were given and stood on: the possible causes.
	Given []Change `json:"given"`
	// Outcome is in what came of them. Usage always differs, and is left out.
	Outcome []Change `json:"outcome"`
}

// Change is one field in two runs. A side that lacks the field is empty.
type Change struct {
	Field string `json:"field"`
	A     string `json:"a"`
	B     string `json:"b"`
}

// Diff compares two runs.
func Diff(a, b *store.Run) Difference {
	return Difference{Given: changes(given(a), given(b)), Outcome: changes(outcome(a), outcome(b))}
}

type facts map[string]string

func changes(a, b facts) []Change {
	fields := maps.Clone(a)
	maps.Copy(fields, b)
	all := []Change{}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if a[field] != b[field] {
			all = append(all, Change{field, a[field], b[field]})
		}
	}
	return all
}

func given(run *store.Run) facts {
	in := run.Request
	f := facts{
		"code": in.Text(), "language": in.Language, "name": in.Name, "params": string(in.Params), "profile": run.Profile,
		"engine": run.Sandbox.Engine, "image": run.Sandbox.Image, "layer": run.Sandbox.Layer, "index": run.Index,
	}
	if in.Terminal != nil {
		f["terminal"] = fmt.Sprintf("%d rows, %d columns", in.Terminal.Rows, in.Terminal.Columns)
	}
	f["cwd"], f["dir"] = in.Dir, in.Project
	f.addFiles("input ", run.Inputs())
	for name, value := range in.Env {
		f["env "+name] = strconv.Quote(value)
	}
	if len(in.Requirements) > 0 {
		f["requirements"] = fmt.Sprintf("%q", in.Requirements)
	}
	if run.Install != nil {
		for _, p := range run.Install.Packages {
			f["package "+p.Name] = p.Version
		}
	}
	policy := in.Policy
	policy.Engine, policy.Image = "", "" // they are above, as they were resolved
	text, _ := json.Marshal(policy)      // it came from JSON
	f.addJSON("policy", text)
	delete(f, "policy.limits.timeout_ns")
	f["policy.limits.timeout"] = policy.Limits.Timeout.String()
	return f
}

func outcome(run *store.Run) facts {
	f := facts{
		"status": string(run.Status), "exit_code": strconv.Itoa(run.ExitCode),
		"stdout": run.Stdout, "stderr": run.Stderr,
	}
	if value := string(run.Value); value != "null" {
		f["result"] = value
	}
	if run.Error != nil {
		f["error"] = run.Error.Type + ": " + run.Error.Message
	}
	f.addFiles("output ", slices.Concat(run.Files, run.Entries))
	for i, display := range run.Displays {
		text, _ := json.Marshal(display) // strings always encode
		f["display "+strconv.Itoa(i+1)] = "sha256:" + store.Digest(text)[:12]
	}
	for _, c := range run.Network {
		f[fmt.Sprintf("network %s:%d", c.Host, c.Port)] += map[bool]string{true: "allowed", false: "denied"}[c.Allowed]
	}
	for _, r := range run.Requests {
		field := "request " + r.Method + " " + r.URL
		f[field] = strings.TrimPrefix(fmt.Sprintf("%s, %s %d", f[field], r.Decision, r.Status), ", ")
	}
	for _, change := range run.Changes {
		f["change "+change.Path] = change.Kind
	}
	for _, limit := range run.LimitsReached {
		f["limit "+limit] = "reached"
	}
	return f
}

func (f facts) addFiles(prefix string, files []sandbox.File) {
	for _, file := range files {
		f[prefix+file.Path] = file.Kind()
		if file.Link == "" && !file.Folder {
			f[prefix+file.Path] = strings.TrimSpace(fmt.Sprintf("sha256:%.12s (%d bytes) %s", file.SHA256, file.Size, file.Kind()))
		}
	}
}

// addJSON adds a field for each member of an object, so that a new setting of
// the policy is compared without a change here.
func (f facts) addJSON(field string, value json.RawMessage) {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		f[field] = string(value)
	}
	for name, member := range members {
		f.addJSON(field+"."+name, member)
	}
}
