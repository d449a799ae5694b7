//go:build !linux

package volume

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

var errNotLinux = &spec.RefusedError{Cause: "a persistent sandbox or a project's folder needs the native or the gvisor engine", Fix: "run Glovebox on Linux"}

// Volume is never opened on this system.
type Volume struct{ Disk engine.Disk }

// Open refuses.
func Open(context.Context, string) (*Volume, error) { return nil, errNotLinux }

// CheckKind refuses.
func (*Volume) CheckKind(bool) error { return errNotLinux }

// CopyDevice refuses.
func CopyDevice(context.Context, string) (string, int64, error) { return "", 0, errNotLinux }

// Close refuses.
func (*Volume) Close() error { return errNotLinux }

// Free refuses.
func (*Volume) Free() (Usage, error) { return Usage{}, errNotLinux }

// Survey refuses.
func (*Volume) Survey(context.Context, []int) (Usage, bool, error) {
	return Usage{}, false, errNotLinux
}

// ShowProject refuses.
func (*Volume) ShowProject(context.Context, *spec.Project) error { return errNotLinux }

// GiveToSandbox refuses.
func GiveToSandbox(string) error { return errNotLinux }

// Hide refuses.
func Hide(string) error { return errNotLinux }

// WalkUpper refuses.
func WalkUpper(context.Context, string, int, func(*Written) error) error { return errNotLinux }

// Last knows of no measurement.
func (*Volume) Last() Usage { return Usage{} }

// Pack refuses.
func Pack(string, io.Writer) error { return errNotLinux }

// Remove refuses, unless there is no volume.
func Remove(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return errNotLinux
}
