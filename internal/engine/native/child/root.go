//go:build linux

package child

import (
	"syscall"
	"unsafe"
)

// stage is where the new root is put together. Any folder that every host has
// would do: the mount is private to this namespace.
const stage = "/dev"

var deviceNames = [...]string{"null", "zero", "full", "random", "urandom"}

// mount is a copy of a host's tree that is not attached anywhere yet.
type mount struct {
	path string
	fd   uintptr
}

func openBinds(pairs []string) (mounts []mount) {
	for i := 0; i < len(pairs); i += 2 {
		mounts = append(mounts, mount{pairs[i], openTree(pairs[i+1], mountAttrReadOnly|mountAttrNoSuid|mountAttrNoDev)})
	}
	return mounts
}

func openDevices() (mounts []mount) {
	for _, name := range deviceNames {
		mounts = append(mounts, mount{"/dev/" + name, openTree("/dev/"+name, mountAttrReadOnly|mountAttrNoSuid|mountAttrNoExec)})
	}
	return mounts
}

// openTree sets the attributes on every mount below the source too, which a
// read-only remount would miss.
func openTree(source string, attributes uint64) uintptr {
	fd, _, errno := syscall.RawSyscall(sysOpenTree, atCWD, uintptr(unsafe.Pointer(text(source))), openTreeClone|atRecursive|syscall.O_CLOEXEC)
	must("open "+source, result(errno))
	attr := [4]uint64{attributes}
	_, _, errno = syscall.RawSyscall6(sysMountSetattr, fd, uintptr(unsafe.Pointer(text(""))), atEmptyPath|atRecursive,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	must("make "+source+" read-only", result(errno))
	return fd
}

// attach follows no link: the target is a file or folder that it has just made.
func (m mount) attach() {
	var info syscall.Stat_t
	must("inspect the source of "+m.path, syscall.Fstat(int(m.fd), &info))
	if info.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		mkdir("." + m.path)
	} else {
		must("make "+m.path, syscall.Mknod("."+m.path, syscall.S_IFREG|0o444, 0))
	}
	_, _, errno := syscall.RawSyscall6(sysMoveMount, m.fd, uintptr(unsafe.Pointer(text(""))), atCWD,
		uintptr(unsafe.Pointer(text("."+m.path))), moveMountFromEmptyPath, 0)
	must("mount "+m.path, result(errno))
}

// buildRoot leaves the new root as the working folder.
func buildRoot(plan *Plan, binds, devices []mount) {
	must("mount the root", syscall.Mount("root", stage, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "mode=755"))
	must("enter the root", syscall.Chdir(stage))
	for _, folder := range plan.Folders {
		mkdir("." + folder)
	}
	for i := 0; i < len(plan.Files); i += 2 {
		writeFile("."+plan.Files[i], plan.Files[i+1], syscall.O_CREAT|syscall.O_EXCL)
	}
	mountScratch(plan.Scratch[0], plan.Scratch[1:])
	must("mount /proc", syscall.Mount("proc", "proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""))
	for _, m := range append(devices, binds...) {
		m.attach()
	}
	// Links come last. An image chooses their targets, and until the pivot an
	// absolute one would lead to the host's files.
	for i := 0; i < len(plan.Links); i += 2 {
		must("link "+plan.Links[i], syscall.Symlink(plan.Links[i+1], "."+plan.Links[i]))
	}
}

// mountScratch gives each folder a part of one tmpfs, so that one limit covers
// them all. The first is bound last, and so hides the top of that tmpfs.
func mountScratch(options string, folders []string) {
	top := "." + folders[0]
	must("mount scratch", syscall.Mount("scratch", top, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, options))
	for i := len(folders) - 1; i >= 0; i-- {
		part := top + "/" + string(rune('0'+i))
		mkdir(part)
		must("mount "+folders[i], syscall.Mount(part, "."+folders[i], "", syscall.MS_BIND, ""))
	}
}

// guardProc hides what tells of the host, and makes the kernel's settings read-only.
func guardProc() {
	for _, name := range [...]string{"cmdline", "keys", "key-users", "kallsyms", "modules", "config.gz", "interrupts", "sched_debug", "timer_list"} {
		if err := syscall.Mount("dev/null", "proc/"+name, "", syscall.MS_BIND, ""); err != syscall.ENOENT { //nolint:errorlint // a bare errno
			must("hide /proc/"+name, err)
		}
	}
	must("bind /proc/sys", syscall.Mount("proc/sys", "proc/sys", "", syscall.MS_BIND, ""))
	remountReadOnly("proc/sys", syscall.MS_NOEXEC)
}

// enterRoot pivots rather than chroots, so that the host's tree is not merely out of sight but gone.
func enterRoot() {
	must("pivot the root", syscall.PivotRoot(".", "."))
	must("detach the host's root", syscall.Unmount(".", syscall.MNT_DETACH))
	must("enter /", syscall.Chdir("/"))
	remountReadOnly("/", 0)
}

func remountReadOnly(path string, flags uintptr) {
	flags |= syscall.MS_REMOUNT | syscall.MS_BIND | syscall.MS_RDONLY | syscall.MS_NOSUID | syscall.MS_NODEV
	must("make "+path+" read-only", syscall.Mount("", path, "", flags, ""))
}

func mkdir(path string) { must("make "+path, syscall.Mkdir(path, 0o755)) }

func writeFile(path, content string, flags int) {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC|flags, 0o444)
	must("open "+path, err)
	_, err = syscall.Write(fd, []byte(content))
	must("write "+path, err)
	must("close "+path, syscall.Close(fd))
}
