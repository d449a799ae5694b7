//go:build linux

// Package child is the native engine's far side: the steps that a new process
// takes, inside fresh namespaces, between the fork and the init.
//
// A forked Go process has no runtime, so the supervisor lists the steps ahead
// as plain system calls, and the child only makes them. child.go has the list;
// script.go and fork.go have the means.
package child

import "os"

// ID is the one user and group that is mapped into the namespace.
const ID = 1000

// Plan is what differs between sandboxes. Maps are keyed by the path inside.
type Plan struct {
	// Folders are made in the new root, parents first.
	Folders []string
	Binds   map[string]string // to the source on the host
	Lent    map[string]string // the same, for what may hold sockets and pipes
	Links   map[string]string // to the target
	Files   map[string]string // to the content
	// Scratch lists the folders that share the one writable tmpfs.
	Scratch        []string
	ScratchOptions string
	// Disk maps the other writable folders to their sources on the host.
	Disk map[string]string
	// Overlays and Kept are those of an engine.Disk.
	Overlays, Kept map[string]string
	Hostname       string
	// Filter is the seccomp program, as the kernel takes it. RenameFilter goes with Overlays.
	Filter, RenameFilter []byte
	// Devices are the host's that it may use, beyond the harmless ones.
	Devices []string
	// Open are the files that the program gets, as the descriptors from 3 on.
	Open []*os.File
	// Programs are tried in turn, with Argv and Env.
	Programs, Argv, Env []string
}
