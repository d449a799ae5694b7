package changes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/project/changeset"
	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/project/view"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// Mode is what becomes of the changes.
type Mode string

// The modes.
const (
	// Review makes them an approval.
	Review Mode = "review"
	// Direct applies them unasked, with the files that the project ignores but no others that are left out.
	Direct  Mode = "direct"
	Discard Mode = "discard"
)

const (
	// DefaultDisk bounds all that a sandbox writes to a project, its home and its cache.
	DefaultDisk = 10 << 30
	// diskFiles is the count of files that goes with each GiB of that.
	diskFiles = 50_000
	// reserve is the free space that is left to the record.
	reserve = 128 << 20

	termsFile = "terms.json"
)

// Setup is the operator's choice of a project.
type Setup struct {
	Terms
	Folder string
	// Reveal has patterns for files that are not to be hidden.
	Reveal []string
	// KeepHome, Keep and Path are those of a sandbox.Project.
	KeepHome   bool
	Keep, Path []string
}

// Terms are kept with a view, so that its changes can be submitted after a crash.
type Terms struct {
	Caller store.Caller `json:"caller"`
	Mode   Mode         `json:"mode"`
	// MaxDisk is in bytes. MaxBytes and MaxFiles bound the changes that are not left out.
	MaxDisk  int64 `json:"max_disk"`
	MaxBytes int64 `json:"max_bytes"`
	MaxFiles int   `json:"max_files"`
	// From is the ID of the run or the sandbox that last had the view, and Sets are those submitted from it.
	From string   `json:"from,omitempty"`
	Sets []string `json:"sets,omitempty"`
}

// Workspace is a view of a project, which this process has until Close. One sandbox after another can work in it.
type Workspace struct {
	Project *sandbox.Project
	Disk    *sandbox.Disk

	service *Service
	dir     string
	view    *view.View
	locks   []*flock.Flock

	mu    sync.Mutex
	terms Terms
	// last has the entries of the latest set, which may have left the disk.
	last []changeset.Entry
	// unsaved says that the view may hold changes which are in no set.
	unsaved bool
}

// Open makes a view of a project.
func (s *Service) Open(ctx context.Context, setup Setup) (_ *Workspace, err error) {
	if setup.Folder, err = folder.ResolveProject(setup.Folder, s.Home); err != nil {
		return nil, spec.Invalid("dir", "%v", err)
	} else if setup.MaxDisk < 1<<20 || setup.MaxDisk > 1<<50 {
		return nil, spec.Invalid("disk", "must be between 1 MiB and 1 PiB")
	} else if s.Store == nil && setup.Mode != Discard {
		return nil, &spec.RefusedError{Cause: "changes to a project can be neither approved nor undone without the record", Fix: "add --discard, or leave out --no-record"}
	}
	w := &Workspace{service: s, dir: s.path(viewsFolder, store.NewID("view")), terms: setup.Terms}
	if err := w.open(ctx, setup); err != nil {
		return nil, cmp.Or(err, w.Close())
	}
	return w, nil
}

func (w *Workspace) open(ctx context.Context, setup Setup) (err error) {
	known := w.service.path(knownFolder, store.Digest([]byte(setup.Folder))[:32])
	own, err := makeLocked(w.dir)
	w.locks = []*flock.Flock{own, lockOn(known)}
	if err := cmp.Or(err, os.MkdirAll(known, 0o700), w.locks[1].RLock(), os.Chtimes(known, time.Time{}, time.Now())); err != nil {
		return err
	}
	if w.view, err = view.Create(ctx, w.dir, view.Options{Folder: setup.Folder, Memory: known, Reveal: setup.Reveal, Keep: setup.Keep}); err != nil {
		return err
	}
	w.Disk = &sandbox.Disk{Path: w.view.Disk(), MaxBytes: setup.MaxDisk, MaxFiles: max(1, setup.MaxDisk>>30) * diskFiles, Reserve: reserve}
	w.Project = w.view.Project()
	if w.Project.KeepHome, w.Project.Keep, w.Project.Path = setup.KeepHome, setup.Keep, setup.Path; setup.KeepHome || len(setup.Keep) > 0 {
		w.Project.Cache = cacheIn(known)
	}
	return writeJSON(filepath.Join(w.dir, termsFile), w.terms)
}

func cacheIn(known string) string { return filepath.Join(known, "cache") }

// Hidden lists the files whose secrets the sandbox does not see.
func (w *Workspace) Hidden() []string { return w.view.Hidden }

// Mode says what becomes of the changes.
func (w *Workspace) Mode() Mode { return w.terms.Mode }

// Begin must be told of each run or sandbox before its code starts.
func (w *Workspace) Begin(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.terms.From, w.unsaved = id, w.terms.Mode != Discard
	_ = writeJSON(filepath.Join(w.dir, termsFile), w.terms) // after a crash, the approval would only lack that ID
}

// Close removes the view, once its sandbox has ended. If it holds changes that could not be submitted, it stays for the next start.
func (w *Workspace) Close() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.view != nil {
		w.view.Close()
	}
	if !w.unsaved {
		err = removeView(w.dir)
	}
	for _, lock := range w.locks {
		lock.Close()
	}
	return err
}

// removeView starts with the terms, so that a view that is half gone is never taken for changes.
func removeView(dir string) error {
	os.Remove(filepath.Join(dir, termsFile))
	if err := volume.Remove(view.DiskOf(dir)); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
