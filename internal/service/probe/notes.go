package probe

import (
	"time"

	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// staleDays is three monthly rebuilds of the usual base images.
const staleDays = 90

// describeImage reports the image's age. Age is no breach, so it is a note and not a check.
func (p *prober) describeImage(on sandbox.Provenance) {
	days := int(time.Since(on.ImageCreated).Hours() / 24)
	refresh := "`glovebox image pull" + when(on.Engine == sandbox.Docker, " --engine docker IMAGE", "") + "` refreshes a tag."
	switch {
	case on.Image == "": // the entrance does not say
	case on.Image == spec.SystemImage:
		p.note("The image is this host's own files, and as well patched as they are.")
	case on.ImageCreated.Unix() <= 0: // reproducible builds claim 1970
		p.note("The image's age is unknown: it does not say when it was built. %s", refresh)
	default:
		p.report.ImageAgeDays = &days
		p.note("The image's age is %d days (built %s)%s. %s", days, on.ImageCreated.Format(time.DateOnly),
			when(days > staleDays, ", so it probably lacks patches", ""), refresh)
	}
}

// describeEngine says where an engine differs from native in ways that no check shows.
func (p *prober) describeEngine() {
	name := p.Policy.EngineName()
	if name == sandbox.GVisor || docker.IsGVisor(p.Policy.Runtime) {
		p.note("Under gVisor, running out of memory or signalling PID 1 ends the whole sandbox, and its output files are lost.")
		p.note("Under gVisor, a result does not say that the process limit was reached.")
	}
	if docker.IsGVisor(p.Policy.Runtime) {
		p.note("Under Docker's runsc, the code can write to the init's stream.")
	}
	if name == sandbox.Docker {
		p.note("Access to a Docker socket is root on the daemon's host, unless the daemon is rootless. Glovebox has that access; the code does not.")
		p.note("All of Docker's sandboxes run as one user, and the canaries were on this machine, which may not be the daemon's.")
	}
}
