//go:build linux

package native

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/spec"
)

// shareDevice covers a device with a node that all may open, since root's sandbox is in no group of the host's.
// It is for a cgroup.Starter, whose thread gets a mount namespace here, so that the host never sees that node.
func shareDevice(path string) error {
	const stage = "/dev/pts" // any folder would do
	var device unix.Stat_t
	err := cmp.Or(unix.Stat(path, &device), unix.Unshare(unix.CLONE_NEWNS))
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") },
		func() error { return unix.Mount("device", stage, "tmpfs", unix.MS_NOSUID, "") },
		func() error { return unix.Mknod(stage+"/node", unix.S_IFCHR, int(device.Rdev)) },
		func() error { return unix.Chmod(stage+"/node", 0o666) },
		func() error { return unix.Mount(stage+"/node", path, "", unix.MS_BIND, "") },
		func() error { return unix.Unmount(stage, 0) },
	} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return &spec.RefusedError{Cause: "root cannot give a sandbox " + path + " here (" + err.Error() + ")", Fix: "run Glovebox as a plain user who may open it"}
	}
	return nil
}
