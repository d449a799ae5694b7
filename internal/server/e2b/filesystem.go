package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"

	"connectrpc.com/connect"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

type fileEntry struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// The Type and the Mode of a link are its target's.
	Type          string            `json:"type,omitempty"`
	Mode          fs.FileMode       `json:"mode"`
	Permissions   string            `json:"permissions"`
	Size          int64             `json:"size,string"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// fileEntryOf takes the path that was asked about, to which the details' name is relative.
func fileEntryOf(asked string, d sandbox.FileDetails) *fileEntry {
	at, mode := path.Join(asked, d.Name), finalMode(d)
	kind := map[fs.FileMode]string{0: "FILE_TYPE_FILE", fs.ModeDir: "FILE_TYPE_DIRECTORY", fs.ModeSymlink: "FILE_TYPE_SYMLINK"}[mode.Type()]
	return &fileEntry{
		Name: path.Base(at), Path: at, Type: kind, Mode: mode.Perm(), Permissions: d.Mode.String(), Size: d.Size, Owner: d.Owner, Group: d.Group,
		ModifiedTime: d.ModTime.UTC(), IsSymlink: d.Target != "", SymlinkTarget: d.Target, Metadata: d.Attributes,
	}
}

// finalMode is that of a link's target, or else the file's own.
func finalMode(d sandbox.FileDetails) fs.FileMode {
	if d.Target != "" {
		return d.TargetMode
	}
	return d.Mode
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryAnswer struct {
	Entry *fileEntry `json:"entry"`
}

func (a *entryAnswer) describe(ctx context.Context, files *sandboxes.Files, at string) error {
	details, err := inspectFile(ctx, files, at)
	a.Entry = fileEntryOf(at, details)
	return err
}

// inspectFile takes a path below a file for a missing one, so that exists() answers false.
func inspectFile(ctx context.Context, files *sandboxes.Files, at string) (sandbox.FileDetails, error) {
	details, err := files.Inspect(ctx, at, metadataPrefix)
	if errors.Is(err, sandbox.ErrNotFolder) {
		err = fmt.Errorf("%.200q lies below a file: %w", at, store.ErrNotFound)
	}
	return details, err
}

func (s *server) statFile(ctx context.Context, in *pathRequest) (*entryAnswer, error) {
	out := &entryAnswer{}
	return out, s.withFiles(ctx, in.Path, func(files *sandboxes.Files, at string) error { return out.describe(ctx, files, at) })
}

type listDirRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type listDirAnswer struct {
	Entries []*fileEntry `json:"entries,omitempty"`
}

func (s *server) listDir(ctx context.Context, in *listDirRequest) (*listDirAnswer, error) {
	out := &listDirAnswer{}
	return out, s.withFiles(ctx, in.Path, func(files *sandboxes.Files, at string) error {
		found, err := files.InspectTree(ctx, at, int(cmp.Or(in.Depth, 1)), metadataPrefix)
		for _, details := range found {
			out.Entries = append(out.Entries, fileEntryOf(at, details))
		}
		return err
	})
}

func (s *server) makeDir(ctx context.Context, in *pathRequest) (*entryAnswer, error) {
	out := &entryAnswer{}
	return out, s.withFiles(ctx, in.Path, func(files *sandboxes.Files, at string) error {
		switch details, err := inspectFile(ctx, files, at); {
		case err == nil && finalMode(details).IsDir():
			return connect.NewError(connect.CodeAlreadyExists, fmt.Errorf("the folder %.200q is there already", at))
		case err == nil:
			return refuse(http.StatusBadRequest, "%.200q is there already, and is not a directory", at)
		}
		if err := files.Mkdir(ctx, at, 0o755); err != nil {
			return changeError(err)
		}
		return out.describe(ctx, files, at)
	})
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func (s *server) moveFile(ctx context.Context, in *moveRequest) (*entryAnswer, error) {
	to, err := filePath(in.Destination)
	if err != nil {
		return nil, err
	}
	out := &entryAnswer{}
	return out, s.withFiles(ctx, in.Source, func(files *sandboxes.Files, from string) error {
		if err := files.Carry(ctx, from, to); err != nil {
			return changeError(err)
		}
		return out.describe(ctx, files, to)
	})
}

func (s *server) removeFile(ctx context.Context, in *pathRequest) (*struct{}, error) {
	return &struct{}{}, s.withFiles(ctx, in.Path, func(files *sandboxes.Files, at string) error {
		if err := files.Remove(ctx, at, true); !errors.Is(err, store.ErrNotFound) {
			return changeError(err)
		}
		return nil
	})
}
