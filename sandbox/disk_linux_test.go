package sandbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// eachWithDisk gives a test a request with a new disk, on each engine that has disks. The others must refuse.
func eachWithDisk(t *testing.T, test func(*testing.T, *sandbox.Runner, sandbox.Request)) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		req := sandbox.Request{Policy: policy, Disk: &sandbox.Disk{Path: t.TempDir() + "/disk", MaxBytes: 1 << 30, MaxFiles: 10_000}}
		t.Cleanup(func() {
			if err := volume.Remove(req.Disk.Path); err != nil {
				t.Error(err)
			}
		})
		if policy.Engine == sandbox.Native || policy.Engine == sandbox.GVisor && os.Geteuid() == 0 {
			test(t, runner, req)
			return
		}
		_, err := runner.Open(t.Context(), req)
		if refusal, ok := errors.AsType[*sandbox.RefusedError](err); !ok || !strings.Contains(refusal.Fix, "native") {
			t.Errorf("got %v, want a refusal that names another engine", err)
		}
	})
}

func keepOnDisk(t *testing.T, runner *sandbox.Runner, req sandbox.Request) (*sandbox.Kept, *sandbox.Sandbox) {
	t.Helper()
	kept, err := runner.Keep(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kept.Close() })
	return kept, kept.Sandbox()
}

func runOnDisk(t *testing.T, s *sandbox.Sandbox, argv ...string) *sandbox.Result {
	t.Helper()
	process, err := s.Start(t.Context(), sandbox.Command{Argv: argv})
	if err != nil {
		t.Fatal(err)
	}
	result, err := process.Wait()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantDiskFull(t *testing.T, s *sandbox.Sandbox, limit string) {
	t.Helper()
	_, starting := s.Start(t.Context(), sandbox.Command{Argv: []string{"true"}})
	for _, err := range []error{starting, s.WriteFile(t.Context(), "more", 0o644, 1, strings.NewReader("x")), s.Mkdir(t.Context(), "more", 0o755)} {
		if full, ok := errors.AsType[*sandbox.DiskFullError](err); !ok || full.Limit != limit {
			t.Errorf("got %v, want a disk that is full in %s", err, limit)
		}
	}
}

func wantKilledOverDisk(t *testing.T, result *sandbox.Result) {
	t.Helper()
	if result.ExitCode != 137 || !slices.Equal(result.LimitsReached, []string{"disk"}) {
		t.Fatalf("got %+v, want a kill over the disk", result)
	}
}

// mountForTest returns a new filesystem in memory.
func mountForTest(t *testing.T, kind, options string) string {
	testenv.Root(t)
	folder := t.TempDir()
	if err := unix.Mount("test", folder, kind, 0, options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(folder, unix.MNT_DETACH) })
	return folder
}

func TestDiskOutlastsItsSandboxAndIsNotMemory(t *testing.T) {
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		req.Policy.Limits.Memory, req.Policy.Limits.Scratch = 128<<20, 8<<20
		_, s := keepOnDisk(t, runner, req)
		result := runOnDisk(t, s, "sh", "-ec", `dd if=/dev/zero of=big bs=1M count=400; echo home >~/note; echo lost >/tmp/note
			cp /bin/true setid; chmod 6755 setid; ./setid; mkfifo pipe; chmod 0 . ~`)
		if result.Status != sandbox.StatusOK {
			t.Fatalf("got %+v", result)
		}
		s.Close()
		if top, err := os.Stat(req.Disk.Path); err != nil || top.Mode().Perm() != 0o700 {
			t.Errorf("other users can enter the disk: %v, %v", top, err)
		}

		_, s = keepOnDisk(t, runner, req)
		result = runOnDisk(t, s, "sh", "-c", `find big -printf '%s %U\n'; echo more >>~/note; cat ~/note /tmp/note
			fallocate -l 1M fast || echo refused; head -c 9M /dev/zero >/tmp/big || echo scratch`)
		if want := "419430400 1000\nhome\nmore\nrefused\nscratch\n"; result.Stdout != want {
			t.Errorf("got %+v, want %q", result, want)
		}
		if req.Policy.Engine == sandbox.Native { // gVisor lists no such flags, and honours neither kind of file
			result = runOnDisk(t, s, "grep", "-cE", " (/workspace|/home/sandbox) rw,nosuid,nodev", "/proc/self/mountinfo")
			if result.Stdout != "2\n" {
				t.Errorf("the mounts: %+v", result)
			}
		}
	})
}

