// Package untar unpacks archives that someone else wrote.
//
// Every operation goes through an os.Root, so no name and no link reaches
// outside the folder. The tree belongs to the calling user and is readable by
// all, whatever the umask, because sandboxes run under other user ids. Of an
// entry's metadata only the executable bit and a file's modification time are
// kept; Python checks its bytecode against that time. Devices and pipes are
// left out.
//
// Symbolic links keep their targets, which mean something only inside a
// sandbox. Code on the host must read the tree through an os.Root as well.
package untar

import (
	"archive/tar"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// ErrTooLarge is wrapped by the error for an archive that passes a limit.
var ErrTooLarge = errors.New("the archive is too large")

// Limits bound all that goes into one tree. The zero value admits nothing.
type Limits struct {
	Bytes   int64 // the sizes of all files, unpacked
	Entries int   // files, folders and links
}

const (
	maxName  = 4096 // PATH_MAX
	maxDepth = 128
	// headerRoom is what an entry may take, on average, beside its content.
	headerRoom = 4096

	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// Extract unpacks one archive into dir, which must exist, and returns the total
// size of its files. After an error dir holds part of the archive.
func Extract(dir string, archive io.Reader, limits Limits) (int64, error) {
	tree, err := Open(dir, limits)
	if err != nil {
		return 0, err
	}
	defer tree.Close()
	err = tree.unpack(archive)
	return tree.used.Bytes, err
}

// Tree is a folder that the layers of an image are unpacked into, in order.
type Tree struct {
	root   *os.Root
	limits Limits
	used   Limits
	buffer []byte

	// The folder of the last entry. Archives list neighbours together.
	dirName string
	dir     *os.Root

	// The paths that the current layer has made, which its whiteouts spare.
	// It is nil outside a layer.
	made map[uint64]bool
	seed maphash.Seed
}

// Open starts a tree in dir, which must exist.
func Open(dir string, limits Limits) (*Tree, error) {
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{root: root, limits: limits, buffer: make([]byte, 256<<10), seed: maphash.MakeSeed()}, nil
}

// Layer applies an OCI layer: its entries replace those of earlier layers, and
// its whiteouts remove them. It may stop reading before the end of the stream.
func (t *Tree) Layer(archive io.Reader) error {
	t.made = map[uint64]bool{}
	return t.unpack(archive)
}

// Close releases the tree's descriptors.
func (t *Tree) Close() error {
	t.leave()
	return t.root.Close()
}

func (t *Tree) unpack(archive io.Reader) error {
	// The tar reader consumes extended headers without returning, so the stream needs a bound of its own.
	stream := &io.LimitedReader{R: archive, N: t.limits.Bytes + int64(t.limits.Entries+1)*headerRoom}
	entries := tar.NewReader(stream)
	for {
		header, err := entries.Next()
		switch {
		case stream.N == 0:
			return fmt.Errorf("%w: its headers are out of proportion to its files", ErrTooLarge)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read the archive: %w", err)
		}
		if err := t.add(header, entries); err != nil {
			return fmt.Errorf("unpack %.200q: %w", header.Name, err)
		}
	}
}

func (t *Tree) add(header *tar.Header, content io.Reader) error {
	if err := t.count(); err != nil {
		return err
	}
	name, err := inside(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	folder, base := path.Dir(name), path.Base(name)
	if err := t.enter(folder); err != nil {
		return err
	}
	if t.made != nil {
		if strings.HasPrefix(base, whiteout) {
			t.mark(folder)
			return t.erase(folder, base)
		}
		t.mark(name)
	}

	if old, err := t.dir.Lstat(base); err == nil {
		if old.IsDir() && header.Typeflag == tar.TypeDir {
			return nil
		}
		// Replace, never overwrite: the old entry may be a link to another file.
		if err := t.dir.RemoveAll(base); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return mkdir(t.dir, base)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.write(base, header, content)
	case tar.TypeSymlink:
		return t.dir.Symlink(header.Linkname, base)
	case tar.TypeLink:
		target, err := inside(header.Linkname)
		if err != nil {
			return err
		}
		return t.root.Link(target, name)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return nil
	default:
		return fmt.Errorf("unknown entry type %q", header.Typeflag)
	}
}

// inside turns an entry's name into a path below the root. A leading slash
// stands for that root, as it does for tar.
func inside(name string) (string, error) {
	if len(name) > maxName || strings.Count(name, "/") > maxDepth {
		return "", errors.New("the path is too long")
	}
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", errors.New("the path escapes from the archive")
	}
	return path.Clean("./" + name), nil
}

func (t *Tree) count() error {
	if t.used.Entries++; t.used.Entries > t.limits.Entries {
		return fmt.Errorf("%w: more than %d entries", ErrTooLarge, t.limits.Entries)
	}
	return nil
}

// enter makes folder the current one, and creates what the archive left implied.
func (t *Tree) enter(folder string) error {
	if t.dir != nil && t.dirName == folder {
		return nil
	}
	dir, err := t.root.OpenRoot(folder)
	if errors.Is(err, fs.ErrNotExist) && folder != "." {
		if err := t.count(); err != nil {
			return err
		}
		if err := t.enter(path.Dir(folder)); err != nil {
			return err
		}
		if err := mkdir(t.dir, path.Base(folder)); err != nil {
			return err
		}
		dir, err = t.dir.OpenRoot(path.Base(folder))
	}
	if err != nil {
		return err
	}
	t.leave()
	t.dir, t.dirName = dir, folder
	return nil
}

func (t *Tree) leave() {
	if t.dir != nil {
		t.dir.Close()
		t.dir = nil
	}
}

func mkdir(parent *os.Root, name string) error {
	if err := parent.Mkdir(name, 0o755); err != nil {
		return err
	}
	return parent.Chmod(name, 0o755)
}

func (t *Tree) write(base string, header *tar.Header, content io.Reader) error {
	if header.Size > t.limits.Bytes-t.used.Bytes {
		return fmt.Errorf("%w: more than %d bytes", ErrTooLarge, t.limits.Bytes)
	}
	t.used.Bytes += header.Size
	mode := fs.FileMode(0o644)
	if header.Mode&0o111 != 0 {
		mode = 0o755
	}
	file, err := t.dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom makes the copy use our buffer, not a new one for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, t.buffer)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return t.dir.Chtimes(base, header.ModTime, header.ModTime)
}

func (t *Tree) mark(name string) {
	for ; name != "." && !t.made[maphash.String(t.seed, name)]; name = path.Dir(name) {
		t.made[maphash.String(t.seed, name)] = true
	}
}

// erase applies the whiteout called base in folder.
func (t *Tree) erase(folder, base string) error {
	if base == opaque {
		return t.eraseBelow(folder)
	}
	target := strings.TrimPrefix(base, whiteout)
	if target == "" || target == "." || target == ".." {
		return errors.New("the whiteout names no file")
	}
	return t.eraseOlder(path.Join(folder, target))
}

// eraseOlder removes what earlier layers put at name. A whiteout may come
// before or after the entries of its own layer, and never hides those.
func (t *Tree) eraseOlder(name string) error {
	if !t.made[maphash.String(t.seed, name)] {
		return t.root.RemoveAll(name)
	}
	if info, err := t.root.Lstat(name); err != nil || !info.IsDir() {
		return nil // a file of this layer, or a device that was left out
	}
	return t.eraseBelow(name)
}

func (t *Tree) eraseBelow(folder string) error {
	// Once is enough, and an archive that repeats a whiteout must not cost quadratic time.
	done := maphash.String(t.seed, folder+"/")
	if t.made[done] {
		return nil
	}
	t.made[done] = true
	dir, err := t.root.Open(folder)
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	dir.Close()
	for _, name := range names {
		if err := t.eraseOlder(path.Join(folder, name)); err != nil {
			return err
		}
	}
	return err
}
