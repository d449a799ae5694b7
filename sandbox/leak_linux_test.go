package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// holdings lists what this process has that a run could leave behind. A
// sandbox's processes cannot outlive its cgroup, so those are counted too.
func holdings(folders ...string) map[string][]string {
	held := map[string][]string{}
	tasks, _ := filepath.Glob("/proc/self/task/*/children")
	for _, task := range tasks {
		children, _ := os.ReadFile(task)
		held["processes"] = append(held["processes"], strings.Fields(string(children))...)
	}
	descriptors, _ := os.ReadDir("/proc/self/fd")
	held["descriptors"] = []string{fmt.Sprint(len(descriptors))}
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if strings.HasPrefix(line, "root ") || strings.HasPrefix(line, "scratch ") {
			held["mounts"] = append(held["mounts"], line)
		}
	}
	for _, top := range append(folders, "/sys/fs/cgroup") {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
			if top != "/sys/fs/cgroup" || entry != nil && strings.HasPrefix(entry.Name(), fmt.Sprintf("glovebox-%d-", os.Getpid())) {
				held["files and cgroups"] = append(held["files and cgroups"], path)
			}
			return nil
		})
	}
	return held
}

func TestAThousandRunsLeaveNothingBehind(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	home, temp := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temp)
	first := sandbox.New(sandbox.Config{Home: home})
	sandboxtest.Run(t, first, sandbox.Request{Policy: sandbox.Standard()})
	first.Close()
	before, goroutines := holdings(home, temp), runtime.NumGoroutine()
	runner := sandbox.New(sandbox.Config{Home: home})

	var runs errgroup.Group
	runs.SetLimit(8)
	for i := range 1000 {
		runs.Go(func() error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			req, want := sandbox.Request{Language: sandbox.Shell, Code: "sleep 600 & echo 1 > f", Policy: sandbox.Standard()}, sandbox.StatusOK
			switch i % 5 {
			case 1:
				req.Code, req.Policy.Limits.Timeout, want = "sleep 600 & sleep 600", 10*time.Millisecond, sandbox.StatusTimeout
			case 3: // at any moment from the start on
				req.Code, want = "sleep 600 & sleep 600", sandbox.StatusCanceled
				defer time.AfterFunc(time.Duration(i/5)*time.Millisecond, cancel).Stop()
			}
			r, err := runner.Run(ctx, req)
			if err != nil || r.Status != want {
				return fmt.Errorf("run %d: want %s, got %+v and %w", i, want, r, err)
			}
			return nil
		})
	}
	if err := errors.Join(runs.Wait(), runner.Close()); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff(before, holdings(home, temp)); diff != "" {
		t.Errorf("left behind:\n%s", diff)
	}
	if now := runtime.NumGoroutine(); now > goroutines+20 { // the last few may be on their way out
		t.Errorf("%d goroutines, and %d before", now, goroutines)
	}
}

func TestRootsSandboxesGetDistinctUsers(t *testing.T) {
	testenv.Root(t)
	runner := sandboxtest.Runner(t)
	var users sync.Map
	for range 4 {
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: sandbox.Standard()})
		if err != nil {
			t.Fatal(err)
		}
		r, err := kept.Run(t.Context(), sandbox.Request{Code: "import os; print(open('/proc/self/uid_map').read().split()[1], os.getgroups())"})
		if err != nil {
			t.Fatal(err)
		}
		if _, seen := users.LoadOrStore(r.Stdout, true); seen || strings.HasPrefix(r.Stdout, "0 ") || !strings.HasSuffix(r.Stdout, " []\n") {
			t.Errorf("a sandbox has the user and groups %q; seen before: %v", r.Stdout, seen)
		}
	}
}
