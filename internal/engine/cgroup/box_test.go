//go:build linux

package cgroup

import (
	"bufio"
	"errors"
	"io"
	"os/exec"
	"testing"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

var small = engine.Limits{Memory: 64 << 20, CPUs: 1, Processes: 8}

// startPython runs a program in a group of its own, with no other confinement.
func startPython(t *testing.T, limits engine.Limits, code string) (*Box, *bufio.Reader) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "/usr/bin/python3"), "-ISuc", code)
	b, err := Start(engine.Spec{Limits: limits, Freezable: true}, errors.New, Command(cmd))
	if errors.As(err, new(*spec.RefusedError)) {
		testenv.Missing(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Destroy(); err != nil {
			t.Error(err)
		}
	})
	return b, bufio.NewReader(b)
}

func TestTheInitSeesEndOfFileWhenOurEndsClose(t *testing.T) {
	b, output := startPython(t, small, "import os, sys; os.write(1, b'x' * 10000); sys.exit(repr(os.read(0, 1)))")
	if _, err := output.ReadByte(); err != nil {
		t.Fatal(err)
	}
	closeAll(b.stdout, b.stdin) // with output unread, as a supervisor that dies may leave it
	<-b.exited
	if said := b.Failure().Error(); said != "b''" {
		t.Errorf("the read gave %s", said)
	}
}

func TestWeSeeEndOfFileWhenTheInitLeavesInputUnread(t *testing.T) {
	b, output := startPython(t, small, "import os; os.read(0, 1); print('last words')")
	if _, err := io.WriteString(b, "more than it reads"); err != nil {
		t.Fatal(err)
	}
	if said, err := io.ReadAll(output); string(said) != "last words\n" || err != nil {
		t.Errorf("got %q, %v", said, err)
	}
}
