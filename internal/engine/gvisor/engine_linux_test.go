package gvisor

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/enginetest"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func python(code string) engine.Spec {
	return engine.Spec{
		Image: image.System(),
		Argv:  []string{"python3", "-uc", code}, Env: []string{"PATH=/usr/bin"},
		Limits: engine.Limits{Memory: 256 << 20, CPUs: 1, Processes: 64, Scratch: 4 << 20},
	}
}

func start(t *testing.T, home string, launch engine.Spec) engine.Box {
	t.Helper()
	testenv.Program(t, "runsc")
	e, err := New(home)
	if err != nil {
		t.Fatal(err)
	}
	b, err := e.Start(t.Context(), launch)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	t.Cleanup(func() { _ = b.Destroy() })
	return b
}

func want(t *testing.T, b engine.Box, line string) {
	t.Helper()
	if got, _ := bufio.NewReader(b).ReadString('\n'); got != line+"\n" {
		t.Fatalf("got %q, want %q; %v", got, line, b.Failure())
	}
}

func TestContract(t *testing.T) {
	testenv.Program(t, "runsc")
	e, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	enginetest.Run(t, e, image.System())
}

func TestCodeRunsOnGVisorsKernelWhateverTheUmask(t *testing.T) {
	home := filepath.Join(t.TempDir(), "my home")
	defer syscall.Umask(syscall.Umask(0o077))
	want(t, start(t, home, python("import os; print('gVisor' in os.popen('dmesg').read(), open('/etc/hostname').read().strip(), os.getuid())")), "True glovebox 1000")
}

func TestForksMeetTheLimitInsideAndTheSandboxLives(t *testing.T) {
	want(t, start(t, t.TempDir(), python(`
import ctypes, os
ctypes.CDLL(None).unshare(0x10000000)  # a user namespace must not lift the limit
for started in range(1, 200):
    try:
        os.posix_spawn('/bin/sleep', ['sleep', '60'], {})
    except BlockingIOError:
        break
print(started)`)), "64")
}

func TestOnlyBundlesWithoutASupervisorAreSwept(t *testing.T) {
	home := t.TempDir()
	living := start(t, home, python("print(input())"))
	stale := filepath.Join(home, "gvisor", "glovebox-stale")
	if err := os.MkdirAll(filepath.Join(stale, "root"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := start(t, home, python("")).Destroy(); err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(living, "still here\n")
	want(t, living, "still here")
	if err := living.Destroy(); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(filepath.Dir(stale)); len(left) != 0 {
		t.Errorf("left: %v", left)
	}
}

func TestRefusalsNameTheFix(t *testing.T) {
	starved := python("")
	starved.Limits.Memory = 8 << 20
	b := start(t, t.TempDir(), starved)
	_, _ = io.Copy(io.Discard, b)
	var refusal *spec.RefusedError
	if err := b.Failure(); !errors.As(err, &refusal) || !strings.Contains(refusal.Fix, "at least 64 MiB") {
		t.Errorf("with 8 MiB: %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := New(t.TempDir()); !errors.As(err, &refusal) || !strings.Contains(refusal.Fix, "apt install runsc") {
		t.Errorf("without runsc: %v", err)
	}
}

func TestCodeCannotOpenTheInitsStream(t *testing.T) {
	want(t, start(t, t.TempDir(), python(`
import os
def opens(fd):
    try:
        os.open(f"/proc/1/fd/{fd}", os.O_WRONLY)
    except OSError:
        return False
    return True
_, pipe = os.pipe()  # the control: a pipe can be opened that way
if os.fork() == 0:
    print(opens(pipe), opens(0), opens(1), os.get_blocking(0), os.get_blocking(1))
input()`)), "True False False True True")
}
