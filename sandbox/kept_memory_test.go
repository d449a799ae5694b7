package sandbox_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestAKillForMemoryIsBlamedOnlyOnTheCallWhoseChildItWas(t *testing.T) {
	// A hog is a child that takes more than the limit once it is given a line.
	const hogs = `import os, subprocess, sys
def hog(): return subprocess.Popen([sys.executable, "-ISc", "input(); b'x' * (256 << 20)"], stdin=subprocess.PIPE)
def let_go(child): child.stdin.write(b"\n"); child.stdin.close(); os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
kept, earlier = "variable", hog()`
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.Memory = 128 << 20
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		call := func(code string, want sandbox.Status, warns bool) {
			t.Helper()
			r, err := kept.Run(t.Context(), sandbox.Request{Code: code})
			if err != nil || r.Status != want || strings.Contains(strings.Join(r.Warnings, " "), "another of its processes was killed") != warns {
				t.Fatalf("%.60s: want %s, and a warning: %v; got %+v, %v", code, want, warns, r, err)
			}
		}
		call(hogs, sandbox.StatusOK, false)
		if policy.Engine == sandbox.GVisor { // to the host it is one process, so the kill ends all of it
			call("let_go(hog())", sandbox.StatusOutOfMemory, false)
			return
		}

		call("let_go(earlier)", sandbox.StatusOK, true)
		call("assert kept", sandbox.StatusOK, false)
		call("own = hog(); let_go(own)", sandbox.StatusOutOfMemory, false) // although the earlier one is still a zombie
		if err := kept.Put(t.Context(), []sandbox.File{{Path: "file"}}); err != nil {
			t.Fatal(err)
		}
		if err := kept.Put(t.Context(), []sandbox.File{{Path: "file/below"}}); !errors.As(err, new(*sandbox.RequestError)) {
			t.Errorf("a Put that fails afterwards: %v", err)
		}
		call("1/0", sandbox.StatusError, false)
		call(`reader = subprocess.Popen(["head", "-n1"], stdin=subprocess.PIPE)`, sandbox.StatusOK, false)
		call("let_go(reader); let_go(hog())", sandbox.StatusOutOfMemory, false) // although an earlier child has ended too
		call("assert kept", sandbox.StatusOK, false)
	})
}
