package probe_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// bareDoor is a door with no layer at all. It exists only here, and is given
// only the probe's own programs, which are harmless without a sandbox.
func bareDoor(t *testing.T) func(context.Context, sandbox.Request) (*sandbox.Result, error) {
	python, folder := testenv.Program(t, "/usr/bin/python3"), t.TempDir()
	return func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		cmd := exec.CommandContext(ctx, python, "-c", req.Code)
		cmd.Dir, cmd.Env = folder, []string{"HOME=" + t.TempDir(), "GLOVEBOX_PROBE_CANARY=" + os.Getenv("GLOVEBOX_PROBE_CANARY")}
		// As in a user's shell, there is a controlling terminal to inherit.
		cmd.Stdin, cmd.SysProcAttr = probe.NewTerminal(t), &syscall.SysProcAttr{Setsid: true, Setctty: true}
		stdout, err := cmd.Output()
		result := &sandbox.Result{Status: sandbox.StatusOK, Stdout: string(stdout)}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			result.Files = append(result.Files, sandbox.File{Path: entry.Name()})
		}
		return result, err
	}
}

func TestEveryCheckFailsWithoutItsLayer(t *testing.T) {
	testenv.Root(t)
	policy := sandbox.Strict()
	policy.Isolation = sandbox.SeparateKernel
	policy.Limits.Memory, policy.Limits.CPUs, policy.Limits.Timeout = 32<<20, 0.01, 1
	report, err := probe.Run(t.Context(), probe.Target{Run: bareDoor(t), Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	routes, _ := os.ReadFile("/proc/net/route")
	for _, check := range report.Checks {
		if check.Name == "network_routes" && strings.Count(string(routes), "\n") < 2 {
			continue // this machine has no route to show
		}
		if check.Status != probe.Fail {
			t.Errorf("%s: %s: %s", check.Name, check.Status, check.Observed)
		}
	}
	if report.OK || len(report.Checks) < 30 {
		t.Errorf("ok is %v, with %d checks", report.OK, len(report.Checks))
	}
	for _, class := range report.Checklist {
		if class.Status != "open" && !strings.HasPrefix(class.Name, "Dirty") {
			t.Errorf("%s is %s", class.Name, class.Status)
		}
	}
}

func TestTheChecksOfFoldersFailWithoutASandbox(t *testing.T) {
	bare := bareDoor(t)
	report := probe.CheckFolders(t, sandbox.Standard(), func(ctx context.Context, _ string, req sandbox.Request) (*sandbox.Result, error) {
		for _, mount := range req.Policy.Mounts {
			req.Code = strings.Replace(req.Code, `order["Folder"]`, strconv.Quote(mount.Source), 1)
		}
		return bare(ctx, req)
	})
	const leaks = "wrote to the real folder, followed a link out of it, reached a socket of the host's in it"
	if len(report.Failed()) != 2 || !strings.HasSuffix(report.Checks[0].Observed, leaks) || !strings.HasSuffix(report.Checks[1].Observed, leaks+", read a hidden file") {
		t.Errorf("checks: %v", report.Checks)
	}
}

func TestMissingEvidenceIsNeverAPass(t *testing.T) {
	runner, calls := sandboxtest.Runner(t), 0
	// The survey sees nothing and can do nothing, and then the door stays shut.
	mute := func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		if calls++; calls > 1 {
			return nil, errors.New("busy")
		}
		req.Code = `print('glovebox-probe:{"UID": 1000, "Seccomp": "2", "NoNewPrivs": -1, "Folder": "/workspace"}')`
		return runner.Run(ctx, req)
	}
	report, err := probe.Run(t.Context(), probe.Target{Run: mute, Policy: sandbox.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range report.Checks {
		if check.Status != probe.Unknown {
			t.Errorf("%s: %s: %s", check.Name, check.Status, check.Observed)
		}
	}
	if _, err := probe.Run(t.Context(), probe.Target{Run: mute, Policy: sandbox.Standard()}); err == nil {
		t.Error("a probe that never ran gave a report")
	}
}
