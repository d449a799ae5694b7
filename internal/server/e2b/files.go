package e2b

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// metadataPrefix begins the names of the extended attributes that are a file's metadata.
const metadataPrefix = "user.e2b."

func (s *server) fileRoutes() {
	s.transferRoute("GET /files", "read", s.downloadFile)
	s.transferRoute("POST /files", "write", s.uploadFiles)
	s.mux.HandleFunc("OPTIONS /files", allowPages)
	unary(s, "/filesystem.Filesystem/Stat", s.statFile)
	unary(s, "/filesystem.Filesystem/ListDir", s.listDir)
	unary(s, "/filesystem.Filesystem/MakeDir", s.makeDir)
	unary(s, "/filesystem.Filesystem/Move", s.moveFile)
	unary(s, "/filesystem.Filesystem/Remove", s.removeFile)
	s.watchRoutes()
}

// filePath makes a path absolute. A relative one starts at the home, as one with ~ does.
func filePath(name string) (string, error) {
	first, rest, _ := strings.Cut(name, "/")
	switch {
	case path.IsAbs(name):
		return path.Clean(name), nil
	case first == "~":
		return path.Join(home, rest), nil
	case strings.HasPrefix(first, "~"):
		return "", refuse(http.StatusBadRequest, "%.100q names the home of a user; write ~/ for your own, or put ./ before a name that begins with ~", name)
	}
	return path.Join(home, name), nil
}

// withFiles calls use on the files of a request's sandbox, with name made absolute.
func (s *server) withFiles(ctx context.Context, name string, use func(files *sandboxes.Files, at string) error) error {
	at, err := filePath(name)
	if err != nil {
		return err
	}
	caller, id := target(ctx)
	files, err := s.Sandboxes.OpenAllFiles(ctx, caller, id)
	if err != nil {
		return err
	}
	defer files.Close()
	return use(files, at)
}

// changeError says what to do about a change that the sandbox's kernel has refused.
func changeError(err error) error {
	switch {
	case errors.Is(err, sandbox.ErrNoSpace):
		return refuse(http.StatusInsufficientStorage, "%v; remove files, or have the operator raise the profile's scratch", err)
	case errors.Is(err, sandbox.ErrReadOnly), errors.Is(err, fs.ErrPermission):
		return refuse(http.StatusBadRequest, "%v; files can be changed only as `user`, and only in %s, %s and %s", err, home, spec.Tmp, spec.Workspace)
	case errors.Is(err, sandbox.ErrUnsupported):
		return notOffered("metadata on this filesystem", "it takes extended attributes, which need Linux 6.6 in memory, and which gVisor lacks on a disk")
	}
	return err
}
