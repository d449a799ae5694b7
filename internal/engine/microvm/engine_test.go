//go:build linux && amd64

package microvm

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/enginetest"
	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func newEngine(t *testing.T, kernel string) *Engine {
	e, err := New(Config{MicroVMSettings: spec.MicroVMSettings{Kernel: kernel, Emulate: true}, Home: t.TempDir(), Host: image.System()})
	if _, missing := findKernel(""); err != nil || missing != nil {
		testenv.Missing(t, "%v", errors.Join(err, missing))
	}
	e.cache.Folder = testenv.MicroVMCache(t)
	return e
}

var limits = engine.Limits{Memory: 64 << 20, CPUs: 0.5, Processes: 32, Scratch: 4 << 20}

func TestContract(t *testing.T) { enginetest.Run(t, newEngine(t, ""), image.System()) }

func TestQEMUIsConfinedAsANativeSandboxIsAndTellsOfAKillAndACrash(t *testing.T) {
	box, err := newEngine(t, "").Start(t.Context(), engine.Spec{Image: image.System(), Argv: []string{"/bin/sh", "-c", "echo up:; read x; head -c 256M /dev/zero | tail; read x"}, Limits: limits})
	if err != nil {
		t.Fatal(err)
	}
	defer box.Destroy() //nolint:errcheck // the contract tests it
	if _, err := bufio.NewReader(box).ReadString(':'); err != nil {
		t.Fatal(box.Failure())
	}
	pids := box.(*machine).Box.Processes()
	if len(pids) != 1 {
		t.Fatalf("the cgroup has the processes %v", pids)
	}
	qemu := fmt.Sprint("/proc/", pids[0])
	status, _ := os.ReadFile(qemu + "/status")
	for _, line := range []string{"Name:\tqemu-system-x86", "Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000", "CapBnd:\t0000000000000000"} {
		if !bytes.Contains(status, []byte(line)) || bytes.Contains(status, []byte("Uid:\t0\t")) {
			t.Errorf("want %q, and no root, in:\n%s", line, status)
		}
	}
	for _, namespace := range []string{"user", "net", "pid", "mnt", "ipc"} {
		theirs, err := os.Readlink(qemu + "/ns/" + namespace)
		if ours, _ := os.Readlink("/proc/self/ns/" + namespace); err != nil || theirs == ours {
			t.Errorf("its %s namespace is %s, %v", namespace, theirs, err)
		}
	}
	if _, err := os.Stat(qemu + "/root" + t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a folder of the host, as it sees it: %v", err)
	}
	arguments, _ := os.ReadFile(qemu + "/cmdline")
	words := strings.Split(string(arguments), "\x00")
	for i, word := range words {
		if word == "-device" && !strings.HasPrefix(words[i+1], "virtio-blk-device,") && !strings.HasPrefix(words[i+1], "vhost-user-vsock-device,") {
			t.Errorf("it has the device %s", words[i+1])
		}
	}

	fmt.Fprintln(box)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if usage, err := box.(engine.Remote).Reported(); usage.OOMKills > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("unasked, the machine has reported no kill for memory: %+v, %v", usage, err)
		}
	}

	// PID 1 of the machine ends at a question that it does not know, and so the kernel panics.
	if crash := box.(engine.Crasher).Crash(); crash != "" {
		t.Errorf("a machine that runs says %q", crash)
	}
	box.(*machine).console.ask('?', 0)
	_, _ = io.ReadAll(box)
	if crash := box.(engine.Crasher).Crash(); !strings.Contains(crash, "no such question") || !strings.Contains(crash, "Kernel panic") {
		t.Errorf("a machine that has crashed says %q", crash)
	}
}

func descriptors() int {
	open, _ := os.ReadDir("/proc/self/fd")
	return len(open)
}

