package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Difference is what is not the same in two runs.
type Difference struct {
	// Given is in what the runs were given and stood on: the possible causes.
	Given []Change `json:"given"`
	// Outcome is in what came of them. Usage always differs, and is left out.
	Outcome []Change `json:"outcome"`
	// Unknown says what the record lacks, and so could not be compared.
	Unknown []string `json:"unknown,omitempty"`
}

// Change is one field in two runs. A side that lacks the field is empty.
type Change struct {
	Field string `json:"field"`
	A     string `json:"a"`
	B     string `json:"b"`
	// Lines is a unified diff, for a file that is text in both runs. Otherwise Note may say why there is none.
	Lines string `json:"lines,omitempty"`
	Note  string `json:"note,omitempty"`
}

// gaps lists what a run's record does not have.
func gaps(run *store.Run) (all []string) {
	stdin := run.Request.Stdin
	for text, holds := range map[string]bool{
		"the contents of %s were erased":                                            !run.ErasedAt.IsZero(),
		"%s has not ended":                                                          run.Open(),
		"the output of %s was cut, and what is missing may differ":                  run.Truncated,
		"%s made more files than were kept":                                         slices.Contains(run.LimitsReached, "output") || slices.Contains(run.LimitsReached, "output_files"),
		"the standard input of %s was too long to keep":                             stdin != nil && stdin.SHA256 == "",
		"%s ran on a folder, whose files are not in the record":                     run.Request.Project != "",
		"%s ran in a kept sandbox, whose files and variables are not in the record": store.IsID("sbx", run.Parent),
	} {
		if holds {
			all = append(all, fmt.Sprintf(text, run.ID))
		}
	}
	slices.Sort(all)
	return all
}

// maxComparedFile bounds a file whose lines are compared, and maxCompared all of those together.
const maxComparedFile, maxCompared = 1 << 20, 8 << 20

// Compare says what differs between two runs, with the lines in which their files do.
func (s *Service) Compare(ctx context.Context, a, b *store.Run) Difference {
	d := Difference{Given: changes(given(a), given(b)), Outcome: changes(outcome(a), outcome(b)), Unknown: append(gaps(a), gaps(b)...)}
	room := int64(maxCompared)
	compare := func(changes []Change, prefix string, inA, inB []sandbox.File) {
		files := map[string][2]sandbox.File{}
		for side, all := range [][]sandbox.File{inA, inB} {
			for _, f := range all {
				pair := files[prefix+f.Path]
				pair[side] = f
				files[prefix+f.Path] = pair
			}
		}
		for i, c := range changes {
			if pair := files[c.Field]; pair[0].SHA256 != pair[1].SHA256 {
				changes[i].Lines, changes[i].Note = s.compareFiles(ctx, pair, &room)
			}
		}
	}
	compare(d.Given, "input ", a.Inputs(), b.Inputs())
	compare(d.Outcome, "output ", a.Files, b.Files)
	return d
}

// compareFiles takes a file that a run lacks for an empty one.
func (s *Service) compareFiles(ctx context.Context, pair [2]sandbox.File, room *int64) (lines, note string) {
	if max(pair[0].Size, pair[1].Size) > maxComparedFile || pair[0].Size+pair[1].Size > *room {
		return "", "too large to compare by lines"
	}
	*room -= pair[0].Size + pair[1].Size
	var contents [2][]byte
	for i, f := range pair {
		var err error
		if f.SHA256 == "" {
			continue
		} else if contents[i], err = s.store.Blob(ctx, f.SHA256); err != nil {
			return "", "its content could not be read"
		} else if !utf8.Valid(contents[i]) || bytes.IndexByte(contents[i], 0) >= 0 {
			return "", "not text"
		}
	}
	return changeset.Hunks(contents[0], contents[1]), ""
}

type facts map[string]string

func changes(a, b facts) []Change {
	fields := maps.Clone(a)
	maps.Copy(fields, b)
	all := []Change{}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if a[field] != b[field] {
			all = append(all, Change{Field: field, A: a[field], B: b[field]})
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
