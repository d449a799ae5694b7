//go:build linux && amd64

package microvm

import (
	"errors"
	"io/fs"
	"os"
	"regexp"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// program is one that the engine needs, and Debian's package of it.
type program struct{ name, pkg string }

var (
	qemu   = program{"qemu-system-x86_64", "qemu-system-x86"}
	mke2fs = program{"mke2fs", "e2fsprogs"}
)

// find ignores the PATH, since QEMU's sandbox sees only the system's folders.
func (p program) find() (string, error) {
	for _, folder := range []string{"/usr/local/bin/", "/usr/bin/", "/usr/sbin/", "/sbin/"} {
		if _, err := os.Stat(folder + p.name); err == nil {
			return folder + p.name, nil
		}
	}
	return "", &spec.RefusedError{Cause: "the microvm engine needs " + p.name + " in /usr or /usr/local", Fix: "install it with `apt install " + p.pkg + "`"}
}

const (
	kvmDevice      = "/dev/kvm"
	turnOnKVM      = "# Turn on VT-x or AMD-V in the firmware or, in a virtual machine, nested virtualization. Then:\nsudo modprobe kvm_intel || sudo modprobe kvm_amd"
	emulateInstead = "\n\n# Or, only for trying and testing, put this in glovebox.toml:\n[microvm]\nemulate = true"
)

// checkKVM says why KVM does not work here and what would help, or nothing if it does.
func checkKVM() (why, commands string) {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if why, commands = judgeKVM(nil, cpuinfo); why != "" {
		return why, commands
	}
	device, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	if err == nil { // this fails where another hypervisor has the processor
		const createVM = 0xAE01
		machine, failure := unix.IoctlRetInt(int(device.Fd()), createVM)
		if err = os.NewSyscallError("making a machine with "+kvmDevice, failure); err == nil {
			unix.Close(machine)
		}
		device.Close()
	}
	return judgeKVM(err, cpuinfo)
}

func judgeKVM(opening error, cpuinfo []byte) (why, commands string) {
	switch {
	// Some hosts offer a KVM that is made of software, under which only a kernel built for it boots. Any other hangs.
	case !regexp.MustCompile(`(?m) (vmx|svm)( |$)`).Match(cpuinfo):
		return "the processor shows neither VT-x nor AMD-V", turnOnKVM
	case errors.Is(opening, fs.ErrNotExist):
		return "there is no " + kvmDevice, turnOnKVM
	case errors.Is(opening, fs.ErrPermission):
		return "this user may not open " + kvmDevice, "sudo usermod -aG kvm \"$USER\"  # then log out and in\n# For the packaged service, see docs/engines.md."
	case opening != nil:
		return opening.Error(), turnOnKVM
	}
	return "", ""
}

// Advise lists all that this host lacks for the engine, beyond what the native one needs.
func Advise(settings spec.MicroVMSettings) (advice []engine.Advice) {
	for _, p := range []program{qemu, mke2fs} {
		if _, err := p.find(); err != nil {
			advice = append(advice, engine.Advice{Lack: p.name, Commands: "sudo apt install --no-install-recommends " + p.pkg})
		}
	}
	if _, err := findKernel(""); settings.Kernel == "" && err != nil {
		advice = append(advice, engine.Advice{Lack: "a kernel for the machines that this user can read, with its modules", Commands: kernelCommands})
	}
	if why, commands := checkKVM(); why != "" && !settings.Emulate {
		advice = append(advice, engine.Advice{Lack: "working KVM: " + why, Commands: commands + emulateInstead})
	}
	return advice
}
