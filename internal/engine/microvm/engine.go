//go:build linux && amd64

package microvm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/microvm/blockimage"
	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
	"github.com/glovebox/glovebox/internal/engine/microvm/vsock"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/engine/native/seccomp"
	"github.com/glovebox/glovebox/internal/spec"
)

const fixSetup = "run `glovebox setup --engine microvm` for the fix on this host"

// Engine starts machines.
type Engine struct {
	// NoKVM says why the machines are emulated. It is empty if they are not.
	NoKVM string

	config       Config
	qemu, mke2fs string
	cache        blockimage.Cache
	// bootTimeout is how long a kernel gets to reach package inside.
	bootTimeout time.Duration
	// answerWait is how long a result, or a freeze, waits for the machine's counters.
	answerWait time.Duration
}

// New refuses on a host that lacks a program or, unless emulation is allowed, KVM.
func New(config Config) (_ *Engine, err error) {
	e := &Engine{config: config, bootTimeout: 15 * time.Second, answerWait: 250 * time.Millisecond}
	if e.NoKVM, _ = checkKVM(); e.NoKVM != "" {
		if e.bootTimeout, e.answerWait = time.Minute, 2*time.Second; !config.Emulate {
			return nil, &spec.RefusedError{
				Cause: "the microvm engine needs KVM, and " + e.NoKVM,
				Fix:   "run `glovebox setup --engine microvm` or, only for trying and testing, set emulate = true under [microvm] in glovebox.toml",
			}
		}
	}
	if e.qemu, err = qemu.find(); err != nil {
		return nil, err
	} else if e.mke2fs, err = mke2fs.find(); err != nil {
		return nil, err
	}
	e.cache.Progress = config.Progress
	e.cache.Folder, err = filepath.Abs(cacheFolder(config.Home))
	return e, err
}

func cacheFolder(home string) string { return filepath.Join(home, "microvm") }

// Prune removes the read-only devices that no machine was started from within that time.
func Prune(home string, idle time.Duration) (images int, bytes int64) {
	return blockimage.Cache{Folder: cacheFolder(home)}.Prune(idle)
}

// Start implements engine.Engine.
func (e *Engine) Start(ctx context.Context, launch engine.Spec) (engine.Box, error) {
	if launch.Disk != nil && len(launch.Disk.Overlays) > 0 {
		return nil, &spec.RefusedError{
			Cause: "the microvm engine cannot work on a project's folder, since the host never reads a machine's disk and so could not see the changes",
			Fix:   "use the native or the gvisor engine; --mount shows a folder read-only, and --file copies files in",
		}
	}
	k, err := findKernel(e.config.Kernel)
	if err != nil {
		return nil, err
	}
	p, order := e.newPlan(launch.Limits), &inside.Order{}
	device, err := vsock.New(p.memory)
	if err != nil {
		return nil, err
	}
	p.control, p.ram = device.Control, device.Memory
	defer p.close()
	var preparing errgroup.Group
	preparing.Go(func() error { return e.findImages(ctx, p, order, launch) })
	preparing.Go(func() error { return e.openFiles(ctx, p, k, launch) })
	preparing.Go(func() error { p.commandLine(); return nil }) // which may have to time the processor
	if err = preparing.Wait(); launch.Disk != nil && err == nil {
		p.disk, order.DiskBlocks, err = e.openDisk(ctx, launch.Disk.Device)
	}
	m := &machine{stream: device, launch: launch, kernel: k.path, engine: e}
	if err == nil {
		extras := native.Extras{Files: p.files(), Filter: seccomp.MonitorFilter}
		if !p.emulated {
			extras.Device = kvmDevice
		}
		m.Box, err = native.StartWith(e.confine(p, launch), extras)
	}
	if err != nil {
		device.Close()
		return nil, err
	}
	_ = m.SetCPUs(float64(p.cpus + 1)) // for QEMU's own threads, during the boot. Cgroup v1 refuses more than Glovebox itself has.
	m.boot(order)
	return m, nil
}

const mib = 1 << 20

// newPlan gives the machine room for its kernel and its PID 1 beside the limit, which a cgroup inside holds the code to.
func (e *Engine) newPlan(limits engine.Limits) *plan {
	return &plan{
		emulated: e.NoKVM != "", cpus: min(int(math.Ceil(limits.CPUs)), runtime.NumCPU(), 255),
		memory: (limits.Memory + limits.Memory/32 + 160*mib) &^ (mib - 1),
	}
}

// openFiles copies the kernel too, since QEMU's user may not be able to read it.
func (e *Engine) openFiles(ctx context.Context, p *plan, k kernel, launch engine.Spec) error {
	wanted := drivers
	if len(launch.Mounts) > 0 {
		wanted = append(slices.Clip(wanted), "overlay")
	}
	modules, err := k.moduleFiles(wanted)
	source, failure := os.Open(k.path)
	if err = cmp.Or(err, failure); err == nil {
		p.kernel, err = memoryFile("kernel")
	}
	defer source.Close()
	if err == nil {
		_, err = io.Copy(p.kernel, source)
	}
	if err == nil {
		p.initrd, err = memoryFile("initrd")
	}
	if err == nil {
		err = writeInitrd(p.initrd, modules)
	}
	if err == nil {
		p.scratch, err = e.makeScratch(ctx, launch.Limits.Scratch)
	}
	if err != nil {
		return fmt.Errorf("prepare a machine with the kernel %s: %w", k.path, err)
	}
	return nil
}

// confine describes QEMU's own sandbox. It sees the host's programs and the read-only devices, and has no network.
func (e *Engine) confine(p *plan, launch engine.Spec) engine.Spec {
	const qemuMemory, qemuThreads = 256 * mib, 128
	scratch, _ := scratchLayout(launch.Limits.Scratch)
	confined := engine.Spec{
		Image: e.config.Host, Argv: append([]string{e.qemu}, p.arguments()...), Freezable: launch.Freezable,
		Limits: engine.Limits{
			Memory: p.memory + scratch + qemuMemory, Scratch: mib, Processes: p.cpus + qemuThreads, LowPriority: launch.Limits.LowPriority,
			CPUs: max(launch.Limits.CPUs, 1), // until the machine is up, which is before any code runs
		},
	}
	for i, image := range p.readOnly() {
		confined.Layers = append(confined.Layers, spec.Layer{Path: imagePath(i), Source: image})
	}
	if firmware := "/usr/local/share/qemu"; modified(firmware) != 0 { // of a QEMU that was built here
		confined.Layers = append(confined.Layers, spec.Layer{Path: firmware, Source: firmware})
	}
	if launch.Disk != nil {
		confined.Disk = &engine.Disk{Note: launch.Disk.Note}
	}
	return confined
}
