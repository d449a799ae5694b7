//go:build linux && amd64

package microvm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine/microvm/inside"
)

// self is this program's file, even if an upgrade has replaced it.
const self = "/proc/self/exe"

// writeInitrd writes a machine's initramfs: the modules, this program's libraries, and the stub.
func writeInitrd(to io.Writer, modules []string) error {
	sources, err := libraries()
	if err != nil {
		return err
	}
	const fd = 3 // the first after the console's
	s := &stub{}
	announce := func(step string) { s.call(unix.SYS_WRITE, 1, s.text(step+"\n"), uint32(len(step)+1)) }
	for _, module := range modules {
		name := "/" + path.Base(module)
		sources[name] = module
		step, flags := "load "+name[1:], uint32(0)
		if path.Ext(name) != ".ko" {
			step, flags = step+", which needs CONFIG_MODULE_DECOMPRESS", unix.MODULE_INIT_COMPRESSED_FILE
		}
		announce(step)
		s.call(unix.SYS_OPEN, s.text(name), unix.O_RDONLY)
		s.call(unix.SYS_FINIT_MODULE, fd, s.text(""), flags)
		s.call(unix.SYS_CLOSE, fd)
		s.call(unix.SYS_UNLINK, s.text(name))
	}
	announce("mount the first virtio-mmio block device as erofs")
	s.call(unix.SYS_MOUNT, s.text("dev"), s.text("/dev"), s.text("devtmpfs"), 0, 0)
	s.call(unix.SYS_OPEN, s.text(inside.ProgramDevice), unix.O_RDONLY)
	s.call(unix.SYS_IOCTL, fd, unix.BLKRASET, inside.ReadAhead)
	s.call(unix.SYS_CLOSE, fd)
	s.call(unix.SYS_MKDIR, s.text("/program"), 0o755)
	s.call(unix.SYS_MOUNT, s.text(inside.ProgramDevice), s.text("/program"), s.text("erofs"), unix.MS_RDONLY, 0)
	announce("start glovebox")
	// These keep Go's runtime from threads, signals and collections that so small a job does not need.
	env := s.list("LD_LIBRARY_PATH=/lib", "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1", "GOGC=400")
	s.call(unix.SYS_EXECVE, s.text("/program/0"), s.list("glovebox", inside.Marker), env)

	files := map[string][]byte{"/init": s.file()}
	for name, source := range sources {
		if files[name], err = os.ReadFile(source); err != nil {
			return err
		}
	}
	return writeArchive(to, files)
}

func writeArchive(to io.Writer, files map[string][]byte) error {
	archive, made := cpio.NewWriter(to), map[string]bool{"/": true}
	var err error
	var mkdir func(string)
	mkdir = func(folder string) {
		if !made[folder] {
			made[folder] = true
			mkdir(path.Dir(folder))
			err = cmp.Or(err, archive.WriteHeader(&cpio.Header{Name: folder[1:], Mode: cpio.TypeDir | 0o755}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		mkdir(path.Dir(name))
		err = cmp.Or(err, archive.WriteHeader(&cpio.Header{Name: name[1:], Mode: cpio.TypeReg | 0o755, Size: int64(len(files[name]))}))
		_, failure := archive.Write(files[name])
		err = cmp.Or(err, failure)
	}
	return cmp.Or(err, archive.Close())
}

// libraries maps the places of this program's loader and shared libraries to their files. A static build has none.
func libraries() (map[string]string, error) {
	found := map[string]string{}
	program, err := elf.Open(self)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	at := slices.IndexFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if at < 0 {
		return found, nil
	}
	name, err := io.ReadAll(program.Progs[at].Open())
	loader := string(bytes.TrimRight(name, "\x00"))
	found[loader] = loader
	mapped, failure := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mapped)) {
		// After an upgrade, the file of that name is the new one, which goes with the new loader.
		file := strings.TrimSuffix(strings.TrimSpace(line[max(strings.IndexByte(line, '/'), 0):]), " (deleted)")
		if !strings.Contains(path.Base(file), ".so") {
			continue
		}
		if library, err := elf.Open(file); err == nil {
			names, _ := library.DynString(elf.DT_SONAME)
			for _, name := range names {
				found["/lib/"+name] = file
			}
			library.Close()
		}
	}
	return found, cmp.Or(err, failure)
}
