package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"glovebox": main}) }

// TestTranscripts runs testdata/*.txtar. Each has a clean environment and a
// GLOVEBOX_HOME of its own, and finds the examples in $EXAMPLES.
func TestTranscripts(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard(), "pandas", "matplotlib")
	sandboxtest.NeedNode(t, sandbox.Standard())
	sandboxtest.NeedProgram(t, sandbox.Standard(), "git")
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GLOVEBOX_HOME", filepath.Join(env.WorkDir, ".home"))
			env.Setenv("EXAMPLES", examples)
			return os.Mkdir(env.Getenv("GLOVEBOX_HOME"), 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "capture": capture},
	})
}

// exits N COMMAND… runs a command and checks its exact status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := err.(interface{ ExitCode() int }) //nolint:errorlint // Exec does not wrap
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// capture NAME FILE PATTERN sets a variable to the first match in a file, stdout or stderr.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[2]).FindString(ts.ReadFile(args[1]))
	if match == "" {
		ts.Fatalf("%s has no match for %s", args[1], args[2])
	}
	ts.Setenv(args[0], match)
}
