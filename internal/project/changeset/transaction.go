package changeset

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/project/folder"
)

// transaction carries out what a journal has planned. Every step can be repeated, which is how a crash is recovered from.
//
// New files are first written to a staging folder in the project, so that a full disk stops it before anything has
// changed. After that it only renames, and never over anything: an old file is moved aside, checked, and kept.
type transaction struct {
	set     *Set
	project *Project
	journal *Journal
	// failed says, of each entry that could not be carried out, why.
	failed map[Name]string
}

// fewFiles is how many are put on disk one by one. For more, it is quicker to wait for their whole filesystem.
const fewFiles = 32

func key(name Name) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

func replacedName(round int, name Name) string {
	return fmt.Sprint(replacedFolder, "/", round, "-", key(name))
}

func (t *transaction) staging() string { return ".glovebox-" + filepath.Base(t.set.dir) }

// staged names the new and the old version of a path in the staging folder.
func (t *transaction) staged(name Name) (fresh, aside string) {
	return t.staging() + "/new-" + key(name), t.staging() + "/old-" + key(name)
}

func (t *transaction) roots() []*folder.Folder {
	return slices.DeleteFunc([]*folder.Folder{t.project.tree, t.project.git}, func(f *folder.Folder) bool { return f == nil })
}

// stage gives each new file the present time, so that make rebuilds what depends on it, but keeps their order.
func (t *transaction) stage() error {
	for _, root := range t.roots() {
		if err := root.At(t.staging(), func(at string) error { return os.Mkdir(at, 0o700) }); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	byAge := slices.SortedStableFunc(slices.Values(t.journal.Planned), func(a, b Entry) int { return a.Written.Compare(b.Written) })
	now := time.Now()
	for i, e := range byAge {
		root, _ := t.project.Locate(e.Path)
		if fresh, _ := t.staged(e.Path); e.After.Type == File || e.After.Type == Link {
			if err := root.At(fresh, func(at string) error { return t.write(root, at, e, now.Add(time.Duration(i))) }); err != nil {
				return fmt.Errorf("prepare %q: %w", e.Path, err)
			}
		}
	}
	return t.sync(false)
}

func (t *transaction) write(root *folder.Folder, at string, e Entry, when time.Time) error {
	if err := os.Remove(at); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if e.After.Type == Link {
		return cmp.Or(os.Symlink(string(e.After.Target), at), giveToOwner(root, at))
	}
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = cmp.Or(t.set.copyContent(file, source(e, t.journal.Phase), e.After), giveToOwner(root, at), file.Chmod(fs.FileMode(e.After.Mode)), os.Chtimes(folder.ByDescriptor(file), when, when))
	if err == nil && len(t.journal.Planned) <= fewFiles {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

// giveToOwner keeps root from leaving files of its own in someone else's project.
func giveToOwner(root *folder.Folder, at string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	owner, err := root.Lstat(".")
	return cmp.Or(err, os.Lchown(at, owner.UID, owner.GID))
}

// sync puts many files on disk or, once they have been renamed, also the folders of a few.
func (t *transaction) sync(renamed bool) (err error) {
	if len(t.journal.Planned) > fewFiles {
		for _, root := range t.roots() {
			err = cmp.Or(err, root.SyncAll())
		}
	} else if renamed {
		for _, e := range t.journal.Planned {
			root, below := t.project.Locate(e.Path)
			_ = root.At(below, func(at string) error { return syncFile(path.Dir(at)) }) // it may be gone, or closed to us
		}
	}
	return err
}

// finish changes the project, notes what came of that, and clears up.
func (t *transaction) finish() error {
	j := t.journal
	if j.Planned != nil {
		t.change()
		t.conclude()
		if err := t.sync(true); err != nil {
			return err
		}
		j.Planned = nil
		if err := t.set.writeJournal(j); err != nil {
			return err
		}
	}
	if err := t.clear(); err != nil {
		return err
	}
	j.Phase = map[Phase]Phase{Applying: Applied, Undoing: Undone}[j.Phase]
	return t.set.writeJournal(j)
}

func (t *transaction) change() {
	t.failed = map[Name]string{}
	down := t.journal.Planned
	up := slices.Clone(down)
	slices.Reverse(up)
	each := func(entries []Entry, step func(root *folder.Folder, name string, e Entry) error) {
		for _, e := range entries {
			if root, name := t.project.Locate(e.Path); t.failed[e.Path] == "" {
				if err := step(root, name, e); err != nil {
					t.failed[e.Path] = explain(err)
				}
			}
		}
	}
	each(down, unlockFolder)
	each(up, t.remove)
	each(down, makeFolder)
	// A branch must not name a commit that has yet to arrive.
	order := map[GitRole]int{GitObject: -1, GitState: 1}
	each(slices.SortedStableFunc(slices.Values(down), func(a, b Entry) int { return order[a.Git] - order[b.Git] }), t.place)
	for _, e := range up {
		want := e.After
		if t.failed[e.Path] != "" {
			want = e.Before
		}
		if root, name := t.project.Locate(e.Path); want.Type == Folder && (t.failed[e.Path] == "" || isLocked(want)) {
			if err := root.ChmodFolder(name, fs.FileMode(want.Mode)); err != nil {
				t.failed[e.Path] = cmp.Or(t.failed[e.Path], explain(err))
			}
		}
	}
}

var errChanged = errors.New(changedMeanwhile)

func explain(err error) string {
	switch {
	case errors.Is(err, syscall.ENOTEMPTY):
		return "the folder holds files that were not to be deleted"
	case errors.Is(err, fs.ErrExist):
		return changedMeanwhile
	case folder.IsAbsent(err):
		return "its folder is not there, or has become a link or a file"
	}
	return err.Error()
}

func isLocked(s State) bool { return s.Type == Folder && s.Mode&ownerAll != ownerAll }

func unlockFolder(root *folder.Folder, name string, e Entry) error {
	if isLocked(e.Before) {
		_ = root.ChmodFolder(name, fs.FileMode(e.Before.Mode|ownerAll)) // if it is needed, what is in it fails
	}
	return nil
}

// remove takes away what is deleted, and what changes between a folder and anything else.
func (t *transaction) remove(root *folder.Folder, name string, e Entry) error {
	switch {
	case e.Before.Type == Folder && e.After.Type != Folder:
		if now, err := root.Lstat(name); err != nil || !now.Mode.IsDir() {
			return nil // before the crash
		}
		return root.At(name, syscall.Rmdir)
	case e.Before.Type != Folder && (e.After.Type == Absent || e.After.Type == Folder):
		return t.moveAside(root, name, e)
	}
	return nil
}

// moveAside looks at the file again after the rename, so that an edit at the very last moment is not lost either.
func (t *transaction) moveAside(root *folder.Folder, name string, e Entry) error {
	_, aside := t.staged(e.Path)
	if e.Before.Type == Absent || e.Before.Type == Folder || root.Has(aside) {
		return nil
	}
	untouched, seen, err := t.project.Holds(e.Path, e.Before)
	if !untouched {
		return cmp.Or(err, errChanged)
	} else if err := root.Rename(name, aside); err != nil {
		return err
	}
	if moved, err := root.Lstat(aside); err != nil || moved.Inode != seen.Inode || moved.Size != seen.Size || !moved.ModTime.Equal(seen.ModTime) {
		return cmp.Or(root.Rename(aside, name), errChanged)
	}
	return nil
}

func makeFolder(root *folder.Folder, name string, e Entry) error {
	if e.After.Type != Folder || e.Before.Type == Folder {
		return nil
	}
	if now, err := root.Lstat(name); err == nil && now.Mode.IsDir() {
		return root.ChmodFolder(name, now.Mode.Perm()|fs.FileMode(ownerAll))
	}
	return root.At(name, func(at string) error {
		if err := os.Mkdir(at, fs.FileMode(ownerAll)); err != nil {
			return err
		}
		return giveToOwner(root, at)
	})
}

func (t *transaction) place(root *folder.Folder, name string, e Entry) error {
	if e.After.Type != File && e.After.Type != Link {
		return nil
	} else if err := t.moveAside(root, name, e); err != nil {
		return err
	}
	fresh, aside := t.staged(e.Path)
	err := root.Rename(fresh, name)
	if err == nil {
		return nil
	} else if placed, _, _ := t.project.Holds(e.Path, e.After); placed {
		return nil // before the crash
	}
	_ = root.Rename(aside, name) // if there is none, or the place is taken, clear keeps it
	return err
}

func (t *transaction) conclude() {
	j, items := t.journal, map[Name]bool{}
	for _, e := range j.Planned {
		switch why := t.failed[e.Path]; {
		case why != "" && !e.Implied:
			j.Outcome.Conflicts = append(j.Outcome.Conflicts, t.set.conflict(e, j.Phase, why))
		case why == "" && e.Before != e.After:
			if j.Phase == Applying {
				j.Done = append(j.Done, e)
			}
			if !e.Implied && e.Git != GitObject {
				items[e.Item] = true
			}
		}
	}
	j.Outcome.Items = len(items)
}

// clear moves the old files out of the staging folders, into the set, and removes those folders.
func (t *transaction) clear() error {
	for _, root := range t.roots() {
		left, err := root.ReadDir(t.staging())
		if folder.IsAbsent(err) {
			continue
		}
		for _, file := range left {
			if key, old := strings.CutPrefix(file.Name(), "old-"); old && file.Type().IsRegular() {
				err = cmp.Or(err, keepFile(root, t.staging()+"/"+file.Name(), filepath.Join(t.set.dir, replacedFolder, fmt.Sprint(t.journal.Round, "-", key))))
			}
		}
		if err == nil {
			err = root.At(t.staging(), os.RemoveAll)
		}
		if err != nil {
			return fmt.Errorf("keep the replaced files, which are still in %s: %w", filepath.Join(root.Name(), t.staging()), err)
		}
	}
	return nil
}

// keepFile moves a file or, to another filesystem, copies it.
func keepFile(root *folder.Folder, name, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	} else if err := root.At(name, func(at string) error { return os.Rename(at, to) }); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	from, err := root.OpenFile(name)
	if err != nil {
		return err
	}
	defer from.Close()
	kept, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = kept.ReadFrom(from)
	return cmp.Or(err, kept.Sync(), kept.Close())
}
