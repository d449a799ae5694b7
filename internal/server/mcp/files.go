package mcp

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const workspace = spec.Workspace + "/"

// inputFile with neither kind of content names a file of the user's.
type inputFile struct {
	Path  string  `json:"path"`
	Text  *string `json:"content"`
	Bytes []byte  `json:"content_base64"`
}

// UnmarshalJSON also takes a bare path, which models write whatever the schema says.
func (f *inputFile) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &f.Path) == nil {
		return nil
	}
	type plain inputFile
	return decodeStrict("files", text, (*plain)(f))
}

// Folders are those that the user lets a model read, opened by their absolute
// paths. No path or link leads out of an os.Root.
type Folders []*os.Root

func (folders Folders) String() string {
	var names []string
	for _, folder := range folders {
		names = append(names, folder.Name())
	}
	return strings.Join(names, " or ")
}

func (folders Folders) load(into *spool.Spool, given []inputFile, room int64) (files []sandbox.File, err error) {
	for _, f := range given {
		file := sandbox.File{Path: strings.TrimPrefix(f.Path, workspace), Content: f.Bytes}
		switch {
		case f.Text != nil && len(f.Bytes) == 0:
			file.Content = []byte(*f.Text)
		case f.Text != nil && *f.Text != "":
			return nil, spec.Invalid("files", "%.200q has both content and content_base64", f.Path)
		case f.Bytes != nil:
		case len(folders) == 0:
			return nil, spec.Invalid("files", "%.200q has no content, and the user's files can be read only from a folder that `glovebox mcp --read DIR` names", f.Path)
		default:
			if file, err = folders.read(into, f.Path, room); err != nil {
				return nil, err
			}
		}
		room -= file.Len()
		files = append(files, file)
	}
	return files, nil
}

// read says the same of any path outside the folders, so that a model cannot learn what is there.
func (folders Folders) read(into *spool.Spool, name string, room int64) (sandbox.File, error) {
	refusal := spec.Invalid("files", "%.200q is outside %s, and nothing else may be read", name, folders)
	for _, folder := range folders {
		below, inside := name, path.Clean(filepath.ToSlash(name))
		if filepath.IsAbs(name) {
			below, _ = filepath.Rel(folder.Name(), name) // empty on another volume, and so not local
			inside = filepath.Base(name)
		}
		if !filepath.IsLocal(below) {
			continue
		}
		file, err := copyRegular(into, folder, below, inside, room)
		if err == nil || errors.Is(err, store.ErrUnavailable) {
			return file, err
		} else if !errors.Is(err, fs.ErrNotExist) {
			return sandbox.File{}, spec.Invalid("files", "%.200q cannot be read: %v", name, err)
		}
		refusal = spec.Invalid("files", "there is no %.200q in %s; list_files shows what there is", name, folders)
	}
	return sandbox.File{}, refusal
}

// copyRegular copies a folder's file into a spool, under the path that it will have inside the sandbox.
func copyRegular(into *spool.Spool, folder *os.Root, name, inside string, room int64) (none sandbox.File, _ error) {
	file, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // or a pipe would hold the call for ever
	if err != nil {
		return none, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return none, err
	case !info.Mode().IsRegular():
		return none, errors.New("it is not a regular file")
	case info.Size() > room:
		return none, errors.New("it takes the input files past their limit, which the user can raise with --scratch")
	default:
		copied, err := into.Add(inside, io.LimitReader(file, info.Size()))
		if info.Mode()&0o100 != 0 {
			copied.Mode = 0o755
		}
		return copied, err
	}
}

// list returns up to most regular files, shallow ones first, leaving out what is hidden or unreadable.
func (folders Folders) list(most int) (files []sandbox.File) {
	for _, folder := range folders {
		for queue := []string{"."}; len(queue) > 0 && len(files) < most; queue = queue[1:] {
			entries, _ := fs.ReadDir(folder.FS(), queue[0])
			for _, entry := range entries {
				name := path.Join(queue[0], entry.Name())
				switch info, err := entry.Info(); {
				case err != nil || strings.HasPrefix(entry.Name(), "."):
				case info.IsDir():
					queue = append(queue, name)
				case info.Mode().IsRegular() && len(folders) > 1:
					files = append(files, sandbox.File{Path: filepath.Join(folder.Name(), name), Size: info.Size()})
				case info.Mode().IsRegular():
					files = append(files, sandbox.File{Path: name, Size: info.Size()})
				}
			}
		}
	}
	return files
}
