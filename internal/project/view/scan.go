package view

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/project/git"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
)

type (
	name  = changeset.Name
	state = changeset.State
)

const (
	// maxRead bounds a file of the user's that is read, and copied for the diff. A larger one is known by its ctime.
	maxRead = 8 << 20
	// maxCopied bounds those copies together.
	maxCopied = 256 << 20
)

// ErrTooLarge is for changes that are refused whole.
var ErrTooLarge = errors.New("the changes are too large")

// ScanOptions say how to read a view.
type ScanOptions struct {
	// Live says that a sandbox may still write, so that its files must be copied.
	Live bool
	// MaxBytes bounds the lengths of all that was written. A sparse file is longer than the room that it takes.
	MaxBytes int64
	// Placed has the state in which earlier changes of this view left paths of the project.
	Placed map[name]state
}

// written is an entry of an upper layer.
type written struct {
	state
	at time.Time
	// covers says that nothing shows through it of the real folder at its path.
	covers bool
}

// scanner compares an upper layer with the real folder. The sandbox has no say in that.
type scanner struct {
	ScanOptions
	view    *View
	set     *changeset.Set
	project *changeset.Project
	repo    git.Repository
	masked  map[name]bool

	upper map[name]written
	// listings and names say what there was at the start. names is filled as it is needed.
	listings []listing
	names    map[name]map[string]bool
	// restaged lists, for each index, the paths for which the sandbox staged something new.
	restaged map[name][]string
	length   int64
	entries  []changeset.Entry
}

// Untouched says that the sandbox has written nothing at all, which is quicker to tell than what it has changed.
func (v *View) Untouched(ctx context.Context) bool {
	for i, name := range v.Folders {
		top, err := os.Stat(string(name))
		if err != nil || volume.WalkUpper(ctx, v.Disk(), i, func(w *volume.Written) error {
			if w.Path != "." || w.Mode.Perm() != top.Mode().Perm() {
				return fs.ErrExist
			}
			return nil
		}) != nil {
			return false
		}
	}
	return true
}

// Scan finds what the sandbox has changed, keeps the contents in a set, and returns the entries for it.
func (v *View) Scan(ctx context.Context, set *changeset.Set, o ScanOptions) ([]changeset.Entry, error) {
	project, err := changeset.OpenProject(v.Folders)
	if err != nil {
		return nil, err
	}
	defer project.Close()
	s := &scanner{ScanOptions: o, view: v, set: set, project: project, masked: map[name]bool{},
		upper: map[name]written{}, names: map[name]map[string]bool{}, restaged: map[name][]string{}}
	for i := range v.Folders {
		err := volume.WalkUpper(ctx, v.Disk(), i, func(w *volume.Written) error { return s.note(i, w) })
		if errors.Is(err, volume.ErrLongPath) {
			return nil, fmt.Errorf("%w: %w", ErrTooLarge, errors.Unwrap(err))
		} else if errors.Is(err, ErrTooLarge) {
			return nil, errors.Unwrap(err)
		} else if err != nil {
			return nil, err
		}
	}
	s.repo = git.Find(string(v.Folders[0]))
	for i := range v.Folders {
		s.listings = append(s.listings, readListing(v.listingFile(i)))
	}
	for _, hidden := range v.Masked {
		s.masked[hidden] = true
	}
	if err := s.compareAll(ctx); err != nil {
		return nil, err
	}
	entries, err := s.classify(ctx)
	s.keepBases(entries)
	return entries, err
}

// note takes an entry of the upper layer over the folder with that index.
func (s *scanner) note(index int, w *volume.Written) (err error) {
	at := name(w.Path)
	if inGit := spec.Within(w.Path, ".git"); index == 1 && w.Path != "." {
		at = ".git/" + at
	} else if index == 1 || inGit && len(s.view.Folders) > 1 {
		return nil // ".git" stands for the other folder, and the file that leads there stays as it is
	}
	entry := written{at: w.ModTime, covers: w.Opaque || !w.Mode.IsDir() || s.upper[name(path.Dir(string(at)))].covers}
	switch {
	case w.Mode.IsDir():
		if entry.state = (state{Type: changeset.Folder, Mode: spec.Mode(w.Mode.Perm())}); at == "." {
			entry.Mode |= 0o700 // an apply works in the top folder until its very end
		}
	case w.Mode&fs.ModeSymlink != 0:
		entry.state = state{Type: changeset.Link, Target: name(w.Link)}
	case w.Mode.IsRegular():
		if entry.state, err = s.keep(at, w); err != nil {
			return err
		}
	}
	s.upper[at] = entry
	return nil
}

func (s *scanner) keep(at name, w *volume.Written) (kept state, err error) {
	if root, below := s.project.Locate(at); isObject(string(at)) && root.Has(below) {
		return state{}, nil // no change to it counts, so it need not be read
	}
	if s.length += min(w.Size, s.MaxBytes+1); s.length > s.MaxBytes {
		return kept, fmt.Errorf("%w: with %.200q the files are longer than %s together, a limit that --disk raises", ErrTooLarge, at, bytesize.Format(s.MaxBytes))
	}
	file, err := w.Open()
	if err != nil {
		return kept, err
	}
	defer file.Close()
	kept = state{Type: changeset.File, Mode: spec.Mode(w.Mode)}
	content, link := io.LimitReader(file, w.Size), w.LinkAs
	if s.Live || w.Mode&0o400 == 0 {
		link = nil
	}
	if changeset.IsIndex(at) {
		if index, _ := readIndex(file); index != nil {
			s.restaged[at] = index.Distrust(s.realIndex(at))
			content, link, kept.Staged = bytes.NewReader(index.Bytes()), nil, index.Staged()
		}
	}
	kept.SHA256, kept.Size, err = s.set.Keep(content, link)
	return kept, err
}

