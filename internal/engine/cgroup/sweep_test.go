//go:build linux

package cgroup

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

// supervise starts this test binary again, behind a prefix command, to play a role.
func supervise(t *testing.T, role string, before ...string) (*exec.Cmd, *bufio.Reader) {
	argv := append(before, os.Args[0], "-test.run=^TestSweepSparesTheLivingInAnyPIDNamespaceAndRemovesTheDead$")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "GLOVEBOX_TEST_ROLE="+role)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	return cmd, bufio.NewReader(stdout)
}

// play is the other supervisor. It sweeps, or it names a frozen group and holds it until its input ends.
func play(t *testing.T, role string) {
	b, output := startPython(t, small, "print('up'); input()")
	wantLine(t, output, "up")
	if role == "sweep" {
		b.home.sweep()
		fmt.Println("swept")
		return
	}
	b.freezeFully(t)
	fmt.Println(b.name)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (h *home) groupNamed(name string) *Group {
	g := &Group{home: h, name: name, dirs: map[string]string{}}
	for controller, parent := range h.dirs {
		g.dirs[controller] = filepath.Join(parent, name)
	}
	return g
}

func TestSweepSparesTheLivingInAnyPIDNamespaceAndRemovesTheDead(t *testing.T) {
	if role := os.Getenv("GLOVEBOX_TEST_ROLE"); role != "" {
		play(t, role)
		return
	}
	testenv.Root(t)
	kept, _ := startPython(t, small, "input()")
	kept.freezeFully(t)
	empty, err := newGroup(small, true) // as a group is just before its process starts
	if err != nil {
		t.Fatal(err)
	}
	defer empty.Destroy() //nolint:errcheck // tested elsewhere
	_, said := supervise(t, "sweep", testenv.Program(t, "unshare"), "--pid", "--kill-child", "--mount-proc")
	wantLine(t, said, "swept")
	if !kept.frozen() || len(empty.remaining()) != len(empty.dirs) {
		t.Errorf("after a sweep from another PID namespace: frozen %t, and the new group has %v", kept.frozen(), empty.remaining())
	}

	other, said := supervise(t, "hold")
	name, _ := said.ReadString('\n')
	if !strings.HasPrefix(name, fmt.Sprintf("glovebox-%d-", other.Process.Pid)) {
		t.Fatalf("the other supervisor said %q", name)
	}
	theirs := kept.home.groupNamed(strings.TrimSpace(name))
	if kept.home.sweep(); !theirs.frozen() {
		t.Error("a living supervisor's group was thawed")
	}
	_ = other.Process.Kill()
	_ = other.Wait()
	if kept.home.sweep(); len(theirs.remaining()) > 0 {
		t.Errorf("a killed supervisor's group is left: %v", theirs.remaining())
	}
}

func TestGroupsOfEarlierReleasesAreJudgedByTheirProcessID(t *testing.T) {
	parent := t.TempDir()
	for name, want := range map[string]bool{
		"glovebox-2000000000-ABCDEFGH": seesEveryProcess(), fmt.Sprintf("glovebox-%d-ABCDEFGH", os.Getpid()): false,
		"glovebox-not-ours": false, "glovebox-is-not-ours": false, "glovebox-2000000000": false,
	} {
		if got := abandoned(filepath.Join(parent, name)); got != want {
			t.Errorf("%s is abandoned: %t", name, got)
		}
	}
}
