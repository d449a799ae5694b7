//go:build linux

package child

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine/overlay"
)

// IDMapError says that root could not show a folder's files to the sandbox as its own.
type IDMapError struct{ Cause string }

func (e *IDMapError) Error() string { return e.Cause }

const diskAttributes = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// diskSources lists the folders of the host that the sandbox writes to.
func (plan *Plan) diskSources() []string {
	return slices.Concat(slices.Sorted(maps.Values(plan.Disk)), slices.Sorted(maps.Values(plan.Overlays)), slices.Sorted(maps.Values(plan.Kept)))
}

// hostMounts are what the supervisor has opened for the child. Root's sandbox has a new
// host id each time, so it needs idmapped mounts, and only the supervisor may make those.
type hostMounts struct {
	// disk follows the order of diskSources, and lower that of the overlays' paths.
	disk, lower []*os.File
}

func openHostMounts(plan *Plan) (mounts hostMounts, _ error) {
	if os.Geteuid() != 0 {
		return mounts, nil
	}
	for _, source := range slices.Concat(plan.diskSources(), slices.Sorted(maps.Keys(plan.Overlays))) {
		fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			mounts.close()
			return hostMounts{}, &IDMapError{fmt.Sprintf("open %s: %v", source, err)}
		}
		if mount := os.NewFile(uintptr(fd), source); plan.Overlays[source] == "" {
			mounts.disk = append(mounts.disk, mount)
		} else {
			mounts.lower = append(mounts.lower, mount)
		}
	}
	return mounts, nil
}

func (mounts hostMounts) all() []*os.File { return slices.Concat(mounts.disk, mounts.lower) }

// mapTo gives the user of that child, whose ids must have been mapped, what belongs
// to ID on the disk, and what belongs to the owner of each overlaid folder.
func (mounts hostMounts) mapTo(pid, hostID int) error {
	for _, mount := range mounts.disk {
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
	for _, mount := range mounts.lower {
		if err := overlay.MapOwner(mount, hostID); err != nil {
			return err
		}
	}
	return nil
}

func (mounts hostMounts) close() {
	for _, mount := range mounts.all() {
		mount.Close()
	}
}

// openSources returns a mount for each of the disk's sources and each overlaid folder. Root's
// are the descriptors after mappedFD. A plain user's files are the sandbox's as they are.
func (s *script) openSources(plan *Plan) map[string]*step {
	opened := map[string]*step{}
	for i, source := range slices.Concat(plan.diskSources(), slices.Sorted(maps.Keys(plan.Overlays))) {
		switch {
		case os.Geteuid() == 0:
			opened[source] = s.call("take "+source, unix.SYS_DUP, mappedFD+1+i)
		case plan.Overlays[source] != "":
			opened[source] = s.openTree(source, unix.MOUNT_ATTR_NODEV)
		default:
			opened[source] = s.call("open "+source, unix.SYS_OPEN_TREE, unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE)
			s.call("restrict "+source, unix.SYS_MOUNT_SETATTR, opened[source], "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: diskAttributes}, unix.MOUNT_ATTR_SIZE_VER0)
		}
	}
	return opened
}

// folderTrees pairs the paths inside with the mounts of their sources, parents first.
func folderTrees(folders map[string]string, opened map[string]*step) (trees []tree) {
	for _, path := range slices.Sorted(maps.Keys(folders)) {
		trees = append(trees, tree{path, opened[folders[path]], true})
	}
	return trees
}