func (s *scanner) realIndex(at name) (*git.Index, time.Time) {
	root, below := s.project.Locate(at)
	file, err := root.OpenFile(below)
	if err != nil {
		return nil, time.Time{}
	}
	defer file.Close()
	return readIndex(file)
}

// ownIndex is the path of the project's own index, if it is in the view.
func (s *scanner) ownIndex() name {
	return name(".git" + strings.TrimPrefix(s.repo.Own, s.repo.Common) + "/index")
}

func (s *scanner) compareAll(ctx context.Context) error {
	for at := range s.Placed {
		// The overlay may not have noticed that the real folder gained it, and then leaves no mark of its removal.
		if !s.inUpper(at) {
			s.upper[at] = written{}
		}
	}
	for _, at := range slices.Sorted(maps.Keys(s.upper)) {
		if s.compare(ctx, at, s.upper[at]); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// compare adds the entries for a path, and for all that it covers. It reports whether anything stays there that the sandbox never saw.
func (s *scanner) compare(ctx context.Context, at name, after written) (stays bool) {
	if s.masked[at] && after.Type == changeset.Absent || ctx.Err() != nil {
		return true
	}
	before, info, err := s.project.Observe(at, func(size int64) bool {
		return (size <= maxRead || size == after.Size) && !isObject(string(at))
	})
	if before.Type != changeset.Absent && isObject(string(at)) {
		return true // git touches an object that it uses again, and `git gc` deletes what the user's newer commits may need
	}
	if before.Type == changeset.Folder && after.covers {
		root, below := s.project.Locate(at)
		children, _ := root.ReadDir(below) // then the folder is a conflict when it is to be removed
		for _, child := range children {
			if inside := at + "/" + name(child.Name()); !s.inUpper(inside) {
				stays = s.compare(ctx, inside, written{covers: true}) || stays
			}
		}
	}
	if stays = stays || before.Type == changeset.Other; stays && after.Type == changeset.Absent || before.Same(after.state) {
		return stays
	}
	changed, conflict := s.judge(at, before, info, after.state)
	if changed {
		s.entries = append(s.entries, changeset.Entry{Path: at, Before: before, After: after.state, Written: after.at, Conflict: conflict || err != nil})
	}
	return stays
}

func (s *scanner) inUpper(at name) bool {
	_, there := s.upper[at]
	return there
}

func (s *scanner) inPlaced(at name) bool {
	_, placed := s.Placed[at]
	return placed
}

// judge says, of a path where the view and the project differ, whether the sandbox has changed it, and whether the user has.
func (s *scanner) judge(at name, now state, info folder.Info, after state) (bySandbox, byUser bool) {
	known, isKnown := s.Placed[at]
	if !isKnown && at == s.ownIndex() { // an editor's git rewrites it all the time, so its ctime says nothing
		if index, _ := s.view.startIndex(); index != nil {
			known, isKnown = state{Staged: index.Staged()}, true
		}
	}
	if isKnown {
		still, _, _ := s.project.Holds(at, known)
		return !known.Same(after), !still
	}
	was, listed := s.listed(at)
	switch {
	case listed && now.Type == changeset.Folder && after.Type == changeset.Folder:
		return spec.Mode(was.Mode) != after.Mode, spec.Mode(was.Mode) != now.Mode
	case now.Type == changeset.Other || s.movedSinceStart(at, now.Type != changeset.Absent):
		return now.Type != changeset.Folder || after.Type != changeset.Folder, true
	case now.Type == changeset.Folder:
		return true, listed && spec.Mode(was.Mode) != now.Mode
	}
	return true, now.Type != changeset.Absent && info.ChangedSince(s.view.Time)
}

func (s *scanner) listed(dir name) (listedFolder, bool) {
	index, below := 0, string(dir)
	if inGit, found := strings.CutPrefix(below+"/", ".git/"); found && len(s.listings) > 1 {
		index, below = 1, path.Clean("./"+inGit)
	}
	f, found := s.listings[index][below]
	return f, found
}

// movedSinceStart says whether a name has come or gone, or its folder is another. None of that shows in the ctime of a file.
func (s *scanner) movedSinceStart(at name, present bool) bool {
	dir := name(path.Dir(string(at)))
	was, listed := s.listed(dir)
	if !listed {
		// Below a folder that the user has moved here, all is new.
		return present && dir != "." && !s.inPlaced(dir) && s.movedSinceStart(dir, true)
	}
	if s.names[dir] == nil {
		s.names[dir] = map[string]bool{}
		for base := range names(was.Names) {
			s.names[dir][base] = true
		}
	}
	root, below := s.project.Locate(at)
	parent, _ := root.Lstat(path.Dir(below))
	return present != s.names[dir][path.Base(string(at))] || present && parent.Inode != was.Inode
}

// keepBases copies the user's versions, so that a diff can be shown whatever becomes of them.
func (s *scanner) keepBases(entries []changeset.Entry) {
	room := int64(maxCopied)
	for _, e := range entries {
		if e.Before.SHA256 == "" || e.Before.Size > min(room, maxRead) || e.LeftOut == changeset.Ignored || e.LeftOut == changeset.Secret || e.Before.Staged != "" {
			continue
		}
		root, below := s.project.Locate(e.Path)
		if file, err := root.OpenFile(below); err == nil {
			_, _, _ = s.set.Keep(io.LimitReader(file, e.Before.Size), nil) // without it, the review says that it cannot show the lines
			file.Close()
			room -= e.Before.Size
		}
	}
}
