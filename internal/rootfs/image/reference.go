package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

// Reference names an image in a registry, or an archive on this machine.
type Reference struct {
	remote name.Reference
	path   string
}

// IsArchive tells a path from a registry's name by spelling alone, so that a
// file in the working folder can never stand in for a registry's image.
func IsArchive(text string) bool {
	for _, suffix := range []string{".tar", ".tgz", ".tar.gz", ".tar.zst", ".oci"} {
		if strings.HasSuffix(strings.ToLower(text), suffix) {
			return true
		}
	}
	return filepath.IsAbs(text) || strings.HasPrefix(text, ".")
}

// Parse reads a reference as Docker spells it, or the path of an archive.
func Parse(text string) (Reference, error) {
	if IsArchive(text) {
		path, err := filepath.Abs(text)
		return Reference{path: path}, err
	}
	remote, err := name.ParseReference(text)
	if err != nil {
		return Reference{}, &spec.RefusedError{
			Cause: fmt.Sprintf("%.200q is not the name of an image", text),
			Fix:   "write one like python:3.12-slim, or an archive's path like ./image.tar",
		}
	}
	return Reference{remote: remote}, nil
}

// String returns the absolute path, or the shortest name with a tag or a digest.
func (r Reference) String() string {
	if r.remote == nil {
		return r.path
	}
	if short, ok := strings.CutPrefix(r.remote.Name(), name.DefaultRegistry+"/"); ok {
		return strings.TrimPrefix(short, "library/")
	}
	return r.remote.Name()
}

// Stamp changes when an archive is replaced. It is empty for a registry's image.
func (r Reference) Stamp() string {
	if r.remote != nil {
		return ""
	}
	info, err := os.Stat(r.path)
	if err == nil && info.IsDir() {
		info, err = os.Stat(filepath.Join(r.path, "index.json"))
	}
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
}

// open finds the image's configuration and layers. It may keep files in work.
func (r Reference) open(ctx context.Context, work string, limits untar.Limits) (*source, error) {
	if r.remote == nil {
		return openArchive(ctx, r.path, work, limits)
	}
	return openRemote(ctx, r.remote)
}

// failure words the error of a pull as one line with a fix.
func (r Reference) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	action, fix := "pull", "check the name, and that the registry can be reached"
	if r.remote == nil {
		action, fix = "load", "name a file that `docker save` wrote, or an OCI archive"
	}
	var refusal *spec.RefusedError
	switch {
	case errors.As(err, &refusal):
		err, fix = errors.New(refusal.Cause), refusal.Fix
	case errors.Is(err, untar.ErrTooLarge):
		fix = "use a smaller image"
	case r.Stamp() == "missing":
		err = fs.ErrNotExist
	}
	cause := strings.Join(strings.Fields(err.Error()), " ")
	return &spec.RefusedError{Cause: fmt.Sprintf("%s the image %s: %.600s", action, r, cause), Fix: fix}
}
