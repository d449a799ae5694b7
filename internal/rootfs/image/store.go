package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/rootfs/untar"
	"github.com/glovebox/glovebox/internal/spec"
)

// Store keeps unpacked OCI images in a folder that several processes may share:
//
//	refs/HASH     what a reference meant when it was last pulled, and its lock
//	trees/DIGEST  an image's files, which never change, and a lock that its users share
//	work/HASH     a pull in progress, under the reference's lock
//
// A tree and a reference each appear by one rename, so a pull that fails or is
// killed leaves the store as it was.
type Store struct {
	// Limits bound one image, unpacked.
	Limits untar.Limits
	// Progress, if set, gets a line for a terminal that each write overwrites.
	Progress io.Writer

	dir   string
	mu    sync.Mutex
	locks map[string]*flock.Flock // by digest
}

// Record describes a stored image.
type Record struct {
	// Reference is the name that it was pulled by, or the path of its archive.
	Reference string `json:"reference"`
	// Digest is the one that the registry lists for the reference. For an archive
	// it is that of the image's configuration, which Docker calls the image's ID.
	Digest string `json:"digest"`
	// Created is the build time that the image claims, if it claims one.
	Created time.Time `json:"created,omitzero"`
	Pulled  time.Time `json:"pulled,omitzero"`
	Size    int64     `json:"size_bytes"`
}

// Name is what results call the image.
func (r Record) Name() string {
	if IsArchive(r.Reference) {
		// Results travel further than the operator's folder names should.
		return filepath.Base(r.Reference) + "@" + r.Digest
	}
	name, _, _ := strings.Cut(r.Reference, "@")
	return name + "@" + r.Digest
}

// entry is a file of refs/.
type entry struct {
	Record
	Env []string `json:"env"`
	// Stamp tells whether an archive is still the file that was loaded.
	Stamp string `json:"stamp,omitempty"`
}

// NewStore returns the store below Glovebox's home. It touches nothing yet.
func NewStore(home string) *Store {
	return &Store{
		Limits: untar.Limits{Bytes: 16 << 30, Entries: 1_000_000},
		dir:    filepath.Join(home, "images"),
		locks:  map[string]*flock.Flock{},
	}
}

// Get returns the image that text names, and pulls it only if it is not stored.
// Nothing removes the image's files until Close.
func (s *Store) Get(ctx context.Context, text string) (spec.Image, error) {
	found, err := s.obtain(ctx, text, false)
	if err != nil {
		return spec.Image{}, err
	}
	return view(found, s.tree(found.Digest))
}

// Pull asks the registry what text means now, or reads the archive again.
func (s *Store) Pull(ctx context.Context, text string) (Record, error) {
	found, err := s.obtain(ctx, text, true)
	return found.Record, err
}

func (s *Store) obtain(ctx context.Context, text string, refresh bool) (entry, error) {
	ref, err := Parse(text)
	if err != nil {
		return entry{}, err
	}
	if found, ok := s.stored(ref); ok && !refresh {
		return found, nil
	}
	for _, folder := range []string{"refs", "trees", "work"} {
		if err := os.MkdirAll(filepath.Join(s.dir, folder), 0o700); err != nil {
			return entry{}, fmt.Errorf("create the image store: %w", err)
		}
	}
	lock := flock.New(s.refFile(ref) + ".lock")
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return entry{}, fmt.Errorf("wait for another pull of %s: %w", ref, err)
	}
	if found, ok := s.stored(ref); ok && !refresh {
		return found, nil
	}
	found, err := s.fetch(ctx, ref)
	if err != nil {
		return entry{}, ref.failure(ctx, err)
	}
	return found, s.prune()
}

func (s *Store) stored(ref Reference) (entry, bool) {
	found, err := readEntry(s.refFile(ref))
	if err != nil || found.Stamp != ref.Stamp() {
		return entry{}, false
	}
	present, _ := s.hold(found.Digest) // the pull that follows meets the same error, and reports it
	return found, present
}

// hold keeps prune away from a tree, and says whether the tree exists.
func (s *Store) hold(digest string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[digest] == nil {
		lock := flock.New(s.tree(digest) + ".lock")
		if err := lock.RLock(); err != nil {
			return false, err
		}
		s.locks[digest] = lock
	}
	_, err := os.Stat(s.tree(digest))
	return err == nil, nil
}

