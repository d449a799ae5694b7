package sandbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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
	held["descriptors"] = slices.Repeat([]string{"one"}, len(descriptors))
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

// leftBehind compares two holdings. Descriptors may be fewer, since the garbage collector closes those of earlier tests.
func leftBehind(before, now map[string][]string) string {
	if len(now["descriptors"]) < len(before["descriptors"]) {
		now["descriptors"] = before["descriptors"]
	}
	return cmp.Diff(before, now)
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
	if diff := leftBehind(before, holdings(home, temp)); diff != "" {
		t.Errorf("left behind:\n%s", diff)
	}
	if now := runtime.NumGoroutine(); now > goroutines+20 { // the last few may be on their way out
		t.Errorf("%d goroutines, and %d before", now, goroutines)
	}
}

// abandonStreams opens streams of each kind, and neither finishes nor closes any. Only the context ends them.
func (l live) abandonStreams(ctx context.Context, port int) sandbox.Conn {
	l.Helper()
	upload, download := l.newStall(), l.newStall()
	for _, cmd := range []sandbox.Command{shell("sleep 600 & sleep 600"), onTerminal(shell("sleep 600 & cat"))} {
		cmd.Stdin = upload
		_, err := l.box.Start(ctx, cmd)
		l.check(err)
	}
	content := l.newStall()
	for _, stalled := range []*stall{upload, download, content} {
		context.AfterFunc(ctx, stalled.free)
	}
	go l.box.WriteFile(ctx, "half", 0o644, 1<<20, io.MultiReader(bytes.NewReader(noise(300_000)), content)) //nolint:errcheck // it is given up
	go l.box.ReadTree(ctx, "large", download)                                                               //nolint:errcheck // likewise
	conn, err := l.box.Dial(ctx, port)
	l.check(err)
	<-content.reached
	<-download.reached
	return conn
}

func TestAbandonedStreamsLeaveNothingOnTheHost(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		home := t.TempDir()
		// Every other sandbox is left for its Runner to close.
		round := func(sandboxes int) {
			runner := sandbox.New(sandbox.Config{Home: home})
			for i := range sandboxes {
				t.Run("sandbox", func(t *testing.T) {
					box, err := runner.Open(t.Context(), sandbox.Request{Policy: policy, Files: []sandbox.File{{Path: "large/file", Content: noise(2 << 20)}}})
					l := live{T: t, box: box}
					l.check(err)
					l.prints(python(`import os, socket, time; server = socket.create_server(("127.0.0.1", 8000)); os.fork() or time.sleep(600)`), "")
					l.abandonStreams(context.WithoutCancel(t.Context()), 8000)
					if i%2 == 0 {
						l.check(box.Close())
					}
				})
			}
			if err := runner.Close(); err != nil {
				t.Error(err)
			}
		}
		round(1)
		before, goroutines := holdings(), runtime.NumGoroutine()
		round(2)
		for deadline := time.Now().Add(hangAfter); ; time.Sleep(10 * time.Millisecond) {
			diff, now := leftBehind(before, holdings()), runtime.NumGoroutine()
			if diff == "" && now <= goroutines {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%d goroutines, and %d before; left behind:\n%s", now, goroutines, diff)
			}
		}
	})
}

func TestALongLivedSandboxDoesNotFillUp(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		l := openLive(t, runner, sandbox.Request{Policy: policy, Files: []sandbox.File{{Path: "large/file", Content: noise(2 << 20)}}})
		_, port := l.serve("127.0.0.1", echoHandler)
		// gVisor lists the init's descriptors. Linux does not, but from 6.2 on gives their count as the folder's size.
		count := python(`import glob, os
print(len(glob.glob("/proc/1/fd/*")) or os.stat("/proc/1/fd").st_size, "descriptors,", len(glob.glob("/proc/[0-9]*")), "processes,", os.listdir())`)
		round := func() {
			ctx, cancel := context.WithCancel(t.Context())
			conn := l.abandonStreams(ctx, port)
			cancel()
			l.check(conn.Close())
			_, _ = l.box.Dial(t.Context(), 9)
			l.run(sandbox.Command{Argv: []string{"absent"}})
			l.run(onTerminal(sandbox.Command{Argv: []string{"true"}}))
			l.prints(shell("sleep 0 &"), "")
		}
		before, goroutines := l.run(count).Stdout, runtime.NumGoroutine()
		if !strings.Contains(before, "descriptors") || strings.HasPrefix(before, "0 ") {
			testenv.Missing(t, "this kernel does not count the init's descriptors: %s", before)
		}
		rounds := 50
		if policy.Engine == sandbox.GVisor { // where each start takes ten times as long
			rounds = 5
		}
		for range rounds {
			round()
		}
		for deadline := time.Now().Add(hangAfter); ; time.Sleep(10 * time.Millisecond) {
			after, now := l.run(count).Stdout, runtime.NumGoroutine()
			if after == before && now <= goroutines+2 {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("before, %d goroutines and:\n%safter, %d and:\n%s", goroutines, before, now, after)
			}
		}
	})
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
