// Package guest holds the programs that run inside every sandbox, an init and
// a harness for each language, and the supervisor's end of their protocol.
// Nothing that arrives on the stream is trusted: each size and count is
// bounded here, whatever the init was asked to keep to.
package guest

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/spec"
)

//go:embed python/*.py node/harness.js
var programs embed.FS

// ownFolder holds the harnesses when they must be files. Tracebacks drop the frames that name it.
const ownFolder = spec.Home + "/.glovebox/"

// The modules in the order of their imports. The last one's main is the init.
var (
	workerModules = []string{"glovebox_display.py", "glovebox_params.py", "glovebox_worker.py"}
	initModules   = []string{"glovebox_stream.py", "glovebox_files.py", "glovebox_tunnel.py", "glovebox_init.py"}
)

func program(name string) []byte {
	text, err := programs.ReadFile(name)
	if err != nil {
		panic(err) // the names are constants
	}
	return text
}

// Argv is the command that an engine must start as PID 1.
func Argv() []string { return []string{"python3", "-c", string(program("python/boot.py"))} }

// sources is what boot.py compiles.
var sources = sync.OnceValue(func() string {
	var modules []string
	for _, name := range append(workerModules[:len(workerModules):len(workerModules)], initModules...) {
		modules = append(modules, ownFolder+name+"\n"+string(program("python/"+name)))
	}
	return strings.Join(modules, "\x00")
})

// Version changes with the init's source, and so names its bytecode.
var Version = sync.OnceValue(func() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(sources())))
})

// Interpreter says how a job's code is started.
type Interpreter struct {
	// name identifies a worker: jobs of a kept sandbox with the same name share one.
	name string
	// argv is empty for the Python that the init forks.
	argv []string
	// Files must be put before the first job.
	Files []File
	// Harnessed says that the worker takes jobs, and so can outlive one.
	Harnessed bool
}

// Python is the interpreter that is already up.
func Python() Interpreter { return Interpreter{name: "python", Harnessed: true} }

// FreshPython starts anew, and so sees variables that Python reads only then.
func FreshPython(packages string) Interpreter {
	fresh := Interpreter{name: "fresh", argv: []string{"python3", ownFolder + "glovebox_worker.py", packages}, Harnessed: true}
	for _, name := range workerModules {
		fresh.Files = append(fresh.Files, File{Path: ownFolder + name, Content: program("python/" + name)})
	}
	return fresh
}

// Node is the image's node.
func Node() Interpreter {
	harness := File{Path: ownFolder + "harness.js", Content: program("node/harness.js")}
	return Interpreter{name: "node", argv: []string{"node", harness.Path}, Files: []File{harness}, Harnessed: true}
}

// Shell has a shell run the script that has been put at path.
func Shell(shell, path string) Interpreter {
	return Interpreter{name: shell, argv: []string{shell, path}}
}