// fetch needs the reference's lock.
func (s *Store) fetch(ctx context.Context, ref Reference) (entry, error) {
	work := filepath.Join(s.dir, "work", filepath.Base(s.refFile(ref)))
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return entry{}, err
	}
	defer os.RemoveAll(work)

	stamp := ref.Stamp()
	src, err := ref.open(ctx, work, s.Limits)
	if err != nil {
		return entry{}, err
	}
	present, err := s.hold(src.digest)
	if err == nil && !present {
		err = s.install(ctx, ref, src, filepath.Join(work, "tree"))
	}
	if err != nil {
		return entry{}, err
	}
	found := entry{Env: src.config.Config.Env, Stamp: stamp, Record: Record{
		Reference: ref.String(), Digest: src.digest, Created: src.config.Created.UTC(),
		Pulled: time.Now().UTC().Truncate(time.Second), Size: treeSize(s.tree(src.digest)),
	}}
	text, err := json.Marshal(found)
	if err != nil {
		return entry{}, err
	}
	if err := os.WriteFile(filepath.Join(work, "entry"), text, 0o600); err != nil {
		return entry{}, err
	}
	return found, os.Rename(filepath.Join(work, "entry"), s.refFile(ref))
}

func (s *Store) install(ctx context.Context, ref Reference, src *source, dir string) error {
	meter := NewMeter(s.Progress, ref.String())
	defer meter.Clear()
	if err := src.unpack(ctx, dir, s.Limits, meter); err != nil {
		return err
	}
	// Another reference to the same digest may have got there first.
	if err := os.Rename(dir, s.tree(src.digest)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// List returns the stored images, ordered by reference.
func (s *Store) List() ([]Record, error) {
	files, err := os.ReadDir(filepath.Join(s.dir, "refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the images: %w", err)
	}
	records := []Record{}
	for _, file := range files {
		if found, err := readEntry(filepath.Join(s.dir, "refs", file.Name())); err == nil {
			records = append(records, found.Record)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.Reference, b.Reference) })
	return records, nil
}

// Remove forgets a reference. Files that another reference names stay, and
// those that a process uses go at a later Pull or Remove.
func (s *Store) Remove(text string) error {
	ref, err := Parse(text)
	if err != nil {
		return err
	}
	if err := os.Remove(s.refFile(ref)); err != nil {
		return notStored(ref, err)
	}
	return s.prune()
}

func notStored(ref Reference, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the image %s is not stored; `glovebox image list` shows those that are", ref)
	}
	return err
}

// prune removes the trees that nothing names or uses, and what killed pulls left.
// Lock files stay: removing one would let two processes hold it.
func (s *Store) prune() error {
	var failures []error
	sweep := func(folder, locks string, remove func(path string) error) {
		files, err := os.ReadDir(filepath.Join(s.dir, folder))
		failures = append(failures, err)
		for _, file := range files {
			if !file.IsDir() {
				continue
			}
			lock := flock.New(filepath.Join(s.dir, locks, strings.TrimSuffix(file.Name(), ".gone")+".lock"))
			if free, _ := lock.TryLock(); free {
				failures = append(failures, remove(filepath.Join(s.dir, folder, file.Name())))
			}
			lock.Close()
		}
	}
	sweep("work", "refs", os.RemoveAll)
	sweep("trees", "trees", s.removeUnnamed)
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("remove unused images: %w", err)
	}
	return nil
}

func (s *Store) removeUnnamed(tree string) error {
	records, err := s.List()
	if err != nil || slices.ContainsFunc(records, func(r Record) bool { return s.tree(r.Digest) == tree }) {
		return err
	}
	// Half a tree must never bear a digest's name.
	gone := strings.TrimSuffix(tree, ".gone") + ".gone"
	if err := os.RemoveAll(gone); err != nil {
		return err
	}
	if err := os.Rename(tree, gone); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(gone)
}

// Close lets go of the images that Get and Pull returned.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, lock := range s.locks {
		err = errors.Join(err, lock.Close())
	}
	clear(s.locks)
	return err
}

func (s *Store) refFile(ref Reference) string {
	return filepath.Join(s.dir, "refs", fmt.Sprintf("%x", sha256.Sum256([]byte(ref.String()))))
}

func (s *Store) tree(digest string) string {
	return filepath.Join(s.dir, "trees", strings.ReplaceAll(digest, ":", "-"))
}

func readEntry(path string) (entry, error) {
	var found entry
	text, err := os.ReadFile(path)
	if err != nil {
		return found, err
	}
	return found, json.Unmarshal(text, &found)
}

func treeSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, file fs.DirEntry, err error) error {
		if err == nil && file.Type().IsRegular() {
			if info, err := file.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // the figure is only shown
	})
	return size
}
