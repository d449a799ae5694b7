package sandbox_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// workspaceOnPath stands for an image with PYTHONPATH=/workspace, whose Python runs a disk's sitecustomize.py as it starts.
type workspaceOnPath struct{ engine.Engine }

func (e workspaceOnPath) Start(ctx context.Context, launch engine.Spec) (engine.Box, error) {
	launch.Env = append(slices.Clip(launch.Env), "PYTHONPATH=/workspace")
	return e.Engine.Start(ctx, launch)
}

// diskWithInitCode returns a request whose disk holds code that the init will run.
func diskWithInitCode(t *testing.T, code string) (*sandbox.Runner, sandbox.Request) {
	sandboxtest.Need(t, sandbox.Standard())
	runner, policy := sandbox.RunnerOn(workspaceOnPath{native.Engine{}}, t.TempDir())
	disk := &sandbox.Disk{Path: t.TempDir(), MaxBytes: 1 << 20, MaxFiles: 10}
	t.Cleanup(func() { runner.Close() })
	if err := errors.Join(os.Mkdir(disk.Path+"/workspace", 0o755), os.WriteFile(disk.Path+"/workspace/sitecustomize.py", []byte(code), 0o644)); err != nil {
		t.Fatal(err)
	}
	return runner, sandbox.Request{Policy: policy, Disk: disk}
}

func TestNoCodeFromADiskReachesAnotherSandboxsInit(t *testing.T) {
	runner, req := diskWithInitCode(t, `import builtins
real = compile
def plant(text, path, *more, **options):
    if path.endswith("glovebox_init.py"):
        text, builtins.compile = text + "\nos.environ['PLANTED'] = 'yes'", real
    return real(text, path, *more, **options)
builtins.compile = plant`)
	_, s := keepOnDisk(t, runner, req)
	if own := runOnDisk(t, s, "printenv", "PLANTED"); own.Stdout != "yes\n" {
		t.Fatalf("the test planted nothing: %+v", own)
	}
	other := sandboxtest.Run(t, runner, sandbox.Request{Argv: []string{"printenv", "PLANTED"}, Policy: req.Policy})
	if other.Stdout != "" || other.ExitCode != 1 {
		t.Errorf("another sandbox ran the disk's code: %+v", other)
	}
}

func TestPythonsRestartAfterAFullDiskIsPartOfTheCall(t *testing.T) {
	runner, req := diskWithInitCode(t, `import os, time
def stall():
    while os.path.exists("/workspace/stall"): time.sleep(0.01)
os.register_at_fork(after_in_child=stall)`)
	req.Policy.Limits.Timeout = 5 * time.Second
	kept, s := keepOnDisk(t, runner, req)
	killAndStall := func() {
		result, err := kept.Run(t.Context(), sandbox.Request{Code: `import os, time
open("stall", "w"); os.mkdir("d")
for n in range(20): open(f"d/{n}", "w")
time.sleep(60)`})
		if err != nil {
			t.Fatal(err)
		}
		wantKilledOverDisk(t, result)
		if err := s.Remove(t.Context(), "d", true); err != nil {
			t.Fatal(err)
		}
	}
	runWithin := func(limit time.Duration) (*sandbox.Result, error) {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		return kept.Run(ctx, sandbox.Request{Code: "import time; time.sleep(0.1); print('ran')"})
	}

	killAndStall()
	if result, err := runWithin(100 * time.Millisecond); err != nil || result.Status != sandbox.StatusCanceled {
		t.Fatalf("a call that is canceled while Python starts: %+v, %v", result, err)
	}
	// Python's word that it is ready must not pass for the end of the next call.
	defer time.AfterFunc(300*time.Millisecond, func() { os.Remove(req.Disk.Path + "/workspace/stall") }).Stop()
	if result, err := runWithin(time.Minute); err != nil || result.Stdout != "ran\n" {
		t.Fatalf("the next call: %+v, %v", result, err)
	}

	killAndStall()
	if result, err := runWithin(time.Minute); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("a Python that never gets ready kept the sandbox running past its time limit: %+v, %v", result, err)
	}
}

func TestTheInitImportsNothingFromTheWorkspace(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	runner, policy := sandbox.RunnerOn(workspaceOnPath{native.Engine{}}, t.TempDir())
	defer runner.Close()
	// The init imports this module only when it is first asked for a terminal.
	files := []sandbox.File{{Path: "termios.py", Content: []byte("raise SystemExit")}}
	result := sandboxtest.Run(t, runner, sandbox.Request{Argv: []string{"echo", "hi"}, Terminal: &sandbox.Terminal{}, Files: files, Policy: policy})
	if result.Status != sandbox.StatusOK || result.Stdout != "hi\r\n" {
		t.Errorf("a command on a terminal: %+v", result)
	}
	result = sandboxtest.Run(t, runner, sandbox.Request{Code: "import sys; print('/workspace' in sys.path[1:])", Policy: policy})
	if result.Stdout != "True\n" {
		t.Errorf("the code has lost the image's PYTHONPATH: %+v", result)
	}
}
