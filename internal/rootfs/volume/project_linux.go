package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/spec"
)

// ShowProject makes the volume hold a project's layers, in place of a workspace.
func (v *Volume) ShowProject(ctx context.Context, p *spec.Project) error {
	delete(v.Disk.Folders, spec.Workspace)
	v.Disk.Overlays, v.Disk.Kept, v.cache = map[string]string{}, map[string]string{}, p.Cache
	var needed []string
	for i, folder := range p.Folders {
		layers := Layers(v.path, i)
		v.Disk.Overlays[folder] = layers
		// The kernel marks the work folder of a volatile overlay, and will not use it again.
		if err := removeBelow(ctx, layers, spec.WorkLayer); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		needed = append(needed, layers, layers+"/"+spec.UpperLayer, layers+"/"+spec.MaskLayer, layers+"/"+spec.WorkLayer)
	}
	if p.KeepHome {
		v.Disk.Folders[spec.Home] = filepath.Join(p.Cache, "home")
		needed = append(needed, v.Disk.Folders[spec.Home])
	}
	for _, name := range p.Keep {
		source := filepath.Join(p.Cache, "workspace", url.PathEscape(name))
		v.Disk.Kept[path.Join(p.Folders[0], name)], needed = source, append(needed, source)
	}
	for _, folder := range needed {
		if err := errors.Join(os.MkdirAll(folder, 0o755), GiveToSandbox(folder)); err != nil {
			return err
		}
	}
	return checkAttributes(v.path)
}

// GiveToSandbox gives a file of a volume the owner that a sandbox takes for itself.
func GiveToSandbox(name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(name, spec.UID, spec.UID)
}

// checkAttributes refuses a filesystem on which an overlay would mount, and then fail to remove a folder.
func checkAttributes(volume string) error {
	if err := unix.Setxattr(volume, "user.glovebox", []byte("y"), 0); errors.Is(err, unix.EOPNOTSUPP) {
		return &spec.RefusedError{Cause: volume + " is on a filesystem without extended attributes, which an overlay needs", Fix: "keep GLOVEBOX_HOME on ext4, XFS or btrfs"}
	}
	return nil
}

// Hide makes the entry by which an overlay's layer says that a name does not exist. Any user may.
func Hide(name string) error {
	return os.NewSyscallError("mknod", unix.Mknod(name, unix.S_IFCHR, 0))
}

// WalkUpper visits what has been written over a project's folder, each folder before its content. A sandbox may be running.
func WalkUpper(ctx context.Context, volume string, folder int, visit func(*Written) error) error {
	w := &walker{need: 0o500}
	w.visit = func(e *entry) error {
		written := &Written{Path: ".", Mode: fs.FileMode(e.stat.Mode).Perm(), Size: e.stat.Size, ModTime: time.Unix(e.stat.Mtim.Unix())}
		if len(w.levels) > 1 {
			written.Path = w.pathBelow(2, e)
		}
		if len(written.Path) > maxPath {
			return fmt.Errorf("%w: the one that starts with %.100q is over %d bytes", ErrLongPath, written.Path, maxPath)
		} else if err := describe(e, written, w.buffer[:]); err != nil {
			return err
		}
		return visit(written)
	}
	return w.walk(ctx, Layers(volume, folder), []string{spec.UpperLayer})
}

func describe(e *entry, written *Written, buffer []byte) error {
	switch {
	case e.is(unix.S_IFDIR):
		fd, _, restore, err := open(e, 0o500)
		if err != nil {
			return err
		}
		defer level{fd: fd, restore: restore}.close()
		n, err := unix.Fgetxattr(fd, "user.overlay.opaque", buffer)
		written.Mode, written.Opaque = written.Mode|fs.ModeDir, err == nil && string(buffer[:n]) == "y"
	case e.is(unix.S_IFLNK):
		n, err := unix.Readlinkat(e.parent, e.name, buffer)
		if err != nil {
			return unix.ENOENT // it is a link no longer
		}
		written.Mode, written.Link = fs.ModeSymlink, string(buffer[:n])
	case e.is(unix.S_IFREG):
		written.Open = func() (*os.File, error) { return openFile(e) }
		written.LinkAs = func(name string) error { return unix.Linkat(e.parent, e.name, unix.AT_FDCWD, name, 0) }
	default:
		written.Mode = fs.ModeIrregular
	}
	return nil
}
