// Package view prepares the copy-on-write view that a sandbox has of a project, and finds out afterwards what was changed in it.
package view

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
)

const startFile = "start.json"

// Options say what a view shows.
type Options struct {
	// Folder has come from folder.ResolveProject.
	Folder string
	// Memory is a folder in which a listing of the project is kept, from one view to the next.
	Memory string
	// Reveal has patterns, as in a .gitignore, for files that are shown although they may hold secrets.
	Reveal []string
	// Keep lists the folders that need a place in the view.
	Keep []string
}

// View is a folder that holds a sandbox's disk, and what must be known of the project as it was at the start.
type View struct {
	dir string
	start
	// Hidden lists the files whose secrets the sandbox does not see.
	Hidden []string
	// index is git's as it was at the start. Git replaces that file, and never writes to it.
	index *os.File
	// hiddenTracked lists the hidden files that each repository tracks.
	hiddenTracked map[git.Repository][]string
}

type start struct {
	Folders []changeset.Name `json:"folders"`
	Time    time.Time        `json:"time"`
	// Masked lists the files that are hidden, or shown without their secrets.
	Masked []changeset.Name `json:"masked,omitempty"`
}

// Create makes a view in a new folder. It copies nothing of the project.
func Create(ctx context.Context, dir string, o Options) (*View, error) {
	v := &View{dir: dir, start: start{Folders: []changeset.Name{changeset.Name(o.Folder)}, Time: time.Now()}}
	repo := git.Find(o.Folder)
	if repo.Top == o.Folder && !spec.Within(repo.Common, o.Folder) {
		v.Folders = append(v.Folders, changeset.Name(repo.Common))
	}
	v.index, v.hiddenTracked = repo.OpenIndex(), map[git.Repository][]string{}
	for i := range v.Folders {
		if err := v.prepare(ctx, i, o); err != nil {
			if v.Close(); errors.As(err, new(*spec.RequestError)) {
				return nil, err
			}
			return nil, fmt.Errorf("prepare the view of %s: %w", v.Folders[i], err)
		}
	}
	text, _ := json.Marshal(v.start) // names and a time always encode
	return v, changeset.WriteWhole(filepath.Join(dir, startFile), text, false)
}

func (v *View) prepare(ctx context.Context, i int, o Options) error {
	root, err := folder.Open(string(v.Folders[i]))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := os.MkdirAll(volume.Layers(v.Disk(), i), 0o700); err != nil {
		return err
	}
	listed, err := takeListing(ctx, root, v.listingFile(i), filepath.Join(o.Memory, filepath.Base(v.listingFile(i))))
	if err != nil {
		return err
	}
	m := &mask{view: v, root: root, layers: volume.Layers(v.Disk(), i), made: map[string]folder.Info{}}
	if i == 0 {
		err = cmp.Or(m.hideSecrets(listed, o.Reveal), m.makePlaces(o.Keep))
	} else {
		m.prefix = ".git/"
		err = m.hideWorktrees(listed, o.Folder)
	}
	return cmp.Or(err, m.hideInGit(listed, o.Reveal), m.finish())
}

func (v *View) listingFile(i int) string {
	return filepath.Join(v.dir, fmt.Sprint(listingName, "-", i))
}

// Load opens the view that a process which has died left behind.
func Load(dir string) (*View, error) {
	v := &View{dir: dir}
	text, err := os.ReadFile(filepath.Join(dir, startFile))
	return v, cmp.Or(err, json.Unmarshal(text, &v.start))
}

// Disk is the path for the sandbox's Disk.
func (v *View) Disk() string { return DiskOf(v.dir) }

// DiskOf is the Disk of the view in a folder.
func DiskOf(dir string) string { return filepath.Join(dir, "disk") }

// Project is what to show the sandbox.
func (v *View) Project() *spec.Project {
	p := &spec.Project{}
	for _, name := range v.Folders {
		p.Folders = append(p.Folders, string(name))
	}
	p.GitConfig, p.GitIgnore = git.Find(p.Folders[0]).UserFiles()
	return p
}

// Close leaves the view's folder as it is.
func (v *View) Close() { v.index.Close() }

// startIndex returns git's index as it was at the start, and when that was written. It is nil if unknown.
func (v *View) startIndex() (*git.Index, time.Time) {
	return readIndex(v.index)
}

// readIndex takes a nil file too.
func readIndex(file *os.File) (*git.Index, time.Time) {
	content, _ := folder.ReadAll(file, git.MaxIndex)
	index, _ := git.ParseIndex(content)
	if info, err := file.Stat(); err == nil {
		return index, info.ModTime()
	}
	return nil, time.Time{}
}
