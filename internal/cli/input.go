package cli

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// readFile reads a file or a pipe of at most limit bytes. The name "-" is standard input.
func readFile(name string, limit int64) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	if info.Size() <= limit {
		content.Grow(int(info.Size()) + bytes.MinRead)
		_, err = content.ReadFrom(io.LimitReader(file, limit+1))
	}
	if err == nil && max(info.Size(), int64(content.Len())) > limit {
		err = fmt.Errorf("%s is too large: the limit is %s", name, bytesize.Format(limit))
	}
	return content.Bytes(), err
}

// readInputs copies what --file names into a spool. Each lands in the workspace
// under its base name; a folder brings its files, links and empty folders.
func readInputs(into *spool.Spool, names []string, limit int64) ([]sandbox.File, error) {
	var files []sandbox.File
	room := limit
	add := func(name, inside string) error {
		source, err := os.Open(name)
		if err != nil {
			return err
		}
		defer source.Close()
		info, err := source.Stat()
		if err != nil {
			return err
		}
		var file sandbox.File
		if info.Size() <= room { // a pipe says that it is empty, and a file may grow
			file, err = into.Add(inside, io.LimitReader(source, room+1))
		}
		if max(info.Size(), file.Size) > room {
			return fmt.Errorf("%s takes the input files past their limit of %s; raise it with --scratch, and --memory with it", name, bytesize.Format(limit))
		}
		room -= file.Size
		if info.Mode().IsRegular() && runtime.GOOS != "windows" {
			file.SetPermissions(info.Mode() | 0o400)
		}
		files = append(files, file)
		return err
	}
	for _, name := range names {
		info, err := os.Stat(name)
		switch base := filepath.Base(name); {
		case err != nil:
		case !info.IsDir():
			err = add(name, base)
		default:
			if base == ".." || base == string(filepath.Separator) {
				base = "." // a folder with no name of its own
			}
			err = fs.WalkDir(os.DirFS(name), ".", func(below string, entry fs.DirEntry, err error) error {
				source, inside := filepath.Join(name, below), path.Join(base, below)
				switch {
				case err != nil || inside == ".":
				case entry.Type().IsRegular():
					err = add(source, inside)
				case entry.IsDir():
					held, _ := os.ReadDir(source) // the walk reports a failure
					folder := sandbox.File{Path: inside, Folder: true}
					if info, err := os.Stat(source); err == nil && info.Mode()&0o055 != 0o055 { // it keeps others out
						folder.SetPermissions(info.Mode() | 0o700)
					}
					if len(held) == 0 || folder.Mode != 0 {
						files = append(files, folder)
					}
				case entry.Type() == fs.ModeSymlink: // never followed, or it could bring in what the user never saw
					var target string
					target, err = os.Readlink(source)
					files = append(files, sandbox.File{Path: inside, Link: filepath.ToSlash(target)})
				default:
					note("left out %s: not a file, a folder or a link", source)
				}
				return err
			})
		}
		if err != nil {
			return nil, fmt.Errorf("--file: %w", err)
		}
	}
	return files, nil
}

// readSource fills in the code from a file, or from standard input for "-".
func readSource(req *runs.Request, name string) error {
	code, err := readFile(name, 16<<20)
	if err != nil {
		return err
	}
	req.Code = string(code)
	if name != "-" {
		req.Name = filepath.Base(name)
	}
	if req.Language == "" {
		req.Language, err = languageOf(name, req.Code)
	}
	return err
}

func parseEnv(pairs []string) (map[string]string, error) {
	env := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--env: %q has no value; write NAME=VALUE", pair)
		}
		env[name] = value
	}
	return env, nil
}
