//go:build linux

// Package overlay has what the engines share to show a folder of the host copy-on-write.
package overlay

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/spec"
)

// Options returns the options of the mount, given where the folder and its layers are attached.
//
// With userxattr a plain user may mount it, and what is recorded in the upper layer is the same for root.
// It also turns redirect_dir and metacopy off, whatever the kernel's defaults, so that layer holds
// whole files, whiteouts and opaque folders, and nothing that refers to a lower one.
// Without volatile, each unmount would wait until the host's whole filesystem is on disk.
func Options(lower, layers string) string {
	return fmt.Sprintf("lowerdir=%[2]s/%[3]s:%[1]s,upperdir=%[2]s/%[4]s,workdir=%[2]s/%[5]s,userxattr,volatile,index=off",
		lower, layers, spec.MaskLayer, spec.UpperLayer, spec.WorkLayer)
}

// Refusal is the error for an overlay that the kernel would not mount.
func Refusal(folder, said string) error {
	return &spec.RefusedError{
		Cause: fmt.Sprintf("%s cannot be shown copy-on-write on this filesystem or kernel (%s)", folder, said),
		Fix:   "keep the folder and GLOVEBOX_HOME on ext4, XFS or btrfs, with Linux 5.19 or later; or copy the folder in with --file",
	}
}

// MapOwner makes a folder's mount, not yet attached, read-only, and shows the files
// of the folder's owner and group in it as those of a host id. Only root can.
func MapOwner(mount *os.File, hostID int) error {
	if err := mapOwner(int(mount.Fd()), hostID); err != nil {
		return Refusal(mount.Name(), "as root it needs an idmapped mount: "+err.Error())
	}
	return nil
}

// mapOwner borrows the ids of a user namespace, which is how the kernel takes a mapping.
func mapOwner(mount, hostID int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(mount, &stat); err != nil {
		return err
	}
	pid, errno := forkAndExit(&[8]uint64{0: unix.CLONE_NEWUSER | unix.CLONE_CLEAR_SIGHAND, 4: uint64(unix.SIGCHLD)})
	if errno != 0 {
		return errno
	}
	process, _ := os.FindProcess(pid) // never fails on Unix
	defer process.Wait()              //nolint:errcheck // until then the child keeps its namespace
	for file, owner := range map[string]uint32{"uid_map": stat.Uid, "gid_map": stat.Gid} {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), fmt.Append(nil, owner, hostID, 1), 0); err != nil {
			return err
		}
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
	if err != nil {
		return err
	}
	defer namespace.Close()
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{
		Attr_set:  unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV,
		Userns_fd: uint64(namespace.Fd()), Propagation: unix.MS_PRIVATE,
	})
}

// forkAndExit takes the kernel's struct clone_args, in its first version. It returns in the parent alone.
//
//go:nosplit
//go:norace
func forkAndExit(args *[8]uint64) (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0, 0, 0, 0)
	for errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
	return int(pid), errno
}
