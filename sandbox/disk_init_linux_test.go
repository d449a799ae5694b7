package sandbox_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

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
