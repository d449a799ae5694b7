// Package engine is the contract between the sandbox package and the walls it
// can stand on. An engine knows nothing of languages, packages or approvals:
// from a Spec it starts one command, confined, as PID 1, and hands back that
// command's standard input and output as one duplex stream.
package engine

import (
	"context"
	"io"
	"time"
)

// The folders that every sandbox can write to. Nothing else is writable.
const (
	Workspace = "/workspace"
	Home      = "/home/sandbox"
	Tmp       = "/tmp"
	Shm       = "/dev/shm"
)

// The workload's identity inside a sandbox whose /etc we make up.
const (
	User     = "sandbox"
	UID      = 1000
	Hostname = "glovebox"
)

// Engine starts sandboxes. It is safe for concurrent use.
type Engine interface {
	// Start returns once the command has been launched, and may return before
	// it runs: a failure after that ends the stream, and Box.Failure explains
	// it. The context bounds the start alone, not the life of the box.
	Start(ctx context.Context, spec Spec) (Box, error)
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

	// Failure says why the stream ended before the init spoke: a *Refusal when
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

// Spec describes one sandbox.
type Spec struct {
	Image Image
	// Argv is the init's command line. Argv[0] is looked up in the PATH of Env,
	// inside the image. The command starts in "/".
	Argv []string
	// Env is the init's whole environment.
	Env       []string
	Layers    []Layer
	Limits    Limits
	Freezable bool
}

// Image is what a sandbox sees as its read-only root. Engines that build the
// root themselves use Binds, Links and Files; Docker's daemon goes by ID.
type Image struct {
	// Name is what results call the image: "system", or a reference with its digest.
	Name string
	// ID changes whenever the image's Python interpreter may have.
	ID string
	// Created is the build time that an OCI image claims, or zero.
	Created time.Time
	// Env holds the variables that the image itself asks for, such as PATH.
	Env []string

	Binds map[string]string // path inside → file or folder of the host
	Links map[string]string // path inside → target of a symbolic link
	Files map[string]string // path inside → content
}

// Layer is a host folder that never changes, shown read-only at Path.
type Layer struct {
	Path   string
	Source string
	// Digest, in hex, names the content, for engines that keep a copy.
	Digest string
}

// Limits are all positive. An engine that cannot enforce one refuses to start.
type Limits struct {
	Memory    int64 // bytes in use, scratch included; no swap
	CPUs      float64
	Processes int   // processes and threads
	Scratch   int64 // bytes in the writable folders
}

// Usage comes from outside the sandbox.
type Usage struct {
	CPUNanos   int64
	PeakMemory int64
	// OOMKills counts the processes that the kernel killed for memory.
	OOMKills int64
	// ForksRefused counts hits of the process limit, where the engine can see them.
	ForksRefused int64
}

// Refusal says that this host cannot give the sandbox that was asked for.
type Refusal struct {
	Cause string
	Fix   string
}

func (r *Refusal) Error() string { return r.Cause + "; " + r.Fix }
