package deps

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxIdle is how long a layer that nothing uses is kept.
	maxIdle = 30 * 24 * time.Hour
	// maxHistory is how long an entry outlives its layer, to tell what changed.
	maxHistory = 90 * 24 * time.Hour
)

// Cached is a set of requirements whose layer is in the cache. Several may share a layer.
type Cached struct {
	Entry
	Used time.Time `json:"used"`
}

// List returns what the cache under home holds, most recently used first.
func List(home string) []Cached { return packageCache(home).list() }

func (c cache) list() []Cached {
	listed := []Cached{}
	for _, path := range c.children("entries") {
		if entry := readEntry(path); entry != nil {
			if lock, err := os.Stat(filepath.Join(c.layerDir(entry.Digest), "lock")); err == nil {
				entry.Log = ""
				listed = append(listed, Cached{*entry, lock.ModTime().UTC()})
			}
		}
	}
	slices.SortFunc(listed, func(a, b Cached) int { return b.Used.Compare(a.Used) })
	return listed
}

// Pruned counts what a prune did to the layers of packages.
type Pruned struct {
	Removed int   `json:"removed"`
	Bytes   int64 `json:"bytes"`
	// InUse counts the layers that would have gone if no run held them.
	InUse int `json:"in_use"`
}

// Prune removes the layers that no run holds and that have been unused for longer than idle.
func Prune(home string, index spec.Index, idle time.Duration) (Pruned, error) {
	limit := withDefaults(index).CacheSize
	_, toolErr := toolCache(home).prune(limit, idle)
	pruned, err := packageCache(home).prune(limit, idle)
	return pruned, cmp.Or(err, toolErr)
}

// prune keeps the most recently used layers that fit in limit bytes.
func (c cache) prune(limit int64, idle time.Duration) (pruned Pruned, err error) {
	if _, err := os.Stat(c.dir); err != nil {
		return pruned, nil
	}
	err = c.locked(func() (failure error) {
		c.sweep()
		drop := func(dir string, size int64) {
			removed, err := c.remove(dir)
			if failure = cmp.Or(failure, err); removed {
				pruned.Removed, pruned.Bytes = pruned.Removed+1, pruned.Bytes+size
			} else if err == nil {
				pruned.InUse++
			}
		}
		named := map[string]bool{}
		for _, layer := range c.list() {
			if dir := c.layerDir(layer.Digest); !named[dir] {
				named[dir] = true
				if limit -= layer.Bytes; limit < 0 || time.Since(layer.Used) >= idle {
					drop(dir, layer.Bytes)
				}
			}
		}
		for _, dir := range c.children("layers") {
			if !named[dir] { // replaced by a later resolution
				drop(dir, 0)
			}
		}
		c.forget(named)
		return failure
	})
	return pruned, err
}

// forget removes old entries whose layers are gone, and the claims of killed installs.
func (c cache) forget(named map[string]bool) {
	for _, path := range c.children("entries") {
		if entry := readEntry(path); entry == nil {
			claim := flock.New(path, flock.SetFlag(os.O_RDONLY))
			if free, _ := claim.TryLock(); free {
				os.Remove(path)
				claim.Close()
			}
		} else if !named[c.layerDir(entry.Digest)] && time.Since(entry.Resolved) > maxHistory {
			os.Remove(path)
		}
	}
}
