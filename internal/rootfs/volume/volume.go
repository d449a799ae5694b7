// Package volume keeps the workspace and the home of a persistent sandbox in a
// folder of the host. All below those two is the code's doing and may change at
// any moment, so nothing here follows a link, opens a pipe or builds a long path.
package volume

import (
	"errors"

	"github.com/glovebox/glovebox/internal/spec"
)

// folders maps the names in a volume, and in its archive, to their paths in the sandbox.
var folders = map[string]string{"workspace": spec.Workspace, "home": spec.Home}

// Errors of a volume.
var (
	ErrInUse = errors.New("another sandbox is using the disk")
	// ErrChanged is for a volume in use. Another try may succeed.
	ErrChanged = errors.New("the disk changed too much while it was being read")
	// ErrUnpackable is for a tree that is small on disk and would be vast as an archive.
	ErrUnpackable = errors.New("the disk cannot be archived")
)

// Usage is an amount of a filesystem. Bytes are allocated blocks, as du counts
// them: a hole takes none, and a file's are counted once. Files are names of any kind.
type Usage struct{ Bytes, Files int64 }
