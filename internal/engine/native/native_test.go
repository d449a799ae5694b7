//go:build linux

package native

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/enginetest"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func TestContract(t *testing.T) { enginetest.Run(t, Engine{}, image.System()) }

func TestAdviceNamesTheFixForEachHost(t *testing.T) {
	ready := host{binary: "/opt/my tools/glove*box", kernel: "6.8.0-31-generic", uid: 1000, python: true,
		maxNamespaces: "15000", unified: true, systemd: true, delegated: []string{"cpu", "memory", "pids"}}
	if advice := ready.advise(); advice != nil {
		t.Errorf("a host that lacks nothing is told %v", advice)
	}
	for want, spoil := range map[string]func(*host){
		`"/opt/my tools/glove\*box" flags=(unconfined)`: func(h *host) { h.appArmor = true },
		"go build -o glovebox":                          func(h *host) { h.appArmor, h.binary = true, "/tmp/go-build1/b001/exe/glovebox" },
		"user.max_user_namespaces=":                     func(h *host) { h.maxNamespaces = "0" },
		"kernel.unprivileged_userns_clone=1":            func(h *host) { h.anyClone = "0" },
		"systemd.unified_cgroup_hierarchy=1":            func(h *host) { h.unified = false },
		"enable-linger 1000":                            func(h *host) { h.delegated = nil },
		"Delegate=cpu memory pids":                      func(h *host) { h.delegated = []string{"memory", "pids"} },
		"apt install python3":                           func(h *host) { h.python = false },
		"Upgrade the kernel":                            func(h *host) { h.kernel = "5.4.0" },
	} {
		h := ready
		spoil(&h)
		if advice := h.advise(); len(advice) != 1 || !strings.Contains(advice[0].Commands, want) {
			t.Errorf("want one piece of advice with %q, got %v", want, advice)
		}
	}
}

func TestFoldersComeBeforeWhatTheyHold(t *testing.T) {
	plan, err := makePlan(engine.Spec{
		Argv: []string{"python3"}, Env: []string{"PATH=/a:b"},
		Image:  spec.Image{Binds: map[string]string{"/x/y/z": "/source"}},
		Layers: []spec.Layer{{Path: "/x/layer", Source: "/layer"}},
	}, Extras{})
	if err != nil {
		t.Fatal(err)
	}
	if x, y := slices.Index(plan.Folders, "/x"), slices.Index(plan.Folders, "/x/y"); x < 0 || y < x || slices.Contains(plan.Folders, "/x/y/z") {
		t.Errorf("folders: %v", plan.Folders)
	}
	if want := []string{"/a/python3", "/b/python3"}; !slices.Equal(plan.Programs, want) {
		t.Errorf("programs: %v, want %v", plan.Programs, want)
	}
}

// The device is a copy of /dev/zero that only root may open, as /dev/kvm often is.
func TestRootsSandboxGetsADeviceThatStaysClosedOnTheHost(t *testing.T) {
	testenv.Root(t)
	device := fmt.Sprint("/dev/glovebox-test-", os.Getpid())
	if err := unix.Mknod(device, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(device)
	box, err := StartWith(engine.Spec{
		Image: image.System(), Argv: []string{"/bin/sh", "-c", "echo >" + device + " && head -c 2 " + device},
		Limits: engine.Limits{Memory: 64 << 20, CPUs: 1, Processes: 8, Scratch: 1 << 20},
	}, Extras{Device: device})
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	defer box.Destroy() //nolint:errcheck // the contract tests it
	if read, _ := io.ReadAll(box); string(read) != "\x00\x00" {
		t.Errorf("read %q: %v", read, box.Failure())
	}
	if info, err := os.Stat(device); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("on the host it is %v, %v", info, err)
	}
}
