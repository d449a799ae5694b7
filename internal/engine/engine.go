// Package engine is the contract between the sandbox package and the walls it
// can stand on. An engine knows nothing of languages, packages or approvals:
// from a Spec it starts one command, confined, as PID 1, and hands back that
// command's standard input and output as one duplex stream.
package engine

import (
	"context"
	"io"

	"github.com/glovebox/glovebox/internal/spec"
)

// Engine starts sandboxes. It is safe for concurrent use.
type Engine interface {
	// Start returns once the command has been launched, and may return before
	// it runs: a failure after that ends the stream, and Box.Failure explains
	// it. The context bounds the start alone, not the life of the box.
	Start(ctx context.Context, launch Spec) (Box, error)
}

// Box is a running sandbox. Reads and writes are the init's standard output
// and input. When the supervisor dies the stream closes, and the init exits.
type Box interface {
	io.ReadWriter

	// Usage reports what the kernel has counted since the start. It works
	// until Destroy, also after the init has died. The supervisor calls it
	// several times a second during a run.
	Usage() (Usage, error)

	// Freeze stops every process in the box until Thaw. It needs
	// Spec.Freezable. Destroy works on a frozen box.
	Freeze() error
	Thaw() error

	// Failure says why the stream ended before the init spoke: a *spec.RefusedError when
	// the cause is known, otherwise an error with what the launcher printed.
	Failure() error

	// Destroy kills every process, unblocks pending reads and writes, and
	// removes all that Start made. It may be called more than once.
	Destroy() error
}

// Lagging is a Box whose Usage may learn of a kill for memory only after the
// init has reported the death.
type Lagging interface {
	// CatchUp waits, briefly, until OOMKills is above known.
	CatchUp(known int64)
}

// Remote is a Box whose Usage has to ask another kernel, and takes that time from the code.
type Remote interface {
	// Reported is Usage without asking. Only the time and the kills for memory are up to date.
	Reported() (Usage, error)
}

// Crasher is a Box with a kernel that can crash after the init has spoken.
type Crasher interface {
	// Crash says how it did, or nothing if it has not.
	Crash() string
}

// MemoryMeter is a Box that can say what its memory holds now. That costs more than Usage.
type MemoryMeter interface {
	Memory() (Memory, error)
}

// Memory is in bytes. Cache is what the kernel can take back, and is no part of Used.
// Files is the part of Used that is in folders without a disk, or shared between processes.
type Memory struct{ Used, Cache, Files int64 }

// MemoryFrom reads a cgroup's total, and the lines of its memory.stat in either version.
func MemoryFrom(total int64, stat map[string]uint64) Memory {
	files := int64(max(stat["shmem"], stat["total_shmem"]))
	cache := max(0, int64(max(stat["file"], stat["total_cache"]))-files)
	return Memory{Used: max(0, total-cache), Cache: cache, Files: files}
}

// Spec describes one sandbox.
type Spec struct {
	Image spec.Image
	// Argv is the init's command line. Argv[0] is an absolute path inside the
	// sandbox, or a name to look up in the PATH of Env. The command starts in "/".
	Argv []string
	// Env is the init's whole environment.
	Env []string
	// User names the writable home, as spec.HomeOf does.
	User   string
	Layers []spec.Layer
	// Mounts have sources without links, and the Image has nothing at their paths.
	// No socket or pipe in one may lead to a process of the host.
	Mounts    []spec.Mount
	Limits    Limits
	Freezable bool
	// Disk, when set, needs Freezable. The Box is then a DiskBox, or the engine refuses.
	Disk *Disk
}

// Disk puts writable folders on the host, in place of those in memory. The
// caller holds its lock. On the host its files belong to spec.UID if Glovebox is
// root, and otherwise to Glovebox's user.
type Disk struct {
	// Folders maps a path inside to its source.
	Folders map[string]string
	// Overlays maps each folder of the host that is shown copy-on-write, at its own path, to the
	// folder that holds its layers. The Image has nothing at those paths, and Mounts may lie above them.
	Overlays map[string]string
	// Kept is Folders for the paths that lie inside an overlay.
	Kept map[string]string
	// Note is a file that the engine keeps with the disk, to make sure that the last sandbox on it is gone.
	Note string
	// Device stands in for the Folders on an engine whose sandboxes see no folder of the host.
	Device Device
}

// Device is a file that holds a filesystem with so much room. The engine makes it.
type Device struct {
	File         string
	Bytes, Files int64
}

// DiskBox tells what it takes to bound a Disk from outside.
type DiskBox interface {
	// Processes lists the host's ids of all that could hold one of its files open.
	Processes() []int
	// Frozen reports whether a Freeze has taken hold, so that no write is under way.
	Frozen() bool
}

// Limits are all positive. An engine that cannot enforce one refuses to start.
type Limits struct {
	Memory    int64 // bytes in use, scratch included; no swap
	CPUs      float64
	Processes int   // processes and threads
	Scratch   int64 // bytes in the writable folders
	// LowPriority gives the sandbox a tenth of the usual share of a CPU that others want too.
	LowPriority bool
}

// LowPriorityShares is that tenth, of the usual 1024 of cgroup v1 and Docker.
const LowPriorityShares = 102

// Usage comes from outside the sandbox, and for a virtual machine partly from its kernel.
type Usage struct {
	CPUNanos   int64
	PeakMemory int64
	// OOMKills counts the processes that the kernel killed for memory.
	OOMKills int64
	// ForksRefused counts hits of the process limit, where the engine can see them.
	ForksRefused int64
}
