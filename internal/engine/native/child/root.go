//go:build linux

package child

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// stage is where the new root is put together. Any folder that every host has
// would do: the mount is private to this namespace.
const stage = "/dev"

// tree is a copy of a host's mounts that is not attached anywhere yet.
type tree struct {
	path   string
	fd     *step
	folder bool
}

func (s *script) openBinds(binds map[string]string) (trees []tree) {
	for _, path := range slices.Sorted(maps.Keys(binds)) {
		info, err := os.Stat(binds[path]) // if it is gone, opening it says so
		fd := s.openTree(binds[path], unix.MOUNT_ATTR_NODEV)
		trees = append(trees, tree{path, fd, err == nil && info.IsDir()})
	}
	return trees
}

// openDevices takes /dev/tty from the host too. That node stands for the
// controlling terminal of whoever opens it, and the child has left the caller's.
func (s *script) openDevices(more []string) (trees []tree) {
	for _, path := range append([]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}, more...) {
		trees = append(trees, tree{path: path, fd: s.openTree(path, unix.MOUNT_ATTR_NOEXEC)})
	}
	return trees
}

// openTree sets the attributes on every mount below the source too, which a
// read-only remount would miss.
func (s *script) openTree(source string, attributes uint64) *step {
	fd := s.call("open "+source, unix.SYS_OPEN_TREE, unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE)
	s.call("make "+source+" read-only", unix.SYS_MOUNT_SETATTR, fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}, unix.MOUNT_ATTR_SIZE_VER0)
	return fd
}

// attach follows no link of an image's. Until the pivot, the target is a file or
// folder that it has just made, or one in the system image's own copy of /etc.
func (s *script) attach(t tree) {
	if t.folder {
		s.mkdir("." + t.path).unless(unix.EEXIST)
	} else {
		s.call("make "+t.path, unix.SYS_MKNODAT, unix.AT_FDCWD, "."+t.path, unix.S_IFREG|0o444).unless(unix.EEXIST)
	}
	s.call("mount "+t.path, unix.SYS_MOVE_MOUNT, t.fd, "", unix.AT_FDCWD, "."+t.path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// buildRoot leaves the new root as the working folder.
func (s *script) buildRoot(plan *Plan, trees []tree) {
	s.mount("mount the root", "root", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	s.call("enter the root", unix.SYS_CHDIR, stage)
	for _, folder := range plan.Folders {
		s.mkdir("." + folder)
	}
	for path, content := range plan.Files {
		s.writeFile("."+path, content, unix.O_CREAT|unix.O_EXCL)
	}
	s.mountScratch(plan.ScratchOptions, plan.Scratch)
	s.mount("mount /proc", "proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	s.mountTerminals()
	for _, t := range trees {
		s.attach(t)
	}
	// Links come last. An image chooses their targets, and until the pivot an
	// absolute one would lead to the host's files.
	for _, path := range slices.Sorted(maps.Keys(plan.Links)) {
		s.call("link "+path, unix.SYS_SYMLINKAT, plan.Links[path], unix.AT_FDCWD, "."+path)
	}
}

// mountScratch gives each folder a part of one tmpfs, so that one limit covers
// them all. The first is bound last, and so hides the top of that tmpfs.
func (s *script) mountScratch(options string, folders []string) {
	top := "." + folders[0]
	s.mount("mount scratch", "scratch", top, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options)
	for i, folder := range slices.Backward(folders) {
		part := fmt.Sprint(top, "/", i)
		s.mkdir(part)
		s.mount("mount "+folder, part, "."+folder, "", unix.MS_BIND, "")
	}
}

// maxTerminals bounds the terminals that one sandbox has open at once. All
// sandboxes and containers of a host draw on one pool, of 3072 by default.
const maxTerminals = 32

// mountTerminals makes a new devpts instance, which holds none of the host's terminals.
func (s *script) mountTerminals() {
	s.mount("mount /dev/pts", "devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, fmt.Sprint("ptmxmode=0666,mode=0620,max=", maxTerminals))
}

// guardProc hides what tells of the host, and makes the kernel's settings read-only.
func (s *script) guardProc() {
	for _, name := range [...]string{"cmdline", "keys", "key-users", "kallsyms", "modules", "config.gz", "interrupts", "sched_debug", "timer_list"} {
		s.mount("hide /proc/"+name, "dev/null", "proc/"+name, "", unix.MS_BIND, "").unless(unix.ENOENT)
	}
	s.mount("bind /proc/sys", "proc/sys", "proc/sys", "", unix.MS_BIND, "")
	s.remountReadOnly("proc/sys", unix.MS_NOEXEC)
}

// replaceBootID gives the sandbox its own, by which programs tell that their processes did not outlast a restart.
func (s *script) replaceBootID() {
	const made, place = "boot_id", "proc/sys/kernel/random/boot_id"
	var id [16]byte
	rand.Read(id[:])
	s.writeFile(made, fmt.Sprintf("%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), unix.O_CREAT|unix.O_EXCL)
	s.mount("replace the boot id", made, place, "", unix.MS_BIND, "")
	s.remountReadOnly(place, unix.MS_NOEXEC)
	s.call("remove "+made, unix.SYS_UNLINKAT, unix.AT_FDCWD, made)
}

// enterRoot pivots rather than chroots, so that the host's tree is not merely out of sight but gone.
func (s *script) enterRoot() {
	s.call("pivot the root", unix.SYS_PIVOT_ROOT, ".", ".")
	s.call("detach the host's root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
	s.call("enter /", unix.SYS_CHDIR, "/")
}

func (s *script) remountReadOnly(path string, flags int) {
	flags |= unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	s.mount("make "+path+" read-only", "", path, "", flags, "")
}

func (s *script) mount(name, source, target, kind string, flags int, options string) *step {
	return s.call(name, unix.SYS_MOUNT, source, target, kind, flags, options)
}

func (s *script) mkdir(path string) *step {
	return s.call("make "+path, unix.SYS_MKDIRAT, unix.AT_FDCWD, path, 0o755)
}

func (s *script) open(path string, flags int) *step {
	return s.call("open "+path, unix.SYS_OPENAT, unix.AT_FDCWD, path, flags, 0o444)
}

func (s *script) writeFile(path, content string, flags int) {
	fd := s.open(path, unix.O_WRONLY|flags)
	s.call("write "+path, unix.SYS_WRITE, fd, []byte(content), len(content))
	s.call("close "+path, unix.SYS_CLOSE, fd)
}
