//go:build linux

package native

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/guest"
)

// Python's worker is a fork of the init. While it holds the supervisor's
// stream, other code could write to that through the worker's /proc folder.
func TestNoCodeRunsWhileAWorkerHoldsTheSupervisorsStream(t *testing.T) {
	needSandboxes(t)
	launch := specOf(guest.Argv()...)
	launch.Env = append(launch.Env, "PYTHON_CPU_COUNT=1")
	launch.Argv[2] = "import os, time; os.register_at_fork(after_in_child=lambda: os.getpid() == 2 and time.sleep(0.5))\n" + launch.Argv[2]
	box, err := Engine{}.Start(t.Context(), launch)
	if err != nil {
		t.Fatal(err)
	}
	defer box.Destroy() //nolint:errcheck // the contract tests it
	session, _, err := guest.Open(box, guest.Setup{})
	if err != nil {
		t.Fatal(err, box.Failure())
	}
	defer session.Close()
	if err := session.Put([]guest.File{{Path: "/tmp/look", Content: []byte("readlink /proc/2/fd/1 /proc/self/fd/1")}}); err != nil {
		t.Fatal(err)
	}
	var said strings.Builder
	_, err = session.Run(guest.Job{Number: 1, Interpreter: guest.Shell("sh", "/tmp/look"), Stdout: &said, Stderr: &said, OnExit: func() {}})
	if pipes := strings.Fields(said.String()); err != nil || len(pipes) != 2 || pipes[0] != pipes[1] {
		t.Errorf("the worker's standard output and the code's are %q: %v", pipes, err)
	}
}
