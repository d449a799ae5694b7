//go:build !linux

package gvisor

import (
	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// New refuses: gVisor needs a Linux host.
func New(string) (engine.Engine, error) {
	return nil, &spec.RefusedError{Cause: "the gvisor engine needs Linux", Fix: "use the docker engine, with the runtime runsc if its daemon has it"}
}
