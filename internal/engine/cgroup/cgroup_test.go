//go:build linux

package cgroup

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
)

func wantLine(t *testing.T, output *bufio.Reader, want string) {
	t.Helper()
	if got, err := output.ReadString('\n'); got != want+"\n" {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func usageOf(t *testing.T, b *Box) engine.Usage {
	t.Helper()
	usage, err := b.Usage()
	if err != nil {
		t.Fatal(err)
	}
	return usage
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// frozen asks the kernel whether every process of the group has stopped.
func (g *Group) frozen() bool {
	if g.home.unified {
		n, _ := g.number("cgroup.events", "frozen")
		return n == 1
	}
	state, _ := read(g.path("freezer.state"))
	return state == "FROZEN\n"
}

func (g *Group) freezeFully(t *testing.T) {
	t.Helper()
	if err := g.Freeze(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the group is frozen", g.frozen)
}

// remaining lists the group's folders that exist.
func (g *Group) remaining() (dirs []string) {
	for _, dir := range g.dirs {
		if _, err := os.Stat(dir); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func TestMemoryIsMeasuredAndLimited(t *testing.T) {
	b, output := startPython(t, small, "print(len(b'x' * (32 << 20))); input(); print(len(b'x' * (96 << 20)))")
	wantLine(t, output, "33554432")
	if usage := usageOf(t, b); usage.PeakMemory < 32<<20 || usage.OOMKills != 0 {
		t.Errorf("within the limit: %+v", usage)
	}
	fmt.Fprintln(b)
	if said, _ := io.ReadAll(output); len(said) > 0 || usageOf(t, b).OOMKills == 0 {
		t.Errorf("past the limit: it said %q, with %+v", said, usageOf(t, b))
	}
}

func TestProcessesAreLimitedAndRefusalsCounted(t *testing.T) {
	b, output := startPython(t, small, `import os
input()
for started in range(1, 20):
    try: os.posix_spawn("/bin/sleep", ["sleep", "60"], {})
    except BlockingIOError: break
print(started)`)
	fmt.Fprintln(b) // on v1, the thread that launched it has left the group by now
	wantLine(t, output, strconv.Itoa(small.Processes))
	if usage := usageOf(t, b); usage.ForksRefused != 1 {
		t.Errorf("usage %+v", usage)
	}
}

func TestCPUTimeIsMeasuredAndLimited(t *testing.T) {
	limits := small
	limits.CPUs = 0.02
	b, _ := startPython(t, limits, "while True: pass")
	eventually(t, "the kernel has held the group back", func() bool { n, _ := b.number("cpu.stat", "nr_throttled"); return n > 0 })
	if usage := usageOf(t, b); usage.CPUNanos < int64(time.Millisecond) {
		t.Errorf("usage %+v", usage)
	}
}

func TestAFrozenGroupAnswersOnlyOnceThawed(t *testing.T) {
	b, output := startPython(t, small, "while True: print(input())")
	fmt.Fprintln(b, "before")
	wantLine(t, output, "before")
	b.freezeFully(t)
	fmt.Fprintln(b, "meanwhile")
	_ = b.stdout.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if said, err := output.ReadString('\n'); !os.IsTimeout(err) {
		t.Fatalf("while frozen: %q, %v", said, err)
	}
	_ = b.stdout.SetReadDeadline(time.Time{})
	if err := b.Thaw(); err != nil {
		t.Fatal(err)
	}
	wantLine(t, output, "meanwhile")
}

func TestDestroyEndsProcessesThatAreBusyOrFrozen(t *testing.T) {
	for _, freeze := range []bool{false, true} {
		// With no PID namespace, the child does not die with its parent. It stops by itself after a minute.
		b, output := startPython(t, small, `import os, signal
signal.alarm(60)
if os.fork() == 0:
    os.setsid(); signal.alarm(60); print(os.getpid())
while True: pass`)
		child, _ := output.ReadString('\n')
		alive := func() bool {
			status, _ := os.ReadFile("/proc/" + strings.TrimSpace(child) + "/status")
			return strings.Contains(string(status), "VmSize") // which a zombie lacks
		}
		if freeze {
			b.freezeFully(t)
		}
		if !alive() || len(b.remaining()) == 0 {
			t.Fatal("the test cannot see the child or the group")
		}
		if err := b.Destroy(); err != nil || alive() || len(b.remaining()) > 0 {
			t.Errorf("frozen %t: %v; the child lives: %t; left: %v", freeze, err, alive(), b.remaining())
		}
	}
}

func TestAnotherProgramsGroupIsReadOnlyIfItsNameMatches(t *testing.T) {
	b, output := startPython(t, small, "print(len(b'x' * (16 << 20))); input()")
	wantLine(t, output, "16777216")
	if UsageOf(b.process.Pid, "another-container") != nil {
		t.Error("a group of another name was read")
	}
	read := UsageOf(b.process.Pid, b.name)
	if read == nil {
		t.Fatal("the group was not found")
	}
	if usage, err := read(); err != nil || usage.PeakMemory < 16<<20 {
		t.Errorf("usage %+v, %v", usage, err)
	}
}

// These files stand in for cgroup v2, so that its formats are read on a v1 host too.
func TestUsageIsReadFromTheFilesOfV2(t *testing.T) {
	dir := t.TempDir()
	g := &Group{home: &home{unified: true}, dirs: map[string]string{"memory": dir}}
	put := func(file, text string) {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(peak int64) {
		t.Helper()
		if got, err := g.Usage(); err != nil || got != (engine.Usage{CPUNanos: 1_500_000, PeakMemory: peak, OOMKills: 2, ForksRefused: 3}) {
			t.Errorf("got %+v, %v; want a peak of %d", got, err, peak)
		}
	}
	put("cpu.stat", "usage_usec 1500\nuser_usec 1000\nsystem_usec 500\n")
	put("memory.events", "low 0\nmax 40\noom 7\noom_kill 2\noom_group_kill 9\n")
	put("pids.events", "max 3\n")
	put("memory.current", "8192\n")
	expect(8192)
	put("memory.current", "4096\n") // without memory.peak, the highest sample stands
	expect(8192)
	put("memory.peak", "65536\n")
	expect(65536)

	for _, broken := range []string{"", "oom 7\n", "oom_kill\n", "oom_kill many\n"} {
		put("memory.events", broken)
		if usage, err := g.Usage(); err == nil {
			t.Errorf("%q was read as %+v", broken, usage)
		}
	}

	put("cgroup.controllers", "cpuset io memory pids\n")
	if missing := lacking(dir + "/cgroup.controllers"); fmt.Sprint(missing) != "[cpu]" {
		t.Errorf("lacking %v", missing)
	}
}
