//go:build linux

package native

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

const sandboxesEach = 8

// holdSandboxes prints the id map of each of its sandboxes, and keeps them until its input ends.
func holdSandboxes(t *testing.T) {
	for range sandboxesEach {
		box, err := Engine{}.Start(t.Context(), specOf("cat", "/proc/self/uid_map", "-"))
		if err != nil {
			t.Fatal(err)
		}
		defer box.Destroy() //nolint:errcheck // the contract tests it
		ids, _ := bufio.NewReader(box).ReadString('\n')
		fmt.Print(ids)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestSupervisorsInDifferentPIDNamespacesShareNoHostID(t *testing.T) {
	if os.Getenv("GLOVEBOX_TEST_SUPERVISE") != "" {
		holdSandboxes(t)
		return
	}
	testenv.Root(t)
	needSandboxes(t)
	taken := map[int]bool{}
	for range 2 {
		cmd := exec.Command(testenv.Program(t, "unshare"), "--pid", "--kill-child", "--mount-proc", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "GLOVEBOX_TEST_SUPERVISE=1")
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
		lines := bufio.NewScanner(stdout)
		for range sandboxesEach {
			lines.Scan()
			var inside, outside int
			if _, err := fmt.Sscan(lines.Text(), &inside, &outside); err != nil {
				t.Fatalf("the supervisor said %q", strings.TrimSpace(lines.Text()))
			}
			if taken[outside] || outside < 0x7000_0000 || outside >= 0x7200_0000 {
				t.Errorf("the host id %d is taken or out of range", outside)
			}
			taken[outside] = true
		}
	}
}
