// Package git reads the few files of a repository that Glovebox needs. It never runs git, which
// obeys a repository's settings, and it shows a sandbox no path on a repository's word alone.
package git

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/spec"
)

// MaxText bounds a file of settings or of patterns.
const MaxText = 1 << 20

// Repository says where a working tree keeps its git files. The paths are absolute.
type Repository struct {
	// Top is the working tree.
	Top string
	// Own has its HEAD and its index. Common has the objects and the branches, and is Own or lies above it.
	Own, Common string
}

// Find returns the repository that a folder is in. Its Top is empty if there is none.
func Find(name string) Repository {
	for top := name; ; top = filepath.Dir(top) {
		dotGit := filepath.Join(top, ".git")
		switch info, err := os.Lstat(dotGit); {
		case err == nil && info.IsDir():
			return Repository{top, dotGit, dotGit}
		case err == nil:
			return linked(top)
		case top == filepath.Dir(top):
			return Repository{}
		}
	}
}

// linked follows the .git file of a linked worktree or a submodule. A stranger's project could name any
// folder of the host there. So the folder must name the project in turn, which no file in the project can make it do.
func linked(top string) Repository {
	own := Pointer(top, ".git")
	switch worktrees := filepath.Dir(own); {
	case own == "" || spec.Within(own, top):
	case filepath.Base(worktrees) == "worktrees" && Pointer(own, "gitdir") == filepath.Join(top, ".git") && Pointer(own, "commondir") == filepath.Dir(worktrees):
		return Repository{top, own, filepath.Dir(worktrees)}
	case strings.Contains(own, "/modules/") && submoduleTree(own) == top:
		return Repository{top, own, own}
	}
	return Repository{}
}

// submoduleTree looks in both files, since a sparse checkout moves the setting to the second.
func submoduleTree(own string) string {
	settings := append(parseConfig(Read(own, "config")), parseConfig(Read(own, "config.worktree"))...)
	return resolve(own, lastValue(settings, "core.worktree"))
}

// Pointer returns the real path that one of git's one-line files names, or nothing.
func Pointer(dir, name string) string {
	return resolve(dir, strings.TrimPrefix(strings.TrimRight(string(Read(dir, name)), "\r\n"), "gitdir: "))
}

func resolve(from, name string) string {
	if name == "" {
		return ""
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(from, name)
	}
	resolved, _ := filepath.EvalSymlinks(name)
	return resolved
}

// Read returns a small file below a folder, or nothing if it is absent, large, or reached by a link.
func Read(dir, name string) []byte {
	root, err := folder.Open(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	content, _ := root.ReadFile(name, MaxText)
	return content
}

// OpenIndex returns nil if there is none, as in a new repository.
func (r Repository) OpenIndex() *os.File {
	own, err := folder.Open(r.Own)
	if err != nil {
		return nil
	}
	defer own.Close()
	index, _ := own.OpenFile("index")
	return index
}
