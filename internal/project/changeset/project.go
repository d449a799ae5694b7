package changeset

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/spec"
)

// Project is the user's real files. The git folder of a linked worktree, which lies elsewhere, appears at ".git".
type Project struct{ tree, git *folder.Folder }

// OpenProject takes the folders of a spec.Project.
func OpenProject(folders []Name) (p *Project, err error) {
	p = &Project{}
	if p.tree, err = folder.Open(string(folders[0])); err == nil && len(folders) > 1 {
		if p.git, err = folder.Open(string(folders[1])); err != nil {
			p.tree.Close()
		}
	}
	return p, err
}

// Close closes the folders.
func (p *Project) Close() {
	if p.tree.Close(); p.git != nil {
		p.git.Close()
	}
}

// Locate returns the folder that a path is in, and its name there.
func (p *Project) Locate(name Name) (*folder.Folder, string) {
	if below, inGit := strings.CutPrefix(string(name), ".git/"); inGit && p.git != nil {
		return p.git, below
	}
	return p.tree, string(name)
}

// Observe returns the state of a path. A file is read only if read says so of its size.
func (p *Project) Observe(name Name, read func(size int64) bool) (State, folder.Info, error) {
	root, below := p.Locate(name)
	info, err := root.Lstat(below)
	switch {
	case folder.IsAbsent(err):
		return State{}, info, nil
	case err != nil:
		return State{}, info, err
	case info.Mode.IsDir():
		return State{Type: Folder, Mode: spec.Mode(info.Mode.Perm())}, info, nil
	case info.Mode&fs.ModeSymlink != 0:
		target, err := root.Readlink(below)
		return State{Type: Link, Target: Name(target)}, info, err
	case !info.Mode.IsRegular():
		return State{Type: Other}, info, nil
	}
	state := State{Type: File, Mode: spec.Mode(info.Mode), Size: info.Size}
	if IsIndex(name) {
		content, _ := root.ReadFile(below, git.MaxIndex)
		if index, err := git.ParseIndex(content); err == nil {
			state.Staged = index.Staged()
		}
	}
	if read(info.Size) {
		if file, err := root.OpenFile(below); err == nil { // or else it is another user's
			defer file.Close()
			state.SHA256, state.Size, err = copyAndHash(io.Discard, file)
			return state, info, err
		}
	}
	state.Changed = info.Changed.UnixNano()
	return state, info, nil
}

// Holds says whether a path is in a state, and reads no more than it takes to tell.
func (p *Project) Holds(name Name, want State) (bool, folder.Info, error) {
	now, info, err := p.Observe(name, func(size int64) bool { return want.SHA256 != "" && size == want.Size })
	return err == nil && now.Same(want), info, err
}

// IsIndex says whether a path may be git's index.
func IsIndex(name Name) bool {
	return path.Base(string(name)) == "index" && strings.Contains("/"+string(name), "/.git/")
}

func copyAndHash(to io.Writer, from io.Reader) (digest string, size int64, err error) {
	sum := sha256.New()
	size, err = io.Copy(io.MultiWriter(to, sum), from)
	return hex.EncodeToString(sum.Sum(nil)), size, err
}
