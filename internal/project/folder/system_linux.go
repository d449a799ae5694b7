package folder

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func openFolder(in *os.File, name string) (*os.File, error) {
	return openHandle(in, name, unix.O_DIRECTORY)
}

// openHandle takes an absolute name if there is no folder to look in.
func openHandle(in *os.File, name string, flags uint64) (*os.File, error) {
	at, how := unix.AT_FDCWD, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if in != nil {
		at, how.Resolve = int(in.Fd()), how.Resolve|unix.RESOLVE_BENEATH
	}
	fd, err := unix.Openat2(at, name, how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

var kinds = map[uint32]fs.FileMode{unix.S_IFREG: 0, unix.S_IFDIR: fs.ModeDir, unix.S_IFLNK: fs.ModeSymlink}

func lstat(in *os.File, name string) (Info, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(int(in.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Info{}, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	kind, known := kinds[stat.Mode&unix.S_IFMT]
	if !known {
		kind = fs.ModeIrregular
	}
	return Info{
		Mode: kind | fs.FileMode(stat.Mode).Perm(), Size: stat.Size, Inode: stat.Ino, UID: int(stat.Uid), GID: int(stat.Gid),
		ModTime: time.Unix(stat.Mtim.Unix()), Changed: time.Unix(stat.Ctim.Unix()),
	}, nil
}

func renameNoReplace(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS lacks the flag. A link, too, replaces nothing.
		if err = unix.Link(from, to); err == nil {
			err = unix.Unlink(from)
		}
	}
	return os.NewSyscallError("rename", err)
}

// SyncAll waits until all that has been written to the folder's filesystem is on disk.
func (f *Folder) SyncAll() error {
	dir, err := os.Open(ByDescriptor(f.dir))
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}

// Peek calls look with a file's content, of which it may keep nothing. For a large file that saves most of the time of reading it.
func Peek(file *os.File, look func(content string)) {
	info, err := file.Stat()
	if err != nil {
		return
	}
	if content, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE); err == nil {
		defer unix.Munmap(content) //nolint:errcheck // it was just mapped
		look(unsafe.String(&content[0], len(content)))
	}
}

// mountBelow returns a mount point that lies below a folder, if there is one.
func mountBelow(folder string) string {
	table, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		// The kernel writes spaces, line breaks and backslashes in octal, as Go can.
		if point, _ := strconv.Unquote(`"` + strings.ReplaceAll(fields[1], `"`, `\"`) + `"`); strings.HasPrefix(point, folder+"/") {
			return point
		}
	}
	return ""
}
