//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

func TestCtrlZDoesNotSuspendTheTimeLimit(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "")
	cmd := site.command("run", "-c", "import sys; print('begun', file=sys.stderr); input()")
	stdin, err := cmd.StdinPipe()
	site.must(err)
	pipe, err := cmd.StderrPipe()
	site.must(err)
	site.must(cmd.Start())
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	stderr := bufio.NewReader(pipe)
	if line, err := stderr.ReadString('\n'); line != "begun\n" {
		t.Fatalf("%q, %v", line, err)
	}
	site.must(cmd.Process.Signal(syscall.SIGTSTP))
	if line, err := stderr.ReadString('\n'); !strings.Contains(line, "not suspended") {
		t.Fatalf("%q, %v", line, err)
	}
	_, err = io.WriteString(stdin, "go on\n")
	site.must(err)
	site.must(cmd.Wait())
}

func TestCtrlZSuspendsAProcessThatRunsNoCode(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "")
	process := site.serve("--pool", "0").cmd.Process
	defer func() { site.must(process.Signal(syscall.SIGCONT)) }()
	site.must(process.Signal(syscall.SIGTSTP))
	apitest.Until(t, "the server to stop", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
		return strings.Contains(string(status), "(stopped)")
	})
}
