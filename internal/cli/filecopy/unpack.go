package filecopy

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

const leadsOut = "it is a link that leads out of the copied folder"

// Unpack puts a tar archive into the folder of this name in parent, which it makes with this
// mode if need be. It writes nothing outside that folder, and leaves no link that leads out of it.
// Modes are kept as far as the umask allows, without set-id bits; a folder stays open to its owner.
func Unpack(parent *os.Root, name string, mode fs.FileMode, archive io.Reader, skip SkipFunc) error {
	if err := makeFolder(parent, name, mode); err != nil {
		return err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, skip: skip, folders: map[string]bool{".": true}}
	defer u.checkLinks()
	for entries := tar.NewReader(bufio.NewReaderSize(archive, 64<<10)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the copy is incomplete: %w", err)
		}
		if err := u.add(header, entries); err != nil {
			return fmt.Errorf("the copy is incomplete: %s: %w", header.Name, err)
		}
	}
}

// Place makes links and empty folders below a root, under Unpack's rules.
func Place(root *os.Root, entries []spec.File, skip SkipFunc) (failures error) {
	u := unpacker{root: root, skip: skip, folders: map[string]bool{".": true}}
	defer u.checkLinks()
	for _, entry := range entries {
		header := &tar.Header{Name: entry.Path, Typeflag: tar.TypeSymlink, Linkname: entry.Link, Mode: int64(entry.Permissions())}
		if entry.Folder {
			header.Typeflag = tar.TypeDir
		}
		failures = errors.Join(failures, u.add(header, nil))
	}
	return failures
}

type unpacker struct {
	root *os.Root
	skip SkipFunc
	// folders are known to be real ones. They stay so, since nothing here replaces a folder.
	folders map[string]bool
	links   []string
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name, mode := path.Clean(header.Name), header.FileInfo().Mode()
	// Windows reads a backslash as a slash, and has names such as NUL.
	if !filepath.IsLocal(name) || filepath.ToSlash(name) != name {
		u.skip(name, "its name leads out of the copied folder, or is not valid here")
		return nil
	}
	if err := u.enter(path.Dir(name), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return u.enter(name, mode)
	case tar.TypeReg:
		return WriteFile(u.root, name, mode, header.ModTime, content)
	case tar.TypeSymlink:
		if !spec.LinkStaysInside(name, header.Linkname) {
			u.skip(name, leadsOut)
			return nil
		}
		u.links = append(u.links, name)
		return replace(u.root, name, func(temporary string) error { return u.root.Symlink(header.Linkname, temporary) })
	}
	u.skip(name, notCopiable)
	return nil
}

// enter makes sure that a folder and all above it are real, so that a name's depth is what it seems.
func (u *unpacker) enter(name string, mode fs.FileMode) error {
	if u.folders[name] {
		return nil
	}
	if err := u.enter(path.Dir(name), 0o755); err != nil {
		return err
	}
	err := makeFolder(u.root, name, mode)
	u.folders[name] = err == nil
	return err
}

// makeFolder leaves a folder that exists as it is, and refuses anything else of that name, a link above all.
func makeFolder(root *os.Root, name string, mode fs.FileMode) error {
	info, err := root.Lstat(name)
	if err != nil {
		return root.Mkdir(name, mode.Perm()|0o700)
	} else if !info.IsDir() {
		return fmt.Errorf("%s exists, and is not a folder", name)
	}
	return nil
}

// checkLinks removes the links that lead out by way of one that the folder already had.
func (u *unpacker) checkLinks() {
	for _, name := range u.links {
		if _, err := u.root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && u.root.Remove(name) == nil {
			u.skip(name, leadsOut+", or in a circle")
		}
	}
}

// WriteFile stores a file whole or not at all. It replaces a link, and does not write through it.
func WriteFile(root *os.Root, name string, mode fs.FileMode, modified time.Time, content io.Reader) error {
	return replace(root, name, func(temporary string) error {
		file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Close(), root.Chtimes(temporary, time.Time{}, modified))
	})
}

// replace has create make something beside a name, and then moves it there. That fails for a folder's name.
func replace(root *os.Root, name string, create func(temporary string) error) error {
	temporary := path.Join(path.Dir(name), ".glovebox-"+rand.Text())
	err := create(temporary)
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary) // it may never have been made
	}
	return err
}
