// Package microvm gives each sandbox a Linux kernel of its own, on QEMU's microvm machine.
//
// QEMU runs as a native sandbox, whose cgroup holds the limits. The machine has
// only devices that Firecracker has too: block devices, one vsock device for the
// stream, and a serial console. It boots a stub (initrd.go), which starts this
// program (package inside), which starts the init as a native sandbox again.
package microvm

import (
	"io"

	"github.com/glovebox/glovebox/internal/spec"
)

// Config is what the machines of one Engine share.
type Config struct {
	spec.MicroVMSettings
	// Home is Glovebox's.
	Home string
	// Host shows QEMU and its libraries.
	Host spec.Image
	// Progress, if set, is told of a copy that will take a while.
	Progress io.Writer
}

// KernelOptions are on every machine's command line.
const KernelOptions = "console=ttyS0 quiet printk.time=0" +
	" panic=-1 reboot=t" + // a panic ends QEMU at once
	" nowatchdog rcupdate.rcu_cpu_stall_suppress=1 tsc=reliable no_timer_check" + // a machine that is frozen or held back is not stuck
	" random.trust_cpu=on cryptomgr.notests pci=off i8042.noaux i8042.nokbd" // nothing waits for entropy, self-tests or absent hardware

// EmulatedCPU leaves out nested machines, and two things that are slow to emulate: the fifth level of
// page tables, and the promise of fast string moves, for which the kernel would clear pages a byte at a time.
const EmulatedCPU = "max,-svm,-la57,-erms"
