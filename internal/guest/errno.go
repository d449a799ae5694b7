package guest

import (
	"fmt"
	"io/fs"
)

// Errno is an error number of Linux, which the supervisor's own system may number differently.
type Errno byte

// Those that the supervisor acts on.
const (
	ErrNoEntry     Errno = 2
	ErrNoProcess   Errno = 3
	ErrFormat      Errno = 8
	ErrAgain       Errno = 11
	ErrDenied      Errno = 13
	ErrNotFolder   Errno = 20
	ErrNoSpace     Errno = 28
	ErrReadOnly    Errno = 30
	errNameTooLong Errno = 36
	ErrOverflow    Errno = 75
	ErrUnsupported Errno = 95
)

var errnoText = map[Errno]string{
	1: "operation not permitted", ErrNoEntry: "no such file or directory", ErrNoProcess: "no such process", 5: "input/output error",
	7: "argument list too long", ErrFormat: "exec format error", 9: "bad file descriptor", ErrAgain: "resource temporarily unavailable",
	12: "cannot allocate memory", ErrDenied: "permission denied", 16: "device or resource busy",
	17: "file exists", 18: "the two paths are on different filesystems", ErrNotFolder: "not a directory", 21: "is a directory",
	22: "invalid argument", 24: "too many open files", 26: "text file busy", ErrNoSpace: "no space left on device",
	ErrReadOnly: "read-only file system", 32: "broken pipe", errNameTooLong: "file name too long", 39: "directory not empty",
	40: "too many levels of symbolic links", ErrUnsupported: "operation not supported",
	98: "address already in use", 104: "connection reset by peer", 111: "connection refused",
}

func (e Errno) Error() string {
	if text, known := errnoText[e]; known {
		return text
	}
	return fmt.Sprintf("errno %d", byte(e))
}

// Is lets callers test for fs.ErrNotExist and fs.ErrPermission.
func (e Errno) Is(target error) bool {
	return target == fs.ErrNotExist && e == ErrNoEntry || target == fs.ErrPermission && e == ErrDenied
}
