package guest

import (
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// A harness is an interpreter that takes jobs. Beside its standard streams it has these two descriptors.
const (
	// JobsFD is an Input, on which it reads each Job. The Process is Idle after each.
	JobsFD = 60
	// ReportsFD is an Output, on which it writes Reports.
	ReportsFD = 61
)

// IncomingPackages is where a kept Python looks for what %pip has had installed.
func IncomingPackages(home string) string { return home + inHome + "incoming" }

// Interpreter says how the code of a language is started.
type Interpreter struct {
	// Name is the same for the jobs that share one process in a kept sandbox.
	Name string
	// Argv[0] is looked for in the image's PATH, unless Forked is set.
	Argv []string
	// Forked says that it is a copy of the init, which is Idle once before its first job.
	Forked bool
	// Harnessed says that it takes jobs, and so can outlive one.
	Harnessed bool
	// Files must be in place before it starts. Their paths are absolute.
	Files []spec.File
}

// Python is the interpreter that is already up. It imports from packages, if
// that is not empty, ahead of the image's own, and imports preload at once.
func Python(packages string, preload []string) Interpreter {
	return Interpreter{Name: "python", Argv: append([]string{packages}, preload...), Forked: true, Harnessed: true}
}

// FreshPython starts anew, and so sees variables that Python reads only then.
func FreshPython(home, packages string) Interpreter {
	fresh := Interpreter{Name: "fresh", Argv: []string{"python3", home + inHome + "glovebox_worker.py", packages}, Harnessed: true}
	for _, name := range slices.Concat([]string{installsModule}, workerModules, lazyModules) {
		fresh.Files = append(fresh.Files, spec.File{Path: home + inHome + name, Content: program("python/" + name)})
	}
	return fresh
}

// Node is the image's node.
func Node(home string) Interpreter {
	harness := spec.File{Path: home + inHome + "harness.js", Content: program("node/harness.js")}
	cell := spec.File{Path: home + inHome + "cell.js", Content: program("node/cell.js")}
	return Interpreter{Name: "node", Argv: []string{"node", harness.Path}, Files: []spec.File{harness, cell}, Harnessed: true}
}

// Shell has a shell run the script that has been put at path.
func Shell(shell, path string) Interpreter {
	return Interpreter{Name: shell, Argv: []string{shell, path}}
}

// Job is one piece of code for a harness.
type Job struct {
	// Path is where the code is, or would be, inside the sandbox.
	Path   string
	Code   string
	Syntax Syntax
	Params []byte
	Env    []string
	// Keep has the interpreter wait for another job afterwards.
	Keep bool
	// Notebook does too. It also limits Env to this job, and adds a notebook's habits.
	Notebook bool
}

// Syntax is empty for code in the harness's own language.
type Syntax string

// The forms in which Node's harness gets TypeScript.
const (
	TypeScript Syntax = "typescript"
	// Compiled is JavaScript with a source map.
	Compiled Syntax = "compiled"
)

// Encode returns what to write to JobsFD.
func (j Job) Encode() []byte {
	keep := flag(j.Keep)
	if j.Notebook {
		keep = "notebook"
	}
	return appendField(nil, pack(append([]string{j.Path, keep, string(j.Syntax), string(j.Params), j.Code}, j.Env...)...))
}
