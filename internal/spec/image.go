package spec

import (
	"cmp"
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

// HomeOf is the home of a sandbox whose user has that name. The empty name is User.
func HomeOf(user string) string { return "/home/" + cmp.Or(user, User) }

// SystemImage names the image that is made of this host's own programs and libraries.
const SystemImage = "system"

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

	// Bulk lists the host's folders that hold most of the Binds, for an engine that copies them.
	Bulk []string

	// Withheld lists the host's packaged files that are left out because they have been changed.
	Withheld []string
}

// Layer is a host folder that never changes, shown read-only at Path.
type Layer struct {
	Path   string
	Source string
	// Digest, in hex, names the content, for engines that keep a copy.
	Digest string
}
