//go:build linux

// Package native confines a sandbox with the Linux kernel's own means. This
// file makes the cgroup and the plan; package child makes the namespaces and
// builds the sandbox inside them, and package seccomp lists the system calls.
package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/engine/native/child"
	"github.com/glovebox/glovebox/internal/engine/native/seccomp"
	"github.com/glovebox/glovebox/internal/spec"
)

// Engine is the native engine. Its zero value is ready.
type Engine struct{}

// Start implements engine.Engine.
func (Engine) Start(_ context.Context, launch engine.Spec) (engine.Box, error) {
	box, err := StartWith(launch, Extras{})
	if err != nil {
		return nil, err
	}
	return box, nil
}

// Extras are for the microvm engine, which confines QEMU with this one, and the code in each machine again.
type Extras struct {
	// Stream stands in for the standard input and output.
	Stream *os.File
	// Files stay open, as the descriptors from 3 on.
	Files []*os.File
	// Device is one more of the host's that the command may use.
	Device string
	// Filter, if set, assembles the system call filter in place of the one that goes with the Disk.
	Filter func() ([]byte, error)
}

// StartWith is Start with Extras.
func StartWith(launch engine.Spec, extras Extras) (*cgroup.Box, error) {
	plan, err := makePlan(launch, extras)
	if err != nil {
		return nil, err
	}
	box, err := cgroup.Start(launch, explain(launch), func(at cgroup.Place) (*os.Process, error) {
		if extras.Stream != nil {
			at.Streams[0], at.Streams[1] = extras.Stream, extras.Stream
		}
		if extras.Device != "" && os.Geteuid() == 0 {
			if err := shareDevice(extras.Device); err != nil {
				return nil, err
			}
		}
		return child.Start(plan, at.Streams, at.Cgroup)
	})
	if unmapped, ok := errors.AsType[*child.IDMapError](err); ok {
		return nil, &spec.RefusedError{
			Cause: fmt.Sprintf("as root, a sandbox's disk needs an idmapped mount, which this filesystem or kernel does not give (%v)", unmapped),
			Fix:   "keep Glovebox's home on ext4, XFS or btrfs with Linux 5.15 or later, or run as a plain user",
		}
	} else if errno := syscall.Errno(0); errors.As(err, &errno) {
		return nil, refuseNamespaces(errno)
	} else if err != nil {
		return nil, err
	}
	return box, nil
}

var (
	assembledFilter        = sync.OnceValues(seccomp.Filter)
	assembledDiskFilter    = sync.OnceValues(seccomp.DiskFilter)
	assembledOverlayFilter = sync.OnceValues(seccomp.OverlayFilter)
)

// filters returns the system call filter for a sandbox with this disk and, if it has overlays, the one for renames.
func filters(disk engine.Disk, extras Extras) (wall, renames []byte, err error) {
	switch {
	case extras.Filter != nil:
		wall, err = extras.Filter()
	case len(disk.Overlays) > 0:
		if renames, err = seccomp.RenameFilter(); err == nil {
			wall, err = assembledOverlayFilter()
		}
	case len(disk.Folders) > 0:
		wall, err = assembledDiskFilter()
	default:
		wall, err = assembledFilter()
	}
	return wall, renames, err
}

func makePlan(launch engine.Spec, extras Extras) (*child.Plan, error) {
	disk := *cmp.Or(launch.Disk, &engine.Disk{})
	filter, renames, err := filters(disk, extras)
	if err != nil {
		return nil, err
	}
	binds := map[string]string{}
	maps.Copy(binds, launch.Image.Binds)
	for _, layer := range launch.Layers {
		binds[layer.Path] = layer.Source
	}
	links := map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
		"/dev/ptmx": "pts/ptmx",
	}
	maps.Copy(links, launch.Image.Links)

	// An empty file takes no space, but its inode takes kernel memory.
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=755", launch.Limits.Scratch, launch.Limits.Scratch/4096+1024)
	writable := []string{spec.Tmp, spec.Workspace, spec.HomeOf(launch.User), spec.Shm}
	writable = slices.DeleteFunc(writable, func(folder string) bool { return disk.Folders[folder] != "" })
	plan := &child.Plan{
		Binds: binds, Lent: map[string]string{}, Links: links, Files: launch.Image.Files, Scratch: writable, ScratchOptions: options,
		Disk: disk.Folders, Overlays: disk.Overlays, Kept: disk.Kept, Filter: filter, RenameFilter: renames,
		Hostname: spec.Hostname, Programs: candidates(launch), Argv: launch.Argv, Env: launch.Env, Open: extras.Files,
	}

	for _, mount := range launch.Mounts {
		plan.Lent[mount.Path] = mount.Source
	}

	folders := map[string]bool{}
	need := func(folder string) {
		for ; folder != "/" && folder != "."; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	for _, folder := range append(writable, "/proc", "/dev/pts") {
		need(folder)
	}
	if extras.Device != "" {
		plan.Devices = []string{extras.Device}
		need(path.Dir(extras.Device))
	}
	for _, entries := range []map[string]string{binds, links, disk.Folders, launch.Image.Files} {
		for inside := range entries {
			need(path.Dir(inside))
		}
	}
	plan.Folders = slices.Sorted(maps.Keys(folders))
	return plan, nil
}

// candidates lists the paths at which the init's program may be, in the order to try them.
func candidates(launch engine.Spec) (paths []string) {
	if path.IsAbs(launch.Argv[0]) {
		return launch.Argv[:1]
	}
	for _, variable := range launch.Env {
		if search, ok := strings.CutPrefix(variable, "PATH="); ok {
			for folder := range strings.SplitSeq(search, ":") {
				paths = append(paths, path.Join("/", folder, launch.Argv[0]))
			}
		}
	}
	return paths
}
