package gvisor

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/engine/overlay"
	"github.com/glovebox/glovebox/internal/spec"
)

// overlayStage is where the host's kernel puts an overlay together, for runsc to show like any folder of a disk.
func overlayStage(bundle string, index int) string { return fmt.Sprint(bundle, "/overlay-", index) }

// withOverlays mounts a disk's overlays before runsc starts. A Starter has a thread to itself, which ends
// with its process. That thread gets a mount namespace, so the host never sees these mounts, and none can be left behind.
func withOverlays(bundle string, disk *engine.Disk, start cgroup.Starter) cgroup.Starter {
	if disk == nil || len(disk.Overlays) == 0 {
		return start
	}
	return func(at cgroup.Place) (*os.Process, error) {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return nil, os.NewSyscallError("unshare", err)
		} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return nil, os.NewSyscallError("mount", err)
		}
		for i, folder := range slices.Sorted(maps.Keys(disk.Overlays)) {
			if err := mountOverlay(overlayStage(bundle, i), folder, disk.Overlays[folder]); err != nil {
				return nil, err
			}
		}
		return start(at)
	}
}

func mountOverlay(stage, folder, layers string) error {
	// The options name the layers by relative paths, since a comma or a colon in a path would split them.
	if err := cmp.Or(os.MkdirAll(stage+"/lower", 0o700), os.Mkdir(stage+"/merged", 0o700), os.Symlink(layers, stage+"/layers"), unix.Chdir(stage)); err != nil {
		return err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return overlay.Refusal(folder, err.Error())
	}
	lower := os.NewFile(uintptr(fd), folder)
	defer lower.Close()
	if err := overlay.MapOwner(lower, spec.UID); err != nil {
		return err
	}
	if err = unix.MoveMount(fd, "", unix.AT_FDCWD, stage+"/lower", unix.MOVE_MOUNT_F_EMPTY_PATH); err == nil {
		err = unix.Mount("project", stage+"/merged", "overlay", unix.MS_NOSUID|unix.MS_NODEV, overlay.Options("lower", "layers"))
	}
	if err != nil {
		return overlay.Refusal(folder, err.Error())
	}
	return unix.Unmount(stage+"/lower", unix.MNT_DETACH)
}
