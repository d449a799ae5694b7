//go:build linux

package inside

import (
	"cmp"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/spec"
)

// enterRoot leaves the initramfs, from which the native engine could not pivot.
func enterRoot() error {
	const root = "/root"
	return cmp.Or(
		mount("root", root, "tmpfs", 0, "mode=755"),
		os.Chdir(root),
		os.NewSyscallError("mount", unix.Mount(".", "/", "", unix.MS_MOVE, "")),
		os.NewSyscallError("chroot", unix.Chroot(".")),
		mount("dev", "/dev", "devtmpfs", 0, ""),
		mount("proc", "/proc", "proc", 0, ""),
		mount("cgroup", "/sys/fs/cgroup", "cgroup2", 0, ""),
	)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := cmp.Or(os.MkdirAll(target, 0o755), unix.Mount(source, target, kind, flags|unix.MS_NOSUID, options)); err != nil {
		return fmt.Errorf("mount %s on %s as %s: %w", source, target, kind, err)
	}
	return nil
}

func mountDevices(order *Order) error {
	device := func(index int) string { return fmt.Sprintf("/dev/vd%c", 'a'+index) }
	// Discarding gives the blocks of deleted files back to the host. The inode tables are holes, and need no zeroing.
	const options = "discard,noinit_itable"
	err := mount(device(1), ScratchPath, "ext4", unix.MS_NODEV, options)
	for i := range order.Images {
		if file, err := os.Open(device(2 + i)); err == nil {
			_ = unix.IoctlSetInt(int(file.Fd()), unix.BLKRASET, ReadAhead)
			file.Close()
		}
		err = cmp.Or(err, mount(device(2+i), ImagePath(i), "erofs", unix.MS_NODEV|unix.MS_RDONLY, ""))
	}
	if order.DiskBlocks > 0 {
		err = cmp.Or(err, mount(device(2+order.Images), DiskPath, "ext4", unix.MS_NODEV, options+",commit=1"))
		grow(DiskPath, order.DiskBlocks)
	}
	for _, folder := range order.Launch.Disk.Folders {
		// The code may have taken its own permissions away, and could then never start again.
		err = cmp.Or(err, os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755), os.Chown(folder, spec.UID, spec.UID))
	}
	return err
}

// grow has a filesystem fill its device, which is larger than before if the disk's bound was raised. If it cannot, it stays as it is.
func grow(mounted string, blocks uint64) {
	const resize = 0x40086610 // EXT4_IOC_RESIZE_FS
	if folder, err := os.Open(mounted); err == nil {
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, folder.Fd(), resize, uintptr(unsafe.Pointer(&blocks)))
		folder.Close()
	}
}
