// Package changes lets a sandbox work on a project's folder, and makes what it changes there an approval.
// The files wait in this GLOVEBOX_HOME, so only a process with that home can apply them.
package changes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/approval"
	"github.com/glovebox/glovebox/internal/spec"
)

// ApprovalOwner is the Owner.Kind of an approval of changes, and its Owner.ID is that of their set.
const ApprovalOwner = store.OwnerChanges

// retention is how long an apply can be undone, and how long changes that were too large stay on disk.
const retention = 7 * 24 * time.Hour

// The folders below GLOVEBOX_HOME/projects. Whoever works on something in one holds a lock on it.
const (
	// viewsFolder has a view for each sandbox on a project. One that is not locked was left by a crash.
	viewsFolder = "views"
	// refusedFolder has the views whose changes could not become an approval.
	refusedFolder = "refused"
	setsFolder    = "changes"
	// dueFolder has an empty file for each set that has work left, so that no start needs to look at the others.
	dueFolder = "due"
	// knownFolder has what is kept for each project: its listing and its cache.
	knownFolder = "known"
)

// Options are a Service's parts. Without Store and Approvals, changes can only be discarded.
type Options struct {
	Store     *store.Store
	Approvals *approval.Service
	Home      string
	// Note tells the user, in one line, what was done unasked.
	Note func(format string, args ...any)
}

// Service is safe for concurrent use, also by several processes.
type Service struct{ Options }

// New returns a service. It touches nothing.
func New(o Options) *Service {
	s := &Service{o}
	if o.Approvals != nil {
		o.Approvals.Register(ApprovalOwner, approval.Owner{CheckEdit: s.checkEdit, Decided: s.decided})
	}
	return s
}

func (s *Service) path(parts ...string) string {
	return filepath.Join(append([]string{s.Home, "projects"}, parts...)...)
}

// list returns the names in one of the folders.
func (s *Service) list(folder string) (names []string) {
	entries, _ := os.ReadDir(s.path(folder)) // it is made when it is first needed
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func lockOn(folder string) *flock.Flock { return flock.New(folder, flock.SetFlag(os.O_RDONLY)) }

// makeLocked makes a folder that the caller then has to itself.
func makeLocked(folder string) (*flock.Flock, error) {
	lock := lockOn(folder)
	return lock, cmp.Or(os.MkdirAll(folder, 0o700), lock.Lock())
}

// ifFree calls do with a folder's lock, unless someone else has that or the folder has gone.
func ifFree(folder string, do func() error) error {
	lock := lockOn(folder)
	defer lock.Close()
	if free, _ := lock.TryLock(); !free {
		return nil
	}
	return do()
}

func olderThan(name string, age time.Duration) bool {
	info, err := os.Stat(name)
	return err == nil && time.Since(info.ModTime()) > age
}

func readJSON(file string, into any) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func writeJSON(file string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return changeset.WriteWhole(file, text, false)
}

// Set returns the changes that an approval is about.
func (s *Service) Set(a *approval.Approval) (*changeset.Set, error) {
	review, err := ReviewOf(a)
	if err != nil {
		return nil, err
	}
	set, err := changeset.Load(s.path(setsFolder, a.Owner.ID))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the files of approval %s are not in this GLOVEBOX_HOME: they are in another, or have been removed: %w", a.ID, store.ErrNotFound)
	case err == nil && set.Digest != review.Manifest:
		return nil, fmt.Errorf("approval %s: %w: its files have been changed on disk", a.ID, approval.ErrStale)
	}
	return set, err
}

// ReviewOf returns what an approval of changes shows.
func ReviewOf(a *approval.Approval) (review changeset.Review, err error) {
	if a.Kind != approval.KindChanges || !store.IsID(store.ChangesPrefix, a.Owner.ID) {
		return review, fmt.Errorf("approval %s is not about changes to files", a.ID)
	}
	err = json.Unmarshal(a.Bound, &review)
	return review, err
}

// Choose returns a review's changes, less those at or below the paths in exclude, and with what is
// left out at the paths in include. A dangerous file is taken in only by its own name or its folder's
// as listed, never by a folder further up. A path that names nothing is a *spec.RequestError.
func Choose(review changeset.Review, include, exclude []string) ([]spec.Change, error) {
	chosen := changeset.Plain(review.Changes)
	within := func(name, folder string) bool {
		return folder == "." || spec.Within(string(changeset.ParseName(name)), string(changeset.ParseName(folder)))
	}
	for _, name := range include {
		before := len(chosen)
		for _, item := range review.LeftOut {
			if within(name, item.Path) && (item.Path != ".git" || name == ".git") {
				chosen = append(chosen, spec.Change{Path: name, Kind: item.Kind, LeftOut: item.LeftOut})
			} else if item.LeftOut == changeset.Ignored && within(item.Path, name) {
				chosen = append(chosen, item.Change)
			}
		}
		if len(chosen) == before && review.MoreLeftOut > 0 {
			chosen = append(chosen, spec.Change{Path: name, LeftOut: changeset.Ignored})
		} else if len(chosen) == before && !slices.ContainsFunc(review.Changes, func(item changeset.Item) bool { return item.Path == name }) {
			return nil, spec.Invalid("include", "%.200q is not among the files that are left out", name)
		}
	}
	for _, name := range exclude {
		before := len(chosen)
		if chosen = slices.DeleteFunc(chosen, func(c spec.Change) bool { return within(c.Path, name) }); len(chosen) == before {
			return nil, spec.Invalid("exclude", "%.200q is not among the changes", name)
		}
	}
	return chosen, nil
}

// Chosen returns the changes that an approval stands for: those that were asked, or its reviewer's choice.
func Chosen(a *approval.Approval) (chosen []spec.Change, _ error) {
	if json.Unmarshal(a.Final(), &chosen) != nil {
		return nil, errors.New(`each item must be {"path"}, with "left_out" for a file that is taken in`)
	}
	return chosen, nil
}

// checkEdit lets an edit name only what the sandbox changed. Contents cannot be edited.
func (s *Service) checkEdit(_ context.Context, a *approval.Approval) error {
	chosen, err := Chosen(a)
	if err != nil {
		return err
	} else if len(chosen) == 0 {
		return errors.New("it leaves every file out; to apply nothing, refuse")
	}
	set, err := s.Set(a)
	if errors.Is(err, store.ErrNotFound) {
		return nil // another machine has the files, and applies only those that they hold
	} else if err != nil {
		return err
	}
	usual, leftOut := map[changeset.Name]bool{}, map[changeset.Name]bool{}
	for _, e := range set.Select(chosen) {
		if e.LeftOut == "" {
			usual[e.Item] = true
			continue
		}
		leftOut[e.Path] = true
		for above := range changeset.Above(e.Path) {
			leftOut[above] = true
		}
	}
	for _, change := range chosen {
		if name := changeset.ParseName(change.Path); change.LeftOut == "" && !usual[name] || change.LeftOut != "" && !leftOut[name] {
			return fmt.Errorf("%.200q is not among the changes, or is left out and lacks \"left_out\"", change.Path)
		}
	}
	return nil
}

// decided only leaves word, since the project cannot be changed inside a transaction.
func (s *Service) decided(_ context.Context, _ *store.Tx, a *approval.Approval) error {
	if _, err := os.Stat(s.path(setsFolder, a.Owner.ID)); err == nil {
		_ = s.markDue(a.Owner.ID) // Sweep finds it without
	}
	return nil
}

func (s *Service) markDue(id string) error {
	return cmp.Or(os.MkdirAll(s.path(dueFolder), 0o700), os.WriteFile(s.path(dueFolder, id), nil, 0o600))
}
