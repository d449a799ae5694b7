//go:build linux

package child

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// IDMapError says that root could not show a folder's files to the sandbox as its own.
type IDMapError struct{ Cause string }

func (e *IDMapError) Error() string { return e.Cause }

const diskAttributes = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// diskMounts are the folders of a disk that the supervisor has opened, in the
// order of their paths inside. Root's sandbox has a new host id each time, so it
// needs idmapped mounts, and only the supervisor may make those.
type diskMounts []*os.File

func openDiskMounts(plan *Plan) (mounts diskMounts, _ error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	for _, path := range slices.Sorted(maps.Keys(plan.Disk)) {
		fd, err := unix.OpenTree(unix.AT_FDCWD, plan.Disk[path], unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			mounts.close()
			return nil, &IDMapError{fmt.Sprintf("open %s: %v", plan.Disk[path], err)}
		}
		mounts = append(mounts, os.NewFile(uintptr(fd), plan.Disk[path]))
	}
	return mounts, nil
}

// mapTo makes what belongs to ID on disk belong to the user of that child, whose ids must have been mapped.
func (mounts diskMounts) mapTo(pid int) error {
	for _, mount := range mounts {
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", pid))
		if err != nil {
			return err
		}
		err = unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{
			Attr_set: diskAttributes | unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd()), Propagation: unix.MS_PRIVATE,
		})
		if namespace.Close(); err != nil {
			return &IDMapError{fmt.Sprintf("map %s: %v", mount.Name(), err)}
		}
	}
	return nil
}

func (mounts diskMounts) close() {
	for _, mount := range mounts {
		mount.Close()
	}
}

// openDisk takes root's mounts from the descriptors after mappedFD. A plain user's files are the sandbox's as they are.
func (s *script) openDisk(folders map[string]string) (trees []tree) {
	for i, path := range slices.Sorted(maps.Keys(folders)) {
		var fd *step
		if os.Geteuid() == 0 {
			fd = s.call("take "+path, unix.SYS_DUP, mappedFD+1+i)
		} else {
			fd = s.call("open "+folders[path], unix.SYS_OPEN_TREE, unix.AT_FDCWD, folders[path], unix.OPEN_TREE_CLONE)
			s.call("restrict "+path, unix.SYS_MOUNT_SETATTR, fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: diskAttributes}, unix.MOUNT_ATTR_SIZE_VER0)
		}
		trees = append(trees, tree{path, fd, true})
	}
	return trees
}
