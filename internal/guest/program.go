// Package guest holds the programs that run inside every sandbox, an init and
// a harness for each language, and the supervisor's end of their protocol.
// Nothing that arrives from a sandbox is trusted: each size and count is
// bounded here, whatever the init was asked to keep to.
//
// The Go files run outside the sandbox. Those in python/, node/ and bash/ run inside.
package guest

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/spec"
)

//go:embed python/*.py node/*.js bash/*.sh
var programs embed.FS

// inHome holds the harnesses when they must be files. Tracebacks drop the frames that name it.
const inHome = "/.glovebox/"

// ownFolder is where the init's modules are said to be. They are no files, so it is the same for every user.
const ownFolder = spec.Home + inHome

const installsModule = "glovebox_installs.py"

// The modules in the order of their imports. The last one's main is the init.
var (
	workerModules = []string{"glovebox_exit.py", "glovebox_worker.py"}
	initModules   = []string{
		"glovebox_stream.py", "glovebox_channel.py", "glovebox_files.py", "glovebox_upload.py", "glovebox_sockets.py",
		"glovebox_terminal.py", "glovebox_process.py", "glovebox_init.py",
	}
)

// lazyModules are compiled with the others, and run only once the code needs them.
var lazyModules = []string{
	"glovebox_display.py", "glovebox_params.py", "glovebox_libraries.py", "glovebox_fonts.py",
	"glovebox_await.py", "glovebox_spawn.py", "glovebox_magics.py", "glovebox_packages.py",
}

func program(name string) []byte {
	text, err := programs.ReadFile(name)
	if err != nil {
		panic(err) // the names are constants
	}
	return text
}

// Argv is the command that an engine must start as PID 1. An init that is to
// fork Python code must start as Python usually does. Any other saves the time
// that the image's installed packages take.
func Argv(forksPython bool) []string {
	if forksPython {
		return []string{"python3", "-c", string(program("python/boot.py"))}
	}
	return []string{"python3", "-S", "-c", string(program("python/boot.py"))}
}

// LentPath is where a sandbox whose image has no Python sees the one that it is lent.
const LentPath = "/glovebox/python"

// LentArgv is Argv for such a sandbox. That Python can be the init, and no more.
func LentArgv() []string {
	return []string{
		LentPath + "/loader", "--library-path", LentPath + "/libraries",
		LentPath + "/bin/python3", "-I", "-S", "-c", string(program("python/boot.py")),
	}
}

// Lender is a Python script that prints, as a tar archive, what belongs at LentPath.
func Lender() string { return string(program("python/lend.py")) }

// sources is what boot.py compiles.
var sources = sync.OnceValue(func() string {
	var modules []string
	for _, name := range lazyModules {
		modules = append(modules, ownFolder+"lazy/"+name+"\n"+string(program("python/"+name)))
	}
	for _, name := range slices.Concat(workerModules, initModules) {
		modules = append(modules, ownFolder+name+"\n"+string(program("python/"+name)))
	}
	return strings.Join(modules, "\x00")
})

// Version changes with the init's source, and so names its bytecode.
var Version = sync.OnceValue(func() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(sources())))
})
