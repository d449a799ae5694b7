package volume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// openLevels is how many folders above the present one stay open. The way
	// back from a deeper one is "..", so that no depth uses up our descriptors.
	openLevels = 32
	// maxFolders ends a walk that running code keeps feeding with folders.
	maxFolders = 1 << 24

	folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
)

// entry is a name in an open folder.
type entry struct {
	parent int
	name   string
	stat   unix.Stat_t
}

func (e *entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

// level is a folder that a walk is inside.
type level struct {
	name string
	// fd is -1 while the walk is far below.
	fd    int
	inode uint64
	// left is the names that have not been visited.
	left []string
	// restore takes back the permissions that the walk gave itself.
	restore func(fd int)
}

// walker visits all in a volume's folders, those included, each folder before its content.
type walker struct {
	visit func(*entry) error
	// leave, if set, is called for a folder after its content.
	leave func(parent int, name string) error
	// need is the permissions that the walk must have on a folder.
	need   uint32
	levels []level
	buffer [32 << 10]byte
}

// walk passes over what vanishes meanwhile.
func (w *walker) walk(ctx context.Context, path string, names []string) error {
	top, err := unix.Open(path, folderFlags&^unix.O_NOFOLLOW, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	w.levels = []level{{fd: top, left: names}}
	defer func() {
		for len(w.levels) > 1 && w.climb() == nil { // after an error, so that modes are restored
		}
		for _, l := range w.levels {
			l.close()
		}
	}()
	for entered := 0; err == nil; {
		switch here := &w.levels[len(w.levels)-1]; {
		case ctx.Err() != nil:
			return ctx.Err()
		case len(here.left) > 0:
			e := &entry{parent: here.fd, name: here.left[0]}
			here.left = here.left[1:]
			if err = unix.Fstatat(e.parent, e.name, &e.stat, unix.AT_SYMLINK_NOFOLLOW); err == nil {
				err = w.visit(e)
			}
			if err == nil && e.is(unix.S_IFDIR) {
				if err, entered = w.enter(e), entered+1; entered > maxFolders {
					err = ErrChanged
				}
			}
			if isOneOf(err, unix.ENOENT, unix.ENOTDIR, unix.ELOOP) {
				err = nil
			}
		case len(w.levels) == 1:
			return nil
		default:
			name := here.name
			if err = w.climb(); err == nil && w.leave != nil {
				err = w.leave(w.levels[len(w.levels)-1].fd, name)
			}
		}
	}
	if isOneOf(err, unix.EACCES) { // the code has locked a folder again
		err = errors.Join(ErrChanged, err)
	}
	return fmt.Errorf("read %s: %w", path, err)
}

// pathBelow returns the path of the entry that is being visited, without its first levels.
func (w *walker) pathBelow(levels int, e *entry) string {
	var name strings.Builder
	for _, above := range w.levels[levels:] {
		name.WriteString(above.name + "/")
	}
	return name.String() + e.name
}

// isOneOf matches only the bare errors of the walk's own system calls, and none of a caller's writer.
func isOneOf(err error, errnos ...unix.Errno) bool {
	return slices.ContainsFunc(errnos, func(errno unix.Errno) bool { return err == errno }) //nolint:errorlint // see above
}

func (w *walker) enter(e *entry) error {
	fd, stat, restore, err := open(e, w.need)
	if err != nil {
		return err
	}
	if depth := len(w.levels) - 1; depth > openLevels {
		unix.Close(w.levels[depth].fd)
		w.levels[depth].fd = -1
	}
	w.levels = append(w.levels, level{name: e.name, fd: fd, inode: stat.Ino, restore: restore})
	here := &w.levels[len(w.levels)-1]
	for {
		n, err := unix.Getdents(fd, w.buffer[:])
		if err != nil || n == 0 {
			slices.Sort(here.left)
			return err
		}
		_, _, here.left = unix.ParseDirent(w.buffer[:n], -1, here.left)
	}
}

func (w *walker) climb() error {
	here, parent := w.levels[len(w.levels)-1], &w.levels[len(w.levels)-2]
	if parent.fd < 0 {
		fd, err := unix.Openat(here.fd, "..", folderFlags, 0)
		if err != nil {
			return errors.Join(ErrChanged, err)
		}
		// Had the folder been moved up, going on like this would lead out of the volume.
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil || stat.Ino != parent.inode {
			unix.Close(fd)
			return ErrChanged
		}
		parent.fd = fd
	}
	here.close()
	w.levels = w.levels[:len(w.levels)-1]
	return nil
}

func (l level) close() {
	if l.fd < 0 {
		return
	}
	if l.restore != nil {
		l.restore(l.fd)
	}
	unix.Close(l.fd)
}

// open opens a folder or a regular file for reading, and nothing else that may have taken its
// name. A plain user owns all that the code made, and can so grant itself what the mode denies.
func open(e *entry, need uint32) (fd int, stat unix.Stat_t, restore func(fd int), err error) {
	if e.is(unix.S_IFDIR) && (os.Geteuid() == 0 || e.stat.Mode&need == need) {
		fd, err = unix.Openat(e.parent, e.name, folderFlags, 0)
		return fd, e.stat, nil, err
	}
	handle, err := unix.Openat(e.parent, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, stat, nil, err
	}
	defer unix.Close(handle)
	if err := unix.Fstat(handle, &stat); err != nil || stat.Mode&unix.S_IFMT != e.stat.Mode&unix.S_IFMT {
		return -1, stat, nil, unix.ENOENT
	}
	same, mode := "/proc/self/fd/"+strconv.Itoa(handle), stat.Mode&0o7777
	if os.Geteuid() != 0 && mode&need != need {
		if err := unix.Chmod(same, mode|need); err != nil {
			return -1, stat, nil, err
		}
		restore = func(fd int) {
			var now unix.Stat_t
			if unix.Fstat(fd, &now) == nil && now.Mode&0o7777 == mode|need { // or the code has chosen another since
				_ = unix.Fchmod(fd, mode) // it was ours to change a moment ago
			}
		}
	}
	// Without O_NONBLOCK, a lease that the code holds on the file would keep us waiting.
	fd, err = unix.Open(same, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return fd, stat, restore, err
}

// openFile opens a regular file for reading, whatever its mode.
func openFile(e *entry) (*os.File, error) {
	fd, _, restore, err := open(e, 0o400)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrChanged
	} else if err != nil {
		return nil, err
	}
	if restore != nil {
		restore(fd)
	}
	return os.NewFile(uintptr(fd), e.name), nil
}
