//go:build !linux

package folder

import (
	"os"

	"github.com/glovebox/glovebox/internal/spec"
)

var errNotLinux = &spec.RefusedError{
	Cause: "a project's folder needs the native or the gvisor engine",
	Fix:   "run Glovebox on Linux, or copy the folder in with --file",
}

func openFolder(*os.File, string) (*os.File, error)         { return nil, errNotLinux }
func openHandle(*os.File, string, uint64) (*os.File, error) { return nil, errNotLinux }
func lstat(*os.File, string) (Info, error)                  { return Info{}, errNotLinux }
func renameNoReplace(string, string) error                  { return errNotLinux }
func mountBelow(string) string                              { return "" }

// SyncAll refuses.
func (*Folder) SyncAll() error { return errNotLinux }

// Peek sees nothing.
func Peek(*os.File, func(string)) {}
