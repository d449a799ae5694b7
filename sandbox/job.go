package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

var extensions = map[string]string{Python: ".py", Node: ".js", Shell: ".sh"}

// codePath is where the next job's code is, or is said to be.
func (c *cell) codePath(req *Request) string {
	switch {
	case req.Name != "":
		return spec.Workspace + "/" + req.Name
	case c.keep && req.Language != Shell:
		return fmt.Sprintf("%s/call_%d%s", spec.Home, c.jobs+1, extensions[req.Language])
	}
	return spec.Home + "/main" + extensions[req.Language]
}

// source is the code without what an editor adds and its interpreter would trip on.
func (req *Request) source() string {
	code := strings.TrimPrefix(req.Code, "\uFEFF")
	switch {
	case req.Language != Shell:
		return code
	case req.Name != "" && !strings.Contains(code, "\n"): // a shell would take the whole file for its first comment
		return strings.ReplaceAll(code, "\r", "\n")
	}
	return strings.ReplaceAll(code, "\r\n", "\n")
}

// program is what the image must have: the language's own, or bash for a shell script whose #! line names it.
func (req *Request) program() string {
	first, _, _ := strings.Cut(req.source(), "\n")
	if req.Language == Shell && strings.HasPrefix(first, "#!") && strings.Contains(first, "bash") {
		return "bash"
	}
	return req.Language
}

func (c *cell) interpreter(req *Request) guest.Interpreter {
	switch {
	case req.Language == Node:
		return guest.Node()
	case req.Language == Shell:
		return guest.Shell(req.program(), c.codePath(req))
	case slices.ContainsFunc(slices.Collect(maps.Keys(req.Env)), readAtStart):
		return guest.FreshPython(c.packages)
	}
	return guest.Python()
}

// readAtStart reports whether a variable would come too late for a Python that is already up.
func readAtStart(name string) bool {
	return strings.HasPrefix(name, "PYTHON") || strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "LC_") || name == "LANG"
}

// codeFiles are what must be on disk for the next job. A kept interpreter is
// handed its code directly, so that a full scratch space does not lock it out.
func (c *cell) codeFiles(req *Request) []guest.File {
	interpreter := c.interpreter(req)
	if c.keep && interpreter.Harnessed && req.Name == "" {
		return interpreter.Files
	}
	return append(interpreter.Files, guest.File{Path: c.codePath(req), Content: []byte(req.source())})
}

func (c *cell) nextJob(req *Request) guest.Job {
	env := map[string]string{}
	maps.Copy(env, req.Env)
	if c.packages != "" { // for the code's own children
		env["PYTHONPATH"] = strings.TrimPrefix(env["PYTHONPATH"]+":"+c.packages, ":")
		env["PATH"] = c.packages + "/bin:" + cmp.Or(env["PATH"], c.path)
	}
	if c.proxy != nil {
		maps.Copy(env, c.proxy.env(guest.ProxyAddress))
	}
	job := guest.Job{
		Interpreter: c.interpreter(req), Path: c.codePath(req), Code: req.source(), Params: req.Params,
		Keep: c.keep, Stdin: req.Stdin, MaxFiles: req.Policy.Limits.OutputFiles, MaxBytes: req.Policy.Limits.Output,
	}
	for name, value := range env {
		job.Env = append(job.Env, name+"="+value)
	}
	if req.OnDisplay != nil {
		job.OnDisplay = func(bundle map[string]string) { req.OnDisplay(bundle) }
	}
	c.jobs++
	job.Number = c.jobs
	return job
}
