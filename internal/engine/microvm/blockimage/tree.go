//go:build linux

package blockimage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/erofs/go-erofs"
)

// tree is the sources as they were when they were scanned. It is the fs.FS that an image is written from.
type tree struct {
	ctx     context.Context
	entries map[string]*entry
	kind    Kind
	bytes   int64
	groups  []int
}

// entry is a file, a folder or a link, as the image is to have it. There, root owns all, and the sandbox's user is "others".
type entry struct {
	name, host, link string
	mode             fs.FileMode
	size             int64
	modified         time.Time
	identity         identity
	children         []*entry
}

// identity changes with all that is done to a file, and with the list of a folder's names.
type identity struct {
	device, inode uint64
	changed       int64
}

func identify(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{stat.Dev, stat.Ino, stat.Ctim.Nano()}
}

// scan follows a link only where it is a source itself.
func scan(ctx context.Context, sources []string, kind Kind) (*tree, error) {
	top := &entry{name: ".", mode: fs.ModeDir | 0o755}
	groups, _ := os.Getgroups()
	t := &tree{ctx: ctx, kind: kind, entries: map[string]*entry{".": top}, groups: append(groups, os.Getegid())}
	for i, source := range sources {
		info, err := os.Stat(source)
		if err == nil {
			err = t.add(top, strconv.Itoa(i), source, info, func() (*os.Root, error) { return os.OpenRoot(source) })
		}
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// rights are those that a native sandbox would have: root's sandboxes run as a stranger, and a plain user's as that user.
func (t *tree) rights(info fs.FileInfo) fs.FileMode {
	switch stat, user := info.Sys().(*syscall.Stat_t), os.Geteuid(); {
	case t.kind == Program:
		return 0o5
	case user != 0 && int(stat.Uid) == user:
		return info.Mode() >> 6 & 0o7
	case user != 0 && slices.Contains(t.groups, int(stat.Gid)):
		return info.Mode() >> 3 & 0o7
	}
	return info.Mode() & 0o7
}

// add leaves empty what the sandbox may not read, since the guest's kernel could read it whatever its mode.
func (t *tree) add(parent *entry, name, host string, info fs.FileInfo, open func() (*os.Root, error)) error {
	rights := t.rights(info)
	e := &entry{
		name: path.Join(parent.name, name), host: host, modified: info.ModTime(), identity: identify(info),
		mode: info.Mode()&(fs.ModeType|0o770) | rights,
	}
	parent.children, t.entries[e.name] = append(parent.children, e), e
	switch {
	case info.Mode().IsRegular() && rights&0o4 != 0:
		e.size = info.Size()
		t.bytes += e.size
	case info.IsDir() && rights&0o5 == 0o5:
		folder, err := open()
		if err != nil {
			return err
		}
		defer folder.Close()
		return t.addChildren(e, folder)
	case info.Mode().Type() != fs.ModeSymlink:
		e.mode &= fs.ModeDir | 0o770
	}
	return nil
}

// addChildren works from the open folder, so that a link that is put in its place leads nowhere.
func (t *tree) addChildren(e *entry, folder *os.Root) error {
	if opened, err := folder.Stat("."); err != nil {
		return err
	} else if now := identify(opened); now.device != e.identity.device || now.inode != e.identity.inode {
		return changedError(e.host)
	}
	listed, err := fs.ReadDir(folder.FS(), ".")
	if err = errors.Join(err, t.ctx.Err()); err != nil {
		return err
	}
	for _, child := range listed {
		name := child.Name()
		info, err := folder.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			continue // gone meanwhile, or a socket, a pipe or a device
		} else if err != nil {
			return err
		}
		err = t.add(e, name, e.host+"/"+name, info, func() (*os.Root, error) { return folder.OpenRoot(name) })
		if err == nil && info.Mode().Type() == fs.ModeSymlink {
			e.children[len(e.children)-1].link, err = folder.Readlink(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func changedError(host string) error {
	return fmt.Errorf("%s changed while it was being copied", host)
}

// fingerprint names the content. Of installed sources it leaves out the bytecode that the host's Python
// writes as it is used, which is not worth copying gigabytes again. So it has no folder's time either.
func (t *tree) fingerprint() string {
	sum := sha256.New()
	var add func(*entry)
	add = func(e *entry) {
		if t.kind == Installed && strings.HasSuffix(e.name, "/__pycache__") {
			return
		}
		fmt.Fprintf(sum, "%s\x00%s\x00%d\n", e.name, e.link, e.mode)
		if e.mode.IsRegular() {
			fmt.Fprintln(sum, e.size, e.identity.inode, e.identity.changed)
		}
		for _, child := range e.children {
			add(child)
		}
	}
	add(t.entries["."])
	return fmt.Sprintf("%.12x", sum.Sum(nil))
}

func (t *tree) Stat(name string) (fs.FileInfo, error) { return t.entries[name], nil }
func (t *tree) ReadLink(name string) (string, error)  { return t.entries[name].link, nil }

func (t *tree) ReadDir(name string) (children []fs.DirEntry, _ error) {
	for _, child := range t.entries[name].children {
		children = append(children, fs.FileInfoToDirEntry(child))
	}
	return children, nil
}

// Open opens nothing yet, since the image's writer asks for every file before it reads any.
func (t *tree) Open(name string) (fs.File, error) {
	return &content{entry: t.entries[name], ctx: t.ctx}, nil
}

func (e *entry) Name() string       { return path.Base(e.name) }
func (e *entry) Size() int64        { return e.size }
func (e *entry) Mode() fs.FileMode  { return e.mode }
func (e *entry) ModTime() time.Time { return e.modified }
func (e *entry) IsDir() bool        { return e.mode.IsDir() }

func (e *entry) Sys() any {
	return &erofs.Stat{Mtime: uint64(max(e.modified.Unix(), 0)), MtimeNs: uint32(e.modified.Nanosecond())}
}

// content reads the very file that was scanned, or fails. It is open from its first byte to its last.
type content struct {
	*entry
	ctx  context.Context
	file *os.File
	read int64
}

func (c *content) Stat() (fs.FileInfo, error) { return c.entry, nil }
func (c *content) Close() error               { return nil }

func (c *content) Read(p []byte) (n int, err error) {
	if c.read == c.size {
		return 0, io.EOF
	} else if c.file == nil {
		// Should a pipe have taken its place, a plain open would wait.
		if c.file, err = os.OpenFile(c.host, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0); errors.Is(err, fs.ErrNotExist) {
			return 0, changedError(c.host)
		} else if err != nil {
			return 0, err
		}
		err = c.check()
	}
	if err == nil {
		n, err = c.file.Read(p[:min(int64(len(p)), c.size-c.read)])
	}
	if c.read += int64(n); c.read == c.size {
		err = c.check()
	} else if errors.Is(err, io.EOF) {
		err = changedError(c.host)
	}
	if err = errors.Join(err, c.ctx.Err()); err != nil || c.read == c.size {
		c.file.Close()
	}
	return n, err
}

func (c *content) check() error {
	info, err := c.file.Stat()
	if err == nil && (identify(info) != c.identity || info.Size() != c.size) {
		return changedError(c.host)
	}
	return err
}
