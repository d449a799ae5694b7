//go:build linux

package child

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine/native/seccomp"
	"github.com/glovebox/glovebox/internal/engine/overlay"
)

// The steps here come after the pivot, since a path may lead through a disk, where the code makes links.

// Lend and Overlay begin the names of the steps that fail when a folder of the host cannot be shown.
const (
	Lend    = "lend "
	Overlay = "overlay "
)

// An overlay's layers are attached here for as long as it takes to mount it.
const lowerStage, otherStage = "/.lower", "/.other"

// lend shows each folder through an overlay. A read-only mount would still let the code
// connect to a socket of the host's, or write to a pipe; an overlay has inodes of its own.
func (s *script) lend(trees []tree) {
	for _, t := range trees {
		if s.makeParents(t.path); !t.folder {
			s.attach(t)
			continue
		}
		s.attach(tree{lowerStage, t.fd, true})
		// An overlay with nothing to write to needs two layers. The second is a filesystem of its own,
		// since the overlay would list nothing if that folder were removed.
		s.mkdir(otherStage)
		s.mount("mount an empty layer", "empty", otherStage, "tmpfs", unix.MS_RDONLY, "")
		s.mkdir(t.path).unless(unix.EEXIST)
		s.mount(Lend+t.path, "lent", t.path, "overlay", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "lowerdir="+lowerStage+":"+otherStage)
		s.clearStages()
	}
}

// mountOverlays shows each folder copy-on-write, and then the kept folders that lie in them.
func (s *script) mountOverlays(plan *Plan, opened map[string]*step) {
	for _, path := range slices.Sorted(maps.Keys(plan.Overlays)) {
		s.makeParents(path)
		s.attach(tree{lowerStage, opened[path], true})
		s.attach(tree{otherStage, opened[plan.Overlays[path]], true})
		s.mkdir(path).unless(unix.EEXIST)
		s.mount(Overlay+path, "project", path, "overlay", unix.MS_NOSUID|unix.MS_NODEV, overlay.Options(lowerStage, otherStage))
		s.clearStages()
	}
	for _, t := range folderTrees(plan.Kept, opened) {
		s.attach(t)
	}
}

func (s *script) makeParents(path string) {
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			s.mkdir(path[:i]).unless(unix.EEXIST)
		}
	}
}

func (s *script) clearStages() {
	for _, folder := range []string{lowerStage, otherStage} {
		s.call("detach "+folder, unix.SYS_UMOUNT2, folder, unix.MNT_DETACH)
		s.call("remove "+folder, unix.SYS_UNLINKAT, unix.AT_FDCWD, folder, unix.AT_REMOVEDIR)
	}
}

// announceRenames has the kernel tell the init of each rename first: see glovebox_renames.py.
// It fails where something around Glovebox already listens to system calls, and the init then does without.
func (s *script) announceRenames(filter []byte) {
	listener := s.call("listen for renames", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, program(filter))
	listener.unless(unix.EBUSY, unix.EPERM, unix.EINVAL)
	s.call("hand the listener to the init", unix.SYS_DUP3, listener, seccomp.ListenerFD).unless(unix.EBADF)
}
