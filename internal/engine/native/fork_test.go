//go:build linux

package native

import (
	"context"
	"errors"
	"io"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func specOf(argv ...string) engine.Spec {
	return engine.Spec{
		Image: image.System(), Argv: argv, Env: []string{"PATH=/usr/bin:/bin"},
		Limits: engine.Limits{Memory: 64 << 20, CPUs: 1, Processes: 8, Scratch: 1 << 20},
	}
}

// output returns what a command printed or, if that is nothing, why.
func output(launch engine.Spec) (string, error) {
	box, err := Engine{}.Start(context.Background(), launch)
	if err != nil {
		return "", err
	}
	printed, err := io.ReadAll(box)
	if len(printed) == 0 {
		err = box.Failure()
	}
	return string(printed), errors.Join(err, box.Destroy())
}

func needSandboxes(t *testing.T) {
	if _, err := output(specOf("echo")); errors.As(err, new(*spec.RefusedError)) {
		testenv.Missing(t, "%v", err)
	}
}

func TestASandboxInheritsNoIgnoredSignal(t *testing.T) {
	needSandboxes(t)
	signal.Ignore(syscall.SIGUSR2)
	defer signal.Reset(syscall.SIGUSR2)
	status, err := output(specOf("cat", "/proc/self/status"))
	if err != nil || !strings.Contains(status, "SigIgn:\t0000000000000000") || !strings.Contains(status, "SigBlk:\t0000000000000000") {
		t.Errorf("%v:\n%s", err, status)
	}
}

// A child that called into the runtime would hang or crash when forked in the middle of a collection.
func TestForksNeedNothingOfTheRuntime(t *testing.T) {
	needSandboxes(t)
	var collector, starters sync.WaitGroup
	defer collector.Wait()
	done := make(chan struct{})
	defer close(done)
	collector.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				runtime.GC()
			}
		}
	})
	for range 4 {
		starters.Go(func() {
			for range 25 {
				if said, err := output(specOf("echo", "whole")); said != "whole\n" || err != nil {
					t.Errorf("%q, %v", said, err)
				}
			}
		})
	}
	starters.Wait()
}

func TestAFailedStepStopsTheChildAndIsNamed(t *testing.T) {
	needSandboxes(t)
	absent := t.TempDir() + "/absent"
	for source, want := range map[string]string{absent: "open " + absent + ": no such file or directory", "/usr\x00/lib": "holds a NUL"} {
		launch := specOf("echo", "started")
		launch.Layers = []spec.Layer{{Path: "/layer", Source: source}}
		if said, err := output(launch); said != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q and %v, want %q", said, err, want)
		}
	}
}

func TestRunningOutOfDescriptorsIsNamedWhereverItHappens(t *testing.T) {
	needSandboxes(t)
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) //nolint:errcheck // it was in force before
	for most := uint64(8); ; most++ {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: most, Max: usual.Max}); err != nil {
			t.Fatal(err)
		}
		if _, err := output(specOf("echo")); err == nil {
			return
		} else if !strings.Contains(err.Error(), syscall.EMFILE.Error()) {
			t.Fatalf("with %d descriptors: %v", most, err)
		}
	}
}
