// Package deps turns Python requirements into a sealed layer: a folder that
// never changes, which runs import from and cannot write to.
//
// It starts no process and runs no package's code. The installer is a program
// that the caller sends through the sandbox's door, and what comes back is an
// archive that is trusted no more than any other output.
package deps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// Path is where a sandbox sees its packages.
const Path = "/glovebox/packages"

// Order says what to install, and how.
type Order struct {
	Home    string
	Index   spec.Index
	Pinned  []spec.PinnedIndex
	Network spec.Network
	Image   spec.Image
	// Wanted are the run's requirements, and Standing those of its profile.
	Wanted, Standing []Requirement
	NoCache          bool
	// Expected is the digest of a layer that will do whatever its age, because a person approved it.
	Expected string
	// Run runs the installer in a sandbox.
	Run func(context.Context, Job) (Ending, error)
}

// Sealed is the outcome of an order. Unless it failed, its layer stays in place until Release.
type Sealed struct {
	Entry
	Failed  bool
	Cached  bool
	Changes []spec.PackageChange
	// Network is what the installer reached and was denied.
	Network  []spec.Connection
	Warnings []string

	lease *lease
}

// Layer returns what to mount.
func (s *Sealed) Layer() spec.Layer {
	return spec.Layer{Path: Path, Source: s.lease.tree(), Digest: s.Digest}
}

// Release lets the layer be pruned, and removes one that was not to be kept.
func (s *Sealed) Release() { s.lease.release() }

// Get returns the layer for an order, from the cache if it can. An install that
// fails is an outcome; an error means that Glovebox did.
func Get(ctx context.Context, order Order) (*Sealed, error) {
	order.Index = withDefaults(order.Index)
	sources, err := parseSources(order.Index, order.Pinned)
	if err != nil {
		return nil, err
	}
	i := install{Order: order, cache: packageCache(order.Home), sources: sources}
	i.key = digestOf("1", i.passes(), sources[0].url.String(), order.Image.ID)
	for _, pinned := range sources[1:] {
		i.key = digestOf(i.key, pinned.url.String(), pinned.packages)
	}
	if order.NoCache {
		return i.resolve(ctx)
	}
	asked := time.Now()
	if sealed := i.cached(asked); sealed != nil {
		return sealed, nil
	}
	release, err := i.cache.claim(ctx, i.key)
	if err != nil {
		return nil, fmt.Errorf("wait for the package cache: %w", err)
	}
	defer release()
	if sealed := i.cached(asked); sealed != nil {
		return sealed, nil
	}
	sealed, err := i.resolve(ctx)
	if err != nil || ctx.Err() != nil && sealed.Failed {
		return sealed, err
	}
	if sealed.Failed {
		return i.fallBack(sealed), nil
	}
	return sealed, i.keep(sealed)
}

// install is an order under way.
type install struct {
	Order
	cache cache
	key   string
	// sources has the index, and then the pinned ones.
	sources []source
}

// passes returns the requirements as the installer gets them. They are resolved
// together, unless only one side has hashes, which installers want for all or none.
func (i *install) passes() (passes [][]string) {
	groups := [][]Requirement{slices.Concat(i.Wanted, i.Standing)}
	if hashed(i.Wanted) != hashed(i.Standing) {
		if groups = [][]Requirement{i.Wanted, i.Standing}; hashed(i.Standing) {
			slices.Reverse(groups)
		}
	}
	for _, group := range groups {
		var lines []string
		for _, requirement := range group {
			lines = append(lines, requirement.String())
		}
		if slices.Sort(lines); lines != nil {
			passes = append(passes, slices.Compact(lines))
		}
	}
	return passes
}

// cached returns the layer if it was fresh at the time of asking.
func (i *install) cached(asked time.Time) *Sealed {
	entry := i.cache.entry(i.key)
	if entry == nil || !entry.Pinned && entry.Digest != i.Expected && asked.Sub(entry.Resolved) > i.Index.MaxAge {
		return nil
	}
	if held := i.cache.hold(entry); held != nil {
		return &Sealed{Entry: *entry, Cached: true, lease: held}
	}
	return nil
}

// fallBack keeps an index that is down from stopping runs that worked yesterday.
func (i *install) fallBack(failed *Sealed) *Sealed {
	stale := i.cached(time.Time{})
	if stale == nil {
		return failed
	}
	stale.Log, stale.Network = failed.Log, failed.Network
	stale.Warnings = []string{"the requirements could not be resolved again (see the install's log), so the run got the packages resolved at " +
		stale.Resolved.Format(time.RFC3339)}
	return stale
}

// keep moves a new layer into the cache, and makes room for it.
func (i *install) keep(sealed *Sealed) error {
	staged := sealed.lease
	defer staged.release()
	var err error
	if sealed.lease, err = i.cache.commit(i.key, staged, &sealed.Entry); err != nil {
		return fmt.Errorf("store the packages: %w", err)
	}
	if _, err := i.cache.prune(i.Index.CacheSize, maxIdle); err != nil {
		sealed.Warnings = append(sealed.Warnings, "prune the package cache: "+err.Error())
	}
	return nil
}

// describe fills in what an entry says about the request.
func (i *install) describe(entry *Entry) {
	entry.Index, entry.Image, entry.Resolved = i.sources[0].url.String(), i.Image.Name, time.Now().UTC()
	pins := map[string]bool{}
	entry.Pinned = true
	for _, requirement := range slices.Concat(i.Wanted, i.Standing) {
		entry.Requirements = append(entry.Requirements, requirement.text)
		pins[requirement.name] = pins[requirement.name] || requirement.pinned
	}
	for _, installed := range entry.Packages {
		entry.Pinned = entry.Pinned && pins[installed.Name]
	}
}

func changes(before, after []spec.Package) (list []spec.PackageChange) {
	byName := map[string]spec.PackageChange{}
	for _, p := range before {
		byName[p.Name] = spec.PackageChange{Name: p.Name, From: p.Version}
	}
	for _, p := range after {
		byName[p.Name] = spec.PackageChange{Name: p.Name, From: byName[p.Name].From, To: p.Version}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if change := byName[name]; change.From != change.To {
			list = append(list, change)
		}
	}
	return list
}

func digestOf(parts ...any) string {
	text, _ := json.Marshal(parts)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}
