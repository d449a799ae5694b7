// Package folder reaches the files of a user's folder without following any link below it.
// Whatever the folder holds, or comes to hold meanwhile, a name leads only to the place that it spells.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// Folder is an open folder. Its methods take clean relative paths, with "." for itself.
type Folder struct{ dir *os.File }

// Open opens a folder by a path that has no link in it.
func Open(name string) (*Folder, error) {
	dir, err := openFolder(nil, name)
	if err != nil {
		return nil, err
	}
	return &Folder{dir}, nil
}

// Close closes it.
func (f *Folder) Close() error { return f.dir.Close() }

// Name is the path that it was opened by.
func (f *Folder) Name() string { return f.dir.Name() }

// At calls do with a path whose folders are fixed, so that only its last part can still be a link.
// That suits the calls that follow none there, such as Lstat, Mkdir, Remove and Rename.
func (f *Folder) At(name string, do func(fixed string) error) error {
	parent, err := openFolder(f.dir, path.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	err = do(ByDescriptor(parent) + "/" + path.Base(name))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = name
	}
	return err
}

// ByDescriptor returns a path that leads to an open file, wherever it is by now.
func ByDescriptor(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// IsAbsent says whether an error means that nothing is at a path. Nothing is below a file or a link.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// Info is what the filesystem says of a name.
type Info struct {
	Mode     fs.FileMode
	Size     int64
	Inode    uint64
	UID, GID int
	ModTime  time.Time
	// Changed is when anything about the file last changed. Unlike ModTime, no program can set it.
	Changed time.Time
}

// ChangedSince errs towards yes on a filesystem that keeps only whole seconds.
func (i Info) ChangedSince(t time.Time) bool {
	if i.Changed.Nanosecond() == 0 {
		t = t.Add(-2 * time.Second)
	}
	return !i.Changed.Before(t)
}

// Lstat describes a name.
func (f *Folder) Lstat(name string) (Info, error) {
	parent, err := openFolder(f.dir, path.Dir(name))
	if err != nil {
		return Info{}, err
	}
	defer parent.Close()
	return lstat(parent, path.Base(name))
}

// Glance is a quicker Lstat that may follow a link above the name. It suits a check for changes, and nothing else.
func (f *Folder) Glance(name string) (Info, error) { return lstat(f.dir, name) }

// Has says whether anything is at a name.
func (f *Folder) Has(name string) bool {
	_, err := f.Lstat(name)
	return err == nil
}

// Readlink returns a link's target.
func (f *Folder) Readlink(name string) (target string, err error) {
	err = f.At(name, func(fixed string) error {
		target, err = os.Readlink(fixed)
		return err
	})
	return target, err
}

// ReadDir lists a folder, in the order of the names.
func (f *Folder) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := openFolder(f.dir, name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return os.ReadDir(ByDescriptor(dir))
}

// ChmodFolder sets a folder's permissions, and keeps its other bits.
func (f *Folder) ChmodFolder(name string, permissions fs.FileMode) error {
	dir, err := openFolder(f.dir, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	return os.Chmod(ByDescriptor(dir), info.Mode()&^fs.ModePerm|permissions)
}

// OpenFile opens a regular file for reading. It never opens a pipe or a device, which could wait or act.
func (f *Folder) OpenFile(name string) (*os.File, error) {
	handle, err := openHandle(f.dir, name, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", name)
	}
	return os.Open(ByDescriptor(handle))
}

// ReadFile returns a regular file of at most limit bytes.
func (f *Folder) ReadFile(name string, limit int64) ([]byte, error) {
	file, err := f.OpenFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, limit)
}

// ReadAll returns an open file of at most limit bytes, from its start.
func ReadAll(file *os.File, limit int64) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() > limit {
		return nil, fmt.Errorf("a file of %d bytes is past the %d that are read of its kind", info.Size(), limit)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(io.NewSectionReader(file, 0, info.Size()), content)
	return content, err
}

// Rename moves a name within the folder, and fails with fs.ErrExist rather than replace anything.
func (f *Folder) Rename(from, to string) error {
	return f.At(from, func(from string) error {
		return f.At(to, func(to string) error { return renameNoReplace(from, to) })
	})
}