func TestDiskIsCopiedByExportOrByPack(t *testing.T) {
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		req.Policy.Limits.Scratch = 1 << 20
		_, s := keepOnDisk(t, runner, req)
		runOnDisk(t, s, "sh", "-c", "head -c 4M /dev/zero >a; ln a b; ln -s a c; mkdir -m 700 d; echo home >~/note")
		var exported, packed bytes.Buffer
		if err := errors.Join(s.Export(t.Context(), &exported), volume.Pack(req.Disk.Path, &packed), s.Close()); err != nil {
			t.Fatal(err)
		}
		for _, archive := range []io.Reader{&exported, &packed} {
			if err := volume.Remove(req.Disk.Path); err != nil {
				t.Fatal(err)
			}
			_, s = keepOnDisk(t, runner, req)
			if err := s.Import(t.Context(), archive); err != nil {
				t.Fatal(err)
			}
			result := runOnDisk(t, s, "sh", "-c", `find b c d -printf '%y %m\n'; find b -printf '%n %s\n'
				ln ~/note ~/link; echo 1 >>~/link; echo 2 >>~/note; cat ~/link`)
			if want := "f 644\nl 777\nd 700\n2 4194304\nhome\n1\n2\n"; result.Stdout != want {
				t.Errorf("got %+v, want %q", result, want)
			}
			s.Close()
		}
	})
}

func TestDiskBoundsHoldAndLeaveFilesWithinReach(t *testing.T) {
	// Each takes a bounded amount, and then waits to be killed.
	const fill = "\nfor _ in range(96): f.write(bytes(1 << 20))\ntime.sleep(60)"
	cases := []struct{ name, limit, code string }{
		{"one file", "bytes", "f = open('d/f', 'wb')" + fill},
		{"in a locked folder", "bytes", "f = open('d/f', 'wb'); os.chmod('d', 0)" + fill},
		{"far down", "bytes", "for _ in range(40): os.chdir('d'); os.mkdir('d' * 200); os.chdir('d' * 200); os.mkdir('d')\nf = open('f', 'wb')" + fill},
		{"on the move", "bytes", `
f = open('d/f', 'wb'); os.mkdir('d/a'); os.mkdir('d/z'); os.rename('d/f', 'd/a/f')
if os.fork() == 0:
    while True: os.rename('d/a/f', 'd/z/f'); os.rename('d/z/f', 'd/a/f')` + fill},
		{"deleted but open", "", "f = open('d/f', 'wb'); os.unlink('d/f')" + fill},
		{"empty files", "files", "for n in range(1000): open(f'd/{n}', 'w').close()\ntime.sleep(60)"},
		{"hard links", "files", "open('d/f', 'w')\nfor n in range(1000): os.link('d/f', f'd/{n}')\ntime.sleep(60)"},
	}
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		req.Disk.MaxBytes, req.Disk.MaxFiles = 16<<20, 200
		kept, s := keepOnDisk(t, runner, req)
		runOnDisk(t, s, "sh", "-c", "echo kept >note; truncate -s 1G sparse; head -c 6M /dev/zero >one; ln one two; ln one three")
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				wantKilledOverDisk(t, runOnDisk(t, s, "python3", "-c", "import os, time; os.mkdir('d')\n"+c.code))
				if c.limit != "" {
					wantDiskFull(t, s, c.limit)
				}
				t.Logf("stopped at %+v", s.DiskUsage())
				var note bytes.Buffer
				if err := errors.Join(s.ReadFile(t.Context(), "note", &note), s.Remove(t.Context(), "d", true)); err != nil || note.String() != "kept\n" {
					t.Fatalf("read %q, %v", &note, err)
				}
			})
		}

		result, err := kept.Run(t.Context(), sandbox.Request{Code: "import time; f = open('f', 'wb')" + fill})
		if err != nil {
			t.Fatal(err)
		}
		wantKilledOverDisk(t, result)
		if _, err := kept.Run(t.Context(), sandbox.Request{Code: "1"}); !errors.As(err, new(*sandbox.DiskFullError)) {
			t.Errorf("a cell on a full disk: %v", err)
		}
		s.SetDiskLimit(1<<30, 200)
		result, err = kept.Run(t.Context(), sandbox.Request{Code: "print('f' in globals())"})
		if err != nil || result.Stdout != "False\n" || !strings.Contains(fmt.Sprint(result.Warnings), "variables lost") {
			t.Errorf("a cell once there is room: %+v, %v", result, err)
		}

		s.Close()
		_, s = keepOnDisk(t, runner, req)
		wantDiskFull(t, s, "bytes")
		if err := s.Remove(t.Context(), "f", false); err != nil {
			t.Fatal(err)
		}
		if err := s.WriteFile(t.Context(), "f", 0o644, 11<<20, bytes.NewReader(make([]byte, 11<<20))); !errors.As(err, new(*sandbox.DiskFullError)) {
			t.Errorf("a file that would not fit: %v", err)
		}
		if result := runOnDisk(t, s, "cat", "note"); result.Stdout != "kept\n" || s.DiskUsage().Files != 5 {
			t.Errorf("got %+v with %+v", result, s.DiskUsage())
		}
	})
}

