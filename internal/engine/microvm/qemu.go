//go:build linux && amd64

package microvm

import (
	"fmt"
	"os"
	"slices"
)

// plan is all that QEMU is given.
type plan struct {
	emulated bool
	cpus     int
	memory   int64
	// program and images are the files of the read-only devices.
	program string
	images  []string
	// These are passed open. Only the disk may be nil.
	control, ram, kernel, initrd, scratch, disk *os.File
}

func (p *plan) readOnly() []string { return append([]string{p.program}, p.images...) }

// imagePath is where QEMU sees one of those.
func imagePath(index int) string { return fmt.Sprint("/glovebox/", index) }

func (p *plan) files() []*os.File {
	return slices.DeleteFunc([]*os.File{p.control, p.ram, p.kernel, p.initrd, p.scratch, p.disk}, func(file *os.File) bool { return file == nil })
}

func (p *plan) close() {
	for _, file := range p.files() {
		file.Close()
	}
}

// number is the descriptor under which QEMU has a file.
func (p *plan) number(file *os.File) int { return 3 + slices.Index(p.files(), file) }

func (p *plan) commandLine() string {
	if p.emulated {
		return fmt.Sprint(KernelOptions, " tsc_early_khz=", counterKHz())
	}
	return KernelOptions
}

// arguments list every device. Nothing uses the real-time clock, which Firecracker lacks, but the kernel would wait for it.
func (p *plan) arguments() []string {
	accelerator, cpu := "kvm", "host,-vmx,-svm,pmu=off"
	if p.emulated {
		accelerator, cpu = "tcg,tb-size=128", EmulatedCPU
	}
	byName := func(file *os.File) string { return fmt.Sprint("/proc/self/fd/", p.number(file)) }
	arguments := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-machine", "microvm,acpi=on,pcie=off,usb=off,rtc=on,memory-backend=ram", "-accel", accelerator, "-cpu", cpu, "-smp", fmt.Sprint(p.cpus),
		"-m", fmt.Sprint(p.memory / mib), "-object", fmt.Sprintf("memory-backend-file,id=ram,share=on,size=%d,mem-path=%s", p.memory, byName(p.ram)),
		"-kernel", byName(p.kernel), "-initrd", byName(p.initrd), "-append", p.commandLine(),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-global", "virtio-mmio.force-legacy=false",
		"-chardev", fmt.Sprint("socket,id=stream,fd=", p.number(p.control)), "-device", "vhost-user-vsock-device,chardev=stream",
	}
	// Each is a plain file with no format on top, so QEMU never interprets what the guest has written.
	drives := 0
	drive := func(options string) {
		arguments = append(arguments, "-blockdev", fmt.Sprintf("node-name=d%d,driver=file,locking=off,%s", drives, options),
			"-device", fmt.Sprintf("virtio-blk-device,drive=d%d,num-queues=1,werror=report", drives))
		drives++
	}
	writable := func(file *os.File) {
		arguments = append(arguments, "-add-fd", fmt.Sprintf("fd=%d,set=%[1]d", p.number(file)))
		drive(fmt.Sprint("discard=unmap,filename=/dev/fdset/", p.number(file)))
	}
	for i := range p.readOnly() {
		if drive("read-only=on,filename=" + imagePath(i)); i == 0 {
			writable(p.scratch)
		}
	}
	if p.disk != nil {
		writable(p.disk)
	}
	return arguments
}
