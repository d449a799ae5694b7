package guest

import (
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

// notebookModules reach a sandbox only once it has a notebook, so that no other pays for them.
var notebookModules = []string{"glovebox_charts.py", "glovebox_notebook.py"}

// ForNotebook returns an interpreter that can also take a Job with Notebook set. A shell takes no others.
func (s *Session) ForNotebook(which Interpreter, home string) Interpreter {
	own := func(folder, name string) spec.File {
		return spec.File{Path: home + inHome + name, Content: program(folder + name)}
	}
	switch {
	case !which.Harnessed:
		which.Argv, which.Files = []string{"bash", "-c", string(program("bash/harness.sh")), "bash"}, nil
	case which.Name == "node":
		which.Files = append(which.Files, own("node/", "notebook.js"))
	default:
		for _, name := range notebookModules {
			if which.Forked {
				s.load(name)
			} else {
				which.Files = append(which.Files, own("python/", name))
			}
		}
	}
	return which
}

// EncodeForBash is Encode for bash, which can read up to a NUL and cannot count bytes.
// The names of the variables must be ones that a shell can assign.
func (j Job) EncodeForBash() []byte {
	assignments := slices.Clone(j.Env)
	for i, pair := range j.Env {
		name, value, _ := strings.Cut(pair, "=")
		assignments[i] = name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return []byte(strings.Join(assignments, " ") + "\x00" + j.Code + "\x00")
}
