package view

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
)

// mask fills the layer between a folder and the sandbox's changes. What it hides is therefore no change.
type mask struct {
	view   *View
	root   *folder.Folder
	layers string
	// prefix turns a name in the folder into a path of the project.
	prefix string
	// made has the folders of the layer, each with the status of the real one, whose place it takes in the view.
	made map[string]folder.Info
}

// place returns where a name goes in the layer, and makes the folders above that.
func (m *mask) place(name string) (string, error) {
	for above := path.Dir(name); ; above = path.Dir(above) {
		if _, made := m.made[above]; made {
			break
		}
		info, err := m.root.Lstat(above)
		if err != nil || !info.Mode.IsDir() {
			return "", fmt.Errorf("the project has no folder %q", above)
		}
		m.made[above] = info
	}
	at := filepath.Join(m.layers, spec.MaskLayer, name)
	return at, os.MkdirAll(filepath.Dir(at), 0o700)
}

func (m *mask) hide(name string) error {
	m.view.Masked = append(m.view.Masked, changeset.Name(m.prefix+name))
	at, err := m.place(name)
	if err != nil {
		return err
	}
	return volume.Hide(at)
}

func (m *mask) replace(name string, content []byte) error {
	info, missing := m.root.Lstat(name)
	at, err := m.place(name)
	if err := cmp.Or(missing, err); err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(at, content, 0o600), imitate(at, info))
}

func imitate(at string, info folder.Info) error {
	return cmp.Or(volume.GiveToSandbox(at), os.Chmod(at, info.Mode.Perm()), os.Chtimes(at, info.ModTime, info.ModTime))
}

// finish also makes the upper layer, whose top stands for the folder itself.
func (m *mask) finish() error {
	_, err := m.place("any")
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(m.made))) {
		err = cmp.Or(err, imitate(filepath.Join(m.layers, spec.MaskLayer, name), m.made[name]))
	}
	upper := filepath.Join(m.layers, spec.UpperLayer)
	return cmp.Or(err, os.Mkdir(upper, 0o700), imitate(upper, m.made["."]))
}

func revealed(patterns []string) *git.Ignores {
	return git.NewIgnores([]byte(strings.Join(patterns, "\n")), func(string) []byte { return nil })
}

func (m *mask) hideSecrets(listed listing, reveal []string) error {
	shown, byTree := revealed(reveal), map[string][]string{}
	for dir, f := range listed {
		for base := range names(f.Secrets) {
			if name := path.Join(dir, base); !strings.Contains("/"+dir+"/", "/.git/") && shown.Ignored(name, false) == "" { // a branch may have any name
				tree := dir
				for tree != "." && !listed[tree].has(".git") {
					tree = path.Dir(tree)
				}
				byTree[tree] = append(byTree[tree], name)
			}
		}
	}
	for tree, found := range byTree {
		slices.Sort(found)
		if err := m.hideUnlessTracked(git.Find(filepath.Join(m.root.Name(), tree)), found); err != nil {
			return err
		}
	}
	slices.Sort(m.view.Hidden)
	return nil
}

// hideUnlessTracked takes the sorted files of one repository.
func (m *mask) hideUnlessTracked(repo git.Repository, found []string) error {
	inRepository := make([]string, len(found))
	for i, name := range found {
		inRepository[i] = strings.TrimPrefix(filepath.Join(m.root.Name(), name), repo.Top+"/")
	}
	var tracked map[string]bool
	if index := repo.OpenIndex(); index != nil {
		defer index.Close()
		folder.Peek(index, func(content string) { tracked = git.TrackedAmong(content, inRepository) })
	}
	for i, name := range found {
		if tracked[inRepository[i]] && secrecy(path.Dir(name), path.Base(name)) == secretUnlessTracked {
			continue
		} else if err := m.hide(name); err != nil {
			return err
		}
		if m.view.Hidden = append(m.view.Hidden, name); tracked[inRepository[i]] {
			m.view.hiddenTracked[repo] = append(m.view.hiddenTracked[repo], inRepository[i])
		}
	}
	return nil
}

// belowTop is what turns a path of the project into one of its repository, which may begin higher up.
func belowTop(repo git.Repository, project string) string {
	return strings.TrimPrefix(strings.TrimPrefix(project, repo.Top)+"/", "/")
}

// hideInGit takes the credentials out of each repository's configuration, and keeps git from missing a hidden file that it tracks.
func (m *mask) hideInGit(listed listing, reveal []string) error {
	shown := revealed(reveal)
	for dir, f := range listed {
		if !f.IsGit {
			continue
		}
		for _, base := range []string{"config", "config.worktree"} {
			if name := path.Join(dir, base); f.has(base) && strings.Contains("/"+m.prefix+name, "/.git/") && shown.Ignored(m.prefix+name, false) == "" {
				if err := m.hideCredentials(name); err != nil {
					return err
				}
			}
		}
	}
	for repo, hidden := range m.view.hiddenTracked {
		name, here := strings.CutPrefix(repo.Own+"/index", m.root.Name()+"/")
		file := repo.OpenIndex()
		index, _ := readIndex(file)
		if file.Close(); !here || index == nil {
			continue
		}
		for _, name := range hidden {
			index.AssumeUnchanged(name)
		}
		if err := m.replace(name, index.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func (m *mask) hideCredentials(name string) error {
	config, _ := m.root.ReadFile(name, git.MaxText)
	cleaned := git.WithoutCredentials(config)
	if bytes.Equal(cleaned, config) {
		return nil
	}
	m.view.Masked, m.view.Hidden = append(m.view.Masked, changeset.Name(m.prefix+name)), append(m.view.Hidden, "the credentials in "+m.prefix+name)
	return m.replace(name, cleaned)
}

// hideWorktrees is for a bare repository that keeps its worktrees in itself. The others are no part of this project.
func (m *mask) hideWorktrees(listed listing, project string) error {
	for dir, f := range listed {
		if dir != "." && f.has(".git") && !spec.Within(project, filepath.Join(m.root.Name(), dir)) && !isBelowWorktree(listed, dir) {
			if err := m.hide(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func isBelowWorktree(listed listing, dir string) bool {
	for above := range changeset.Above(changeset.Name(dir)) {
		if listed[string(above)].has(".git") {
			return true
		}
	}
	return false
}

// makePlaces gives each kept folder an empty one to be mounted on.
func (m *mask) makePlaces(keep []string) error {
	for _, name := range keep {
		if !fs.ValidPath(name) || name == "." || slices.Contains(strings.Split(name, "/"), ".git") {
			return spec.Invalid("keep", "%.200q must be a folder inside the project, and no part of git's", name)
		}
		if info, err := m.root.Lstat(name); err == nil && info.Mode.IsRegular() {
			return spec.Invalid("keep", "%.200q is a file, and only a folder can be kept", name)
		} else if index, _ := m.view.startIndex(); index.TracksBelow(belowTop(git.Find(m.root.Name()), m.root.Name()) + name) {
			return spec.Invalid("keep", "git tracks files in %.200q, which would be missing inside; keep only what a build makes", name)
		}
		at, err := m.place(name)
		if err != nil {
			return spec.Invalid("keep", "%v", err)
		} else if err := os.Mkdir(at, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
