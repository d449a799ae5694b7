//go:build linux

// Package native confines a sandbox with the Linux kernel's own means. This
// file makes the cgroup and the namespaces; package child does the rest from
// inside them, and package seccomp lists the system calls.
package native

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/engine/native/child"
	"github.com/glovebox/glovebox/internal/engine/native/seccomp"
)

// Engine is the native engine. Its zero value is ready.
type Engine struct{}

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// firstID starts the host ids of root's sandboxes: above what useradd hands
// out as subordinate ids, and above systemd's container range. A thread id,
// which is under 2^22, is added to it.
const firstID = 0x7000_0000

// Start implements engine.Engine.
func (Engine) Start(_ context.Context, spec engine.Spec) (engine.Box, error) {
	plan, err := makePlan(spec)
	if err != nil {
		return nil, err
	}
	return launch(spec, plan)
}

func launch(spec engine.Spec, plan *child.Plan) (engine.Box, error) {
	planIn, planOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer planOut.Close()
	box, err := cgroup.Start(spec.Limits, spec.Freezable, explain(spec), func(thread int) *exec.Cmd {
		return &exec.Cmd{
			// The code cannot reach this binary to overwrite it (CVE-2019-5736): none runs until the child has become the init.
			Path: "/proc/self/exe", Args: []string{"glovebox-sandbox"},
			Env: []string{child.Marker, "GOMAXPROCS=1"}, // which spares the runtime threads and reading cgroup files

			ExtraFiles: []*os.File{planIn}, SysProcAttr: attributes(thread),
		}
	})
	planIn.Close()
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		return nil, refuseNamespaces(errno)
	} else if err != nil {
		return nil, err
	}
	_, _ = planOut.Write(plan.Encode()) // if the child has died, the stream says so
	return box, nil
}

func attributes(thread int) *syscall.SysProcAttr {
	user, group, root := os.Geteuid(), os.Getegid(), os.Geteuid() == 0
	if root {
		user, group = firstID+thread, firstID+thread
	}
	return &syscall.SysProcAttr{
		Cloneflags:                 namespaces,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: child.ID, HostID: user, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: child.ID, HostID: group, Size: 1}},
		GidMappingsEnableSetgroups: root,
		Setsid:                     true, // away from the caller's terminal
		// What the child needs, in its own namespaces, until it drops them.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP},
	}
}

func makePlan(spec engine.Spec) (*child.Plan, error) {
	filter, err := seccomp.Filter()
	if err != nil {
		return nil, err
	}
	binds := map[string]string{}
	maps.Copy(binds, spec.Image.Binds)
	for _, layer := range spec.Layers {
		binds[layer.Path] = layer.Source
	}
	links := map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
	}
	maps.Copy(links, spec.Image.Links)

	// An empty file takes no space, but its inode takes kernel memory.
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=755", spec.Limits.Scratch, spec.Limits.Scratch/4096+1024)
	writable := []string{engine.Tmp, engine.Workspace, engine.Home, engine.Shm}
	plan := &child.Plan{
		Binds: pairs(binds), Links: pairs(links), Files: pairs(spec.Image.Files),
		Scratch: append([]string{options}, writable...), Hostname: []string{engine.Hostname},
		Filter: []string{filter}, Argv: spec.Argv, Env: spec.Env,
	}

	folders := map[string]bool{}
	need := func(folder string) {
		for ; folder != "/" && folder != "."; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	for _, folder := range append(writable, "/proc") {
		need(folder)
	}
	for _, entries := range []map[string]string{binds, links, spec.Image.Files} {
		for inside := range entries {
			need(path.Dir(inside))
		}
	}
	plan.Folders = slices.Sorted(maps.Keys(folders))

	for _, variable := range spec.Env {
		if search, ok := strings.CutPrefix(variable, "PATH="); ok {
			for folder := range strings.SplitSeq(search, ":") {
				plan.Programs = append(plan.Programs, path.Join("/", folder, spec.Argv[0]))
			}
		}
	}
	return plan, nil
}

func pairs(entries map[string]string) (flat []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		flat = append(flat, key, entries[key])
	}
	return flat
}