func TestSandboxCannotTakeTheReserve(t *testing.T) {
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		small := mountForTest(t, "tmpfs", "size=320m,nr_inodes=10000")
		req.Disk.Path, req.Disk.Reserve, req.Disk.MaxFiles = small+"/disk", 128<<20, 1_000_000
		// Each is slowed to a pace that a starved test machine can still watch.
		for _, code := range []string{
			"f = open('d/f', 'wb')\nfor _ in range(320): f.write(bytes(1 << 20)); time.sleep(0.005)",
			"for n in range(10_000): open(f'd/{n}', 'w').close(); time.sleep(0.0002)",
		} {
			_, s := keepOnDisk(t, runner, req)
			wantKilledOverDisk(t, runOnDisk(t, s, "python3", "-c", "import os, time; os.mkdir('d')\n"+code))
			wantDiskFull(t, s, "reserve")
			var fs unix.Statfs_t
			if err := unix.Statfs(small, &fs); err != nil || int64(fs.Bavail)*fs.Frsize < req.Disk.Reserve || fs.Ffree < 4096 {
				t.Errorf("left %+v, %v", fs, err)
			}
			if err := s.Remove(t.Context(), "d", true); err != nil {
				t.Fatal(err)
			}
			if result := runOnDisk(t, s, "true"); result.Status != sandbox.StatusOK {
				t.Errorf("once there is room: %+v", result)
			}
			s.Close()
		}
	})
}

func TestFilesStayWithinReachWhileOthersFillTheFilesystem(t *testing.T) {
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		small := mountForTest(t, "tmpfs", "size=320m")
		req.Disk.Path, req.Disk.Reserve = small+"/disk", 1<<30
		other, err := os.Create(small + "/other")
		if err != nil {
			t.Fatal(err)
		}
		defer other.Close()
		go func() { // each drop in free space kills what runs, even a Python that is still starting
			for ; ; time.Sleep(time.Millisecond) {
				if _, err := other.Write(make([]byte, 4096)); err != nil {
					return
				}
			}
		}()
		for range 3 {
			_, s := keepOnDisk(t, runner, req)
			if _, err := s.ReadDir(t.Context(), "/workspace"); err != nil {
				t.Error(err)
			}
			s.Close()
		}
	})
}

func TestRootIsRefusedADiskWithoutIDMappedMounts(t *testing.T) {
	disk := &sandbox.Disk{Path: mountForTest(t, "ramfs", "") + "/disk", MaxBytes: 1 << 20, MaxFiles: 10}
	_, err := sandboxtest.Runner(t).Open(t.Context(), sandbox.Request{Policy: sandbox.Standard(), Disk: disk})
	if refusal, ok := errors.AsType[*sandbox.RefusedError](err); !ok || !strings.Contains(refusal.Cause, "idmapped") {
		t.Errorf("got %v", err)
	}
}

// holdDisk is the supervisor that TestDiskServesOneSandboxAtATime kills, with its sandbox frozen.
func holdDisk(t *testing.T, engine, path string) {
	req := sandbox.Request{Policy: sandbox.Standard(), Disk: &sandbox.Disk{Path: path, MaxBytes: 1 << 20, MaxFiles: 10}}
	req.Policy.Engine = engine
	_, s := keepOnDisk(t, sandbox.New(sandbox.Config{Home: os.Getenv("GLOVEBOX_HOME")}), req)
	if err := s.Pause(); err != nil {
		t.Fatal(err)
	}
	fmt.Println("frozen")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestDiskServesOneSandboxAtATime(t *testing.T) {
	if engine, path, ok := strings.Cut(os.Getenv("GLOVEBOX_TEST_HOLD_DISK"), " "); ok {
		holdDisk(t, engine, path)
		return
	}
	self := "-test.run=^" + t.Name() + "$"
	eachWithDisk(t, func(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
		holder := exec.CommandContext(t.Context(), os.Args[0], self)
		holder.Env = append(os.Environ(), "GLOVEBOX_TEST_HOLD_DISK="+req.Policy.Engine+" "+req.Disk.Path, "GLOVEBOX_HOME="+t.TempDir())
		_, _ = holder.StdinPipe()
		stdout, _ := holder.StdoutPipe()
		if err := holder.Start(); err != nil {
			t.Fatal(err)
		}
		if _, err := fmt.Fscanf(stdout, "frozen\n"); err != nil || len(remains(t, req.Policy, holder.Process.Pid)) == 0 {
			t.Fatalf("the test sees no sandbox on the disk: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if _, err := runner.Open(ctx, req); !errors.Is(err, volume.ErrInUse) {
			t.Errorf("a second sandbox: %v", err)
		}
		_ = holder.Process.Kill()
		_ = holder.Wait()
		keepOnDisk(t, runner, req)
		if left := remains(t, req.Policy, holder.Process.Pid); len(left) > 0 {
			t.Errorf("the killed supervisor's sandbox is still there: %v", left)
		}
	})
}

func TestDiskAsAPlainUser(t *testing.T) {
	const user = 54321
	testenv.RunAs(t, user, testenv.DelegatedGroups(t, user), "^TestDisk(Outlasts|Bounds)/(native|gvisor)")
}
