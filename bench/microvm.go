//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cavaliergopher/cpio"

	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/engine/microvm/blockimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
)

func init() { onRequest["microvm"] = microVM }

// microVM keeps its copy of the system image where the tests do, if they have such a folder.
func microVM(b *bench) error {
	kernels, _ := filepath.Glob("/boot/vmlinuz-*")
	if !installed("qemu-system-x86_64") || !installed("modprobe") || len(kernels) == 0 {
		fmt.Println("\nThe microvm suite needs QEMU, and a kernel in /boot.")
		return nil
	}
	kernel, cache := kernels[0], cmp.Or(os.Getenv("GLOVEBOX_TEST_MICROVM_CACHE"), filepath.Join(b.dir, "devices"))
	settings := fmt.Appendf(nil, "[microvm]\nemulate = true\nkernel = %q\n[profiles.standard]\nengine = 'microvm'\n", kernel)
	if err := cmp.Or(os.MkdirAll(cache, 0o700), os.Symlink(cache, b.home+"/microvm"), os.WriteFile(b.home+"/glovebox.toml", settings, 0o600)); err != nil {
		return err
	}
	alone, err := qemuAlone(b, kernel, cache)
	if err != nil {
		return err
	}
	s, err := b.serve("--pool", "1")
	if err != nil {
		return err
	}
	defer s.stop()
	entrants := []entrant{alone, b.process("glovebox run --engine microvm", "42", b.binary, "run", "-c", answer), s.runs("over HTTP from a full pool", answer)}
	for i := range entrants {
		entrants[i].before = func() { time.Sleep(100 * time.Millisecond); s.awaitPool(1) }
	}
	b.rounds = min(b.rounds, 9)
	times, err := b.compare("The microvm engine against QEMU (targets: cold 1.2, and pooled a tenth of cold)", entrants...)
	if err == nil {
		fmt.Printf("pooled is %.3f of cold\n", ms(times[2])/ms(times[1]))
	}
	return err
}

// qemuAlone has the engine's accelerator, processor, memory, kernel options and image, and none of its walls, scratch or stream.
func qemuAlone(b *bench, kernel, cache string) (entrant, error) {
	system := image.System()
	device, err := blockimage.Cache{Folder: cache}.Get(context.Background(), system.Bulk, blockimage.Installed)
	if err != nil {
		return entrant{}, err
	}
	links := system.Links
	for i, folder := range system.Bulk {
		links[folder] = fmt.Sprint("/image/", i)
	}
	initrd := filepath.Join(b.dir, "initrd")
	if err := writeInitrd(initrd, strings.TrimPrefix(filepath.Base(kernel), "vmlinuz-"), links); err != nil {
		return entrant{}, err
	}
	accelerator, cpu, options := "kvm", "host", microvm.KernelOptions
	if _, noKVM := microvm.New(microvm.Config{}); noKVM != nil {
		info, _ := os.ReadFile("/proc/cpuinfo")
		accelerator, cpu = "tcg", microvm.EmulatedCPU
		options += " tsc_early_khz=" + string(regexp.MustCompile(`cpu MHz\s*: (\d+)`).FindSubmatch(info)[1]) + "000"
	}
	return b.process("QEMU alone, with "+accelerator, "42", "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-machine", "microvm,rtc=on", "-accel", accelerator, "-cpu", cpu, "-m", "688", "-kernel", kernel, "-initrd", initrd,
		"-drive", "if=none,id=image,format=raw,readonly=on,file="+device, "-device", "virtio-blk-device,drive=image",
		"-append", options+" -- "+python+" -c "+answer), nil
}

func writeInitrd(name, release string, links map[string]string) error {
	build := exec.Command("go", "build", "-o", name, "-ldflags=-s", "github.com/glovebox/glovebox/bench/bareinit")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	needs, err := exec.Command("modprobe", "-a", "--show-depends", "-S", release, "virtio_mmio", "virtio_blk", "erofs").Output()
	err = cmp.Or(err, build.Run())

	var whole bytes.Buffer
	archive := cpio.NewWriter(&whole)
	add := func(name string, mode cpio.FileMode, content []byte, failure error) {
		err = cmp.Or(err, failure, archive.WriteHeader(&cpio.Header{Name: name, Mode: mode | 0o755, Size: int64(len(content))}))
		_, failure = archive.Write(content)
		err = cmp.Or(err, failure)
	}
	for _, folder := range []string{"image", "etc", "usr", "usr/local"} {
		add(folder, cpio.TypeDir, nil, nil)
	}
	for name, target := range links {
		add(name[1:], cpio.TypeSymlink, []byte(target), nil)
	}
	program, failure := os.ReadFile(name)
	add("init", cpio.TypeReg, program, failure)
	var modules []string
	for _, module := range regexp.MustCompile(`/\S+\.ko\S*`).FindAllString(string(needs), -1) {
		if !slices.Contains(modules, module) && !strings.Contains(module, "/arch/") { // the plain checksum will do
			content, failure := os.ReadFile(module)
			add(fmt.Sprintf("%02d-%s", len(modules), path.Base(module)), cpio.TypeReg, content, failure)
			modules = append(modules, module)
		}
	}
	return cmp.Or(err, archive.Close(), os.WriteFile(name, whole.Bytes(), 0o600))
}
