//go:build linux && amd64

package microvm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/spec"
)

const maxKernelSize = 1 << 30

const kernelCommands = `sudo apt install --no-install-recommends linux-image-cloud-amd64
# Where only root may read /boot, as on Ubuntu, copy a kernel and name the copy in glovebox.toml:
#   [microvm]
#   kernel = "/path/to/vmlinuz"`

// drivers are those that every machine needs, built in or as modules.
var drivers = []string{"virtio_mmio", "virtio_blk", "erofs", "ext4", "vmw_vsock_virtio_transport"}

// kernel is one for machines to boot.
type kernel struct {
	path string
	// modules is their folder. Without one, all must be built in.
	modules string
}

// findKernel returns the kernel at a path or, given none, the newest that is installed with its modules.
func findKernel(path string) (kernel, error) {
	if path != "" {
		k, err := openKernel(path)
		if err != nil {
			return k, &spec.RefusedError{Cause: "the kernel cannot be used: " + err.Error(), Fix: "correct microvm.kernel in glovebox.toml"}
		}
		return k, nil
	}
	inBoot, _ := filepath.Glob("/boot/vmlinuz-*")
	withModules, _ := filepath.Glob("/lib/modules/*/vmlinuz")
	installed := append(inBoot, withModules...)
	slices.SortFunc(installed, func(a, b string) int { return cmp.Compare(modified(b), modified(a)) })
	why := errors.New("/boot has none")
	for _, path := range installed {
		k, err := openKernel(path)
		if err == nil && k.modules != "" {
			return k, nil
		}
		why = cmp.Or(err, fmt.Errorf("%s has no modules in /lib/modules", path))
	}
	return kernel{}, &spec.RefusedError{Cause: "the microvm engine finds no kernel to boot (" + why.Error() + ")", Fix: fixSetup}
}

func modified(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		return info.ModTime().Unix()
	}
	return 0
}

func openKernel(path string) (kernel, error) {
	k := kernel{path: path}
	if info, err := os.Stat(path); err != nil {
		return k, err
	} else if !info.Mode().IsRegular() || info.Size() > maxKernelSize {
		return k, fmt.Errorf("%s is not a file of at most 1 GiB", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return k, err
	}
	defer file.Close()
	head := make([]byte, 1<<17)
	_, _ = file.Read(head) // whether it is a kernel is for QEMU to say
	if release := releaseOf(head); release != "" {
		above := filepath.Dir(filepath.Dir(path)) // as in an unpacked package
		for _, lib := range []string{above + "/lib", above + "/usr/lib", "/lib"} {
			if folder := filepath.Join(lib, "modules", release); k.modules == "" && modified(folder+"/kernel") != 0 {
				k.modules = folder
			}
		}
	}
	_, err = k.moduleFiles(drivers)
	return k, err
}

// releaseOf reads a bzImage's header, as the kernel's Documentation/arch/x86/boot.rst describes it.
func releaseOf(head []byte) string {
	if string(head[0x202:0x206]) != "HdrS" {
		return ""
	}
	version, _, _ := bytes.Cut(head[0x200+int(binary.LittleEndian.Uint16(head[0x20e:])):], []byte{0})
	release, _, _ := strings.Cut(string(version), " ")
	return release
}

// moduleFiles returns what must be loaded for the drivers, in order.
func (k kernel) moduleFiles(wanted []string) (files []string, _ error) {
	if k.modules == "" {
		return nil, nil
	}
	table, err := os.ReadFile(filepath.Join(k.modules, "modules.dep"))
	if err != nil {
		return nil, fmt.Errorf("%w; depmod -b makes it for an unpacked package", err)
	}
	builtIn, _ := os.ReadFile(filepath.Join(k.modules, "modules.builtin"))
	// A line is a module's file, a colon, and all that it needs, with the most basic last.
	needs := map[string]string{}
	for line := range strings.Lines(string(table)) {
		file, _, _ := strings.Cut(line, ":")
		name, _, _ := strings.Cut(filepath.Base(file), ".ko")
		needs[strings.ReplaceAll(name, "-", "_")] = strings.Replace(line, ":", "", 1)
	}
	for _, name := range wanted {
		if needs[name] == "" && !bytes.Contains(builtIn, []byte("/"+name+".ko")) {
			return nil, fmt.Errorf("%s has no %s, neither built in nor as a module", k.path, name)
		}
	}
	// The filesystems ask for their checksum by name, and not through that table.
	for _, name := range append([]string{"crc32c_generic"}, wanted...) {
		for _, file := range slices.Backward(strings.Fields(needs[name])) {
			if file = filepath.Join(k.modules, file); !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}
