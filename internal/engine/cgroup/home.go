//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

const mountPoint = "/sys/fs/cgroup"

// supervisorLeaf holds this process on v2, where a group with limited children may hold none.
const supervisorLeaf = "supervisor"

// home is where this process makes its groups.
type home struct {
	unified bool
	// dirs maps a controller to the parent folder.
	dirs map[string]string
	// owner is in the name of each of this process's groups. See claim.
	owner int64
	swept sync.Once
}

var found struct {
	sync.Mutex
	home *home
}

// findHome remembers only success, so that a server notices when the host is fixed.
func findHome() (*home, error) {
	found.Lock()
	defer found.Unlock()
	if found.home != nil {
		return found.home, nil
	}
	find := legacyHome
	if Unified() {
		find = unifiedHome
	}
	h, err := find()
	if err != nil {
		return nil, err
	}
	if err := h.claim(); err != nil {
		return nil, h.refuse(err)
	}
	found.home = h
	return h, nil
}

// Unified reports whether the host runs cgroup v2 alone.
func Unified() bool {
	var fs unix.Statfs_t
	return unix.Statfs(mountPoint, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
}

// groupsOf maps each controller to a process's group. On v2 the one key is "".
func groupsOf(process string) map[string]string {
	text, _ := read("/proc/" + process + "/cgroup")
	groups := map[string]string{}
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = fields[2]
			}
		}
	}
	return groups
}

func legacyHome() (*home, error) {
	h, own := &home{dirs: map[string]string{}}, groupsOf("self")
	for _, controller := range []string{"memory", "pids", "cpu", "cpuacct", "freezer"} {
		// A container may have its own group mounted in place of the root.
		for _, path := range []string{own[controller], "/"} {
			dir := filepath.Join(mountPoint, controller, path)
			if own[controller] != "" && unix.Access(dir+"/tasks", unix.F_OK) == nil {
				h.dirs[controller] = dir
				break
			}
		}
		if h.dirs[controller] == "" && controller != "freezer" {
			return nil, &spec.RefusedError{
				Cause: fmt.Sprintf("no %s cgroup is mounted under %s, so limits cannot be enforced", controller, mountPoint),
				Fix:   engine.FixSetupOrDocker}
		}
	}
	return h, nil
}

func unifiedHome() (*home, error) {
	dir := filepath.Join(mountPoint, groupsOf("self")[""])
	if filepath.Base(dir) == supervisorLeaf && len(lacking(dir+"/../cgroup.subtree_control")) == 0 {
		dir = filepath.Dir(dir) // our parent process has prepared it
	} else {
		if !ours(dir) {
			var err error
			if dir, err = enterScope(); err != nil {
				return nil, &spec.RefusedError{
					Cause: fmt.Sprintf("this process has no cgroup of its own to divide, and systemd gave it none (%v)", err),
					Fix:   engine.FixSetup}
			}
		}
		if err := divide(dir); err != nil {
			return nil, err
		}
	}
	return &home{unified: true, dirs: map[string]string{"memory": dir, "freezer": dir}}, nil
}

// ours reports whether a v2 group can be divided with no one else affected.
func ours(dir string) bool {
	if unix.Access(dir+"/cgroup.subtree_control", unix.W_OK) != nil || len(lacking(dir+"/cgroup.controllers")) > 0 {
		return false
	}
	// Root can write anywhere, but systemd undoes changes to a group that it has not delegated.
	if _, err := unix.Getxattr(dir, "trusted.delegate", nil); err != nil && os.Geteuid() == 0 && systemdRuns() {
		return false
	}
	pids, _ := read(dir + "/cgroup.procs")
	return len(strings.Fields(pids)) == 1 || isRoot(dir)
}

// isRoot reports whether dir is the host's root group, which may hold processes beside limited children.
func isRoot(dir string) bool { return unix.Access(dir+"/cgroup.type", unix.F_OK) != nil }

func lacking(file string) []string {
	text, _ := read(file)
	return slices.DeleteFunc([]string{"cpu", "memory", "pids"}, func(controller string) bool {
		return slices.Contains(strings.Fields(text), controller)
	})
}

func divide(dir string) error {
	if missing := lacking(dir + "/cgroup.controllers"); len(missing) > 0 {
		return &spec.RefusedError{
			Cause: fmt.Sprintf("this user is not given the %s cgroup controller, so that limit cannot be enforced", strings.Join(missing, " or ")),
			Fix:   engine.FixSetup}
	}
	var err error
	if !isRoot(dir) {
		leaf := filepath.Join(dir, supervisorLeaf)
		if err = os.Mkdir(leaf, 0o755); err == nil || errors.Is(err, os.ErrExist) {
			err = write(leaf+"/cgroup.procs", "0")
		}
	}
	if err == nil {
		err = write(dir+"/cgroup.subtree_control", "+cpu +memory +pids")
	}
	if err != nil {
		return (&home{unified: true}).refuse(err)
	}
	return nil
}

func (h *home) refuse(err error) error {
	fix := engine.FixSetup
	if !h.unified && os.Geteuid() != 0 {
		fix = engine.FixSetupOrRoot
	}
	return &spec.RefusedError{Cause: fmt.Sprintf("cannot make a cgroup for the limits (%v)", err), Fix: fix}
}
