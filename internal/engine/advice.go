package engine

import "github.com/glovebox/glovebox/internal/spec"

// The fixes that send the user to `glovebox setup`. They are sentinels: a refusal
// can have no field for its kind, since programs compare and build the public type,
// and the sandbox package hands it out without the errors that wrap it.
const (
	FixSetup         = "run `glovebox setup` for the fix on this host"
	FixSetupOrDocker = "run `glovebox setup`, or use --engine docker"
	FixSetupOrRoot   = "on cgroup v1 only root can: run as root, or see `glovebox setup`"
)

// NeedsSetup reports whether a refusal has one of those fixes.
func NeedsSetup(refusal *spec.RefusedError) bool {
	return refusal.Fix == FixSetup || refusal.Fix == FixSetupOrDocker || refusal.Fix == FixSetupOrRoot
}

// Advice is something that a host lacks, and the commands that supply it.
type Advice struct {
	Lack     string
	Commands string
}