func TestAKernelThatDoesNotBootGivesOneErrorAndLeavesNothing(t *testing.T) {
	newEngine(t, "")
	installed, _ := findKernel("")
	bootable, err := os.ReadFile(installed.path)
	if err != nil {
		t.Fatal(err)
	}
	// Under another release it finds no modules, and so no block device.
	release := releaseOf(bootable)
	renamed := bytes.Replace(bootable, []byte(release+" ("), []byte("X"+release[1:]+" ("), 1)
	stuck := slices.Clone(bootable)
	copy(stuck[0x200:], []byte{0xeb, 0xfe}) // its first instruction jumps to itself
	for _, c := range []struct {
		name    string
		content []byte
		want    []string
	}{
		{"missing", nil, []string{"the kernel cannot be used", "no such file"}},
		{"no kernel", []byte("text\r\n"), []string{"stopped before the sandbox was up (qemu"}},
		{"stuck", stuck, []string{"did not boot within 1 s", "console ends with: nothing"}},
		{"panics", renamed, []string{"stopped before the sandbox was up", "mount the first virtio-mmio block device", "Kernel panic"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "my kernel, é")
			if c.content != nil && os.WriteFile(path, c.content, 0o600) != nil {
				t.Fatal("cannot write the kernel")
			}
			e, before := newEngine(t, path), descriptors()
			if c.name == "stuck" {
				e.bootTimeout = time.Second
			}
			box, err := e.Start(t.Context(), engine.Spec{Argv: []string{"/none"}, Limits: limits})
			if err == nil {
				pids := box.(*machine).Box.Processes()
				_, _ = io.ReadAll(box)
				if err = errors.Join(box.Failure(), box.Destroy()); len(pids) > 0 && modified(fmt.Sprint("/proc/", pids[0])) != 0 {
					t.Error("QEMU is still there")
				}
			}
			for _, want := range append(c.want, path) {
				if !errors.As(err, new(*spec.RefusedError)) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
					t.Errorf("want one line with %q, got: %v", want, err)
				}
			}
			for deadline := time.Now().Add(10 * time.Second); descriptors() > before+3; time.Sleep(10 * time.Millisecond) { // the poller and the cgroups' lock stay
				if time.Now().After(deadline) {
					t.Fatalf("%d descriptors before, and %d after", before, descriptors())
				}
			}
		})
	}
}

func TestKVMCountsOnlyOnAProcessorThatHasIt(t *testing.T) {
	for _, c := range []struct {
		opening   error
		flags     string
		why, does string
	}{
		{nil, "fpu vmx sse", "", ""},
		{nil, "fpu svm", "", ""},
		{nil, "fpu svm_lock hypervisor", "neither VT-x nor AMD-V", "nested virtualization"},
		{fs.ErrNotExist, "fpu svm", "there is no /dev/kvm", "modprobe kvm_amd"},
		{fs.ErrPermission, "fpu vmx", "may not open", "usermod -aG kvm"},
	} {
		why, commands := judgeKVM(c.opening, []byte("processor\t: 0\nflags\t\t: "+c.flags+"\nbugs\t: \n"))
		if (why == "") != (c.why == "") || !strings.Contains(why, c.why) || !strings.Contains(commands, c.does) {
			t.Errorf("%v with %q: %q, %q", c.opening, c.flags, why, commands)
		}
	}
}

func TestAConsoleThatFloodsOrKeepsSilentHoldsNothingUp(t *testing.T) {
	said, says := io.Pipe()
	defer says.Close()
	_, deaf := io.Pipe()
	defer deaf.Close()
	c := newConsole(struct {
		io.Reader
		io.Writer
	}{said, deaf})
	fmt.Fprint(says, inside.Answer{OOMKills: 2}.String(), strings.Repeat("\x1b]0;title\a", 100_000), "\nend\r\n", "\n")
	fmt.Fprint(says, " all before this has been read")
	for range 1000 {
		if c.refresh(inside.Count, time.Second); c.latest().OOMKills != 2 {
			t.Fatalf("got %+v", c.latest())
		}
	}
	if tail := c.String(); len(tail) > 8000 || strings.Contains(tail, "\x1b") || !strings.HasSuffix(tail, " | end") {
		t.Errorf("the tail has %d bytes: %.100q", len(tail), tail)
	}
}
