// Package volume keeps the workspace and the home of a persistent sandbox in a
// folder of the host. All below those two is the code's doing and may change at
// any moment, so nothing here follows a link, opens a pipe or builds a long path.
package volume

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// deviceFile stands in for the folders when the sandbox is a virtual machine. Its content means nothing to the host.
const deviceFile = "device"

// HasDevice says whether the volume at a path keeps its files on a virtual machine's block device.
func HasDevice(path string) bool {
	_, err := os.Lstat(filepath.Join(path, deviceFile))
	return err == nil
}

// folders maps the names in a volume, and in its archive, to their paths in the sandbox.
var folders = map[string]string{"workspace": spec.Workspace, "home": spec.Home}

// Errors of a volume.
var (
	ErrInUse = errors.New("another sandbox is using the disk")
	// ErrChanged is for a volume in use. Another try may succeed.
	ErrChanged = errors.New("the disk changed too much while it was being read")
	// ErrUnpackable is for a tree that is small on disk and would be vast as an archive.
	ErrUnpackable = errors.New("the disk cannot be archived")
	// ErrLongPath is for a path of an upper layer that is longer than maxPath.
	ErrLongPath = errors.New("a path is too long")
)

// Usage is an amount of a filesystem. Bytes are allocated blocks, as du counts
// them: a hole takes none, and a file's are counted once. Files are names of any kind.
type Usage struct{ Bytes, Files int64 }

// Layers is the folder of a volume that holds the layers of one of a project's folders, by its index.
func Layers(volume string, folder int) string {
	return filepath.Join(volume, "workspace", strconv.Itoa(folder))
}

// maxPath is the longest path below a project's folder, in bytes. It leaves room below Linux's own limit.
const maxPath = 4000

// Written is an entry of an upper layer. Its functions work only during the visit.
type Written struct {
	// Path is relative to the project's folder, which is ".".
	Path string
	// Mode is irregular for a deletion, and for a socket or a pipe, which cannot leave.
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	Link    string
	// Opaque marks a folder that was made anew, through which nothing of the lower layers shows.
	Opaque bool
	// Open reads a regular file, whatever its mode. LinkAs gives it a second name.
	Open   func() (*os.File, error)
	LinkAs func(name string) error
}
