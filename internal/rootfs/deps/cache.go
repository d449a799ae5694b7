package deps

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/spec"
)

// A cache is a folder of sealed trees, shared by every process of one user:
//
//	entries/KEY.json     what a key last resolved to
//	layers/DIGEST/tree   the files, which never change
//	layers/DIGEST/lock   held shared by each user; its time is that of the last use
//	staging/NAME/…       the same two, while being filled or for one run only
//	lock                 held while a folder appears or goes
//
// Locks are the kernel's, so a process that dies holds none.
type cache struct{ dir string }

func packageCache(home string) cache { return cache{filepath.Join(home, "packages")} }
func toolCache(home string) cache    { return cache{filepath.Join(home, "installers")} }

// Entry records how a layer was made.
type Entry struct {
	Requirements []string  `json:"requirements"`
	Index        string    `json:"index"`
	Image        string    `json:"image"`
	Digest       string    `json:"digest"`
	Bytes        int64     `json:"bytes"`
	Resolved     time.Time `json:"resolved"`
	// Pinned says that resolving again could not change the versions.
	Pinned   bool           `json:"pinned"`
	Tool     string         `json:"tool"`
	Log      string         `json:"log,omitempty"`
	Packages []spec.Package `json:"packages"`
}

func (c cache) entryPath(key string) string { return filepath.Join(c.dir, "entries", key+".json") }
func (c cache) layerDir(digest string) string {
	return filepath.Join(c.dir, "layers", filepath.Base(digest))
}

// entry returns nil for a key that is unknown or damaged; either way it is made again.
func (c cache) entry(key string) *Entry { return readEntry(c.entryPath(key)) }

func readEntry(path string) *Entry {
	var entry Entry
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &entry) != nil || len(entry.Digest) != 64 {
		return nil
	}
	return &entry
}

// lease keeps a tree from being pruned.
type lease struct {
	dir       string
	lock      *flock.Flock
	temporary bool
}

func (l *lease) tree() string { return filepath.Join(l.dir, "tree") }

func (l *lease) release() {
	if l == nil {
		return
	}
	l.lock.Close()
	if l.temporary {
		os.RemoveAll(l.dir)
	}
}

// hold leases an entry's layer, or returns nil if it is gone. This is all that a
// run with cached packages pays, so it takes no lock on the cache.
func (c cache) hold(entry *Entry) *lease {
	if entry == nil {
		return nil
	}
	dir := c.layerDir(entry.Digest)
	l := &lease{dir: dir, lock: flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_RDONLY))}
	if held, _ := l.lock.TryRLock(); !held {
		return nil
	}
	// A prune may have come between opening the lock and taking it.
	mine, _ := l.lock.Stat()
	current, _ := os.Stat(l.lock.Path())
	if _, err := os.Stat(l.tree()); err != nil || !os.SameFile(mine, current) {
		l.release()
		return nil
	}
	_ = os.Chtimes(l.lock.Path(), time.Time{}, time.Now())
	return l
}

// locked runs change while no other process adds or removes a folder.
func (c cache) locked(change func() error) error {
	for _, name := range []string{"entries", "layers", "staging"} {
		if err := os.MkdirAll(filepath.Join(c.dir, name), 0o700); err != nil {
			return err
		}
	}
	lock := flock.New(filepath.Join(c.dir, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// claim waits until no other process or goroutine is making the key.
func (c cache) claim(ctx context.Context, key string) (release func(), err error) {
	if err := os.MkdirAll(filepath.Join(c.dir, "entries"), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.dir, "entries", key+".lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	// Removing the file can let two installs overlap after a failure, which commit tolerates.
	return func() { os.Remove(lock.Path()); lock.Close() }, nil
}

// stage returns an empty tree that goes with its lease, unless it is committed.
func (c cache) stage() (l *lease, err error) {
	err = c.locked(func() error {
		c.sweep()
		dir, err := os.MkdirTemp(filepath.Join(c.dir, "staging"), "")
		if err != nil {
			return err
		}
		l = &lease{dir: dir, lock: flock.New(filepath.Join(dir, "lock")), temporary: true}
		return errors.Join(l.lock.RLock(), os.Mkdir(l.tree(), 0o755), os.Chmod(l.tree(), 0o755))
	})
	if err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

// commit seals a staged tree under its digest. The entry is written last, so a
// crash leaves at most a layer that nothing names.
func (c cache) commit(key string, staged *lease, entry *Entry) (l *lease, err error) {
	err = c.locked(func() error {
		dir := c.layerDir(entry.Digest)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		l = &lease{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
		if err := l.lock.RLock(); err != nil {
			return err
		}
		if _, err := os.Stat(l.tree()); errors.Is(err, fs.ErrNotExist) {
			if err := os.Rename(staged.tree(), l.tree()); err != nil {
				return err
			}
		}
		_ = os.Chtimes(l.lock.Path(), time.Time{}, time.Now())
		text, _ := json.Marshal(entry)
		draft := filepath.Join(staged.dir, "entry")
		if err := os.WriteFile(draft, text, 0o600); err != nil {
			return err
		}
		return os.Rename(draft, c.entryPath(key))
	})
	if err != nil {
		l.release()
		return nil, err
	}
	return l, nil
}

// remove deletes a layer or a staged tree unless it is leased. The cache is locked.
func (c cache) remove(dir string) (bool, error) {
	lock := flock.New(filepath.Join(dir, "lock"))
	if free, err := lock.TryLock(); !free {
		return false, err
	}
	// Renamed first, so that a crash never leaves half a tree under its digest.
	err := os.RemoveAll(filepath.Join(dir, "gone"))
	if err == nil {
		err = os.Rename(filepath.Join(dir, "tree"), filepath.Join(dir, "gone"))
	}
	lock.Close()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.RemoveAll(dir)
	}
	return err == nil, err
}

// sweep removes what killed installs left. The cache is locked.
func (c cache) sweep() {
	for _, dir := range c.children("staging") {
		_, _ = c.remove(dir)
	}
}

func (c cache) children(name string) (paths []string) {
	found, _ := os.ReadDir(filepath.Join(c.dir, name))
	for _, child := range found {
		paths = append(paths, filepath.Join(c.dir, name, child.Name()))
	}
	return paths
}
