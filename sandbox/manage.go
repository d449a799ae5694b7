package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// FileInfo describes a file, a folder or a link in a sandbox. The code chose all of it.
type FileInfo struct {
	// Name is the last part of the path.
	Name string
	// Mode has the permissions, and fs.ModeDir, fs.ModeSymlink or, for a pipe, a socket or a device, fs.ModeIrregular.
	Mode fs.FileMode
	// Size is zero for all but regular files.
	Size    int64
	ModTime time.Time
	// Target is where a symbolic link leads.
	Target string
}

func infoOf(e guest.Entry) FileInfo {
	switch e.Kind {
	case guest.File:
	case guest.Folder:
		e.Mode |= fs.ModeDir
	case guest.Link:
		e.Mode |= fs.ModeSymlink
	default:
		e.Mode |= fs.ModeIrregular
	}
	return FileInfo{Name: e.Name, Mode: e.Mode, Size: e.Size, ModTime: e.ModTime, Target: e.Target}
}

// Stat describes what is at a path, and follows no link at its end. As for the
// other file operations, the error wraps fs.ErrNotExist if nothing is there, and
// is a *RequestError if the sandbox's kernel refuses for another reason.
func (s *Sandbox) Stat(ctx context.Context, name string) (FileInfo, error) {
	infos, err := s.describe(ctx, name, s.session.Stat)
	if err != nil {
		return FileInfo{}, err
	} else if len(infos) != 1 {
		return FileInfo{}, s.explain(fmt.Errorf("%w: %d entries for one path", guest.ErrProtocol, len(infos)))
	}
	infos[0].Name = path.Base(s.inWorkspace(name))
	return infos[0], nil
}

// ReadDir lists one folder, in the order of the names.
func (s *Sandbox) ReadDir(ctx context.Context, name string) ([]FileInfo, error) {
	return s.describe(ctx, name, s.session.List)
}

func (s *Sandbox) describe(ctx context.Context, name string, ask func(string) *guest.Download) ([]FileInfo, error) {
	if err := checkPath("path", name); err != nil {
		return nil, err
	}
	infos := []FileInfo{}
	err := s.use(func() error {
		down := ask(s.inWorkspace(name))
		defer down.Close()
		return closeOnCancel(ctx, down, func() error {
			for len(infos) <= maxTreeEntries {
				entry, err := down.Next()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return fileError(name, err)
				}
				infos = append(infos, infoOf(entry))
			}
			return spec.Invalid("path", "%.100q has more than %d entries", name, maxTreeEntries)
		})
	})
	if err != nil {
		return nil, err
	}
	return infos, nil
}

// ReadRange is ReadFile for length bytes from an offset, or fewer if the file
// ends first. A negative length means all the rest. The limit on outputs counts
// the range, so a file of any size can be read in parts.
func (s *Sandbox) ReadRange(ctx context.Context, name string, offset, length int64, w io.Writer) error {
	if err := checkPath("path", name); err != nil {
		return err
	} else if offset < 0 {
		return spec.Invalid("offset", "%d is negative", offset)
	}
	room := s.policy.Limits.Output
	if length >= 0 {
		room = min(room, length)
	}
	return s.use(func() error {
		return readOne(ctx, name, s.session.Range(s.inWorkspace(name), offset, length, room), copyTo(w))
	})
}

// Chmod sets the permissions of a file or a folder. It refuses a link.
func (s *Sandbox) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return s.change(ctx, name, func(at string) guest.Change { return s.session.Chmod(at, mode) })
}

// Mkdir makes a folder and those above it. One that is already there stays as it is.
func (s *Sandbox) Mkdir(ctx context.Context, name string, mode fs.FileMode) error {
	if err := s.disk.admit(0); err != nil {
		return err
	}
	return s.change(ctx, name, func(at string) guest.Change { return s.session.Mkdir(at, mode) })
}

// Move renames within the workspace or within the home, in place of any file
// with the new name, and makes the folders above that.
func (s *Sandbox) Move(ctx context.Context, from, to string) error {
	if err := cmp.Or(checkPath("path", to), s.checkNotTop(from), s.checkNotTop(to)); err != nil {
		return err
	}
	return s.change(ctx, from, func(at string) guest.Change { return s.session.Move(at, s.inWorkspace(to)) })
}

// Remove removes a file, a link or an empty folder. If recursive is set, it also
// removes a folder with all that is in it, read-only folders too, and follows no link there.
func (s *Sandbox) Remove(ctx context.Context, name string, recursive bool) error {
	if err := s.checkNotTop(name); err != nil {
		return err
	}
	return s.change(ctx, name, func(at string) guest.Change { return s.session.Remove(at, recursive) })
}

// checkNotTop keeps an empty path, which is easily sent by mistake, from emptying the workspace.
func (s *Sandbox) checkNotTop(name string) error {
	switch at := s.inWorkspace(name); at {
	case "/", s.Workspace(), s.Home(), path.Dir(s.Home()), spec.Tmp:
		return spec.Invalid("path", "%s itself cannot be moved, replaced or removed; name what is in it", at)
	}
	return nil
}

func (s *Sandbox) change(ctx context.Context, name string, start func(at string) guest.Change) error {
	if err := cmp.Or(checkPath("path", name), ctx.Err()); err != nil {
		return err
	}
	return s.use(func() error {
		change := start(s.inWorkspace(name))
		defer change.Close()
		return fileError(name, closeOnCancel(ctx, change, change.Wait))
	})
}

// fileError turns the init's failure into one of the two errors that callers can tell apart.
func fileError(name string, err error) error {
	switch failure, failed := errors.AsType[*guest.Failure](err); {
	case !failed:
		return err
	case failure.Errno == guest.ErrNoEntry:
		return fmt.Errorf("%q: %w", name, fs.ErrNotExist)
	default:
		return kernelRefusal{spec.Invalid("path", "%.200q: %v", name, failure.Errno), failure.Errno}
	}
}

// The *RequestError of a file operation may also match one of these, or fs.ErrPermission.
var (
	ErrNoSpace     error = guest.ErrNoSpace
	ErrReadOnly    error = guest.ErrReadOnly
	ErrNotFolder   error = guest.ErrNotFolder
	ErrUnsupported error = guest.ErrUnsupported
)

type kernelRefusal struct {
	error
	errno guest.Errno
}

func (e kernelRefusal) Unwrap() []error { return []error{e.error, e.errno} }
