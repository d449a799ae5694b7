//go:build !linux || !amd64

package microvm

import (
	"context"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

var errUnsupported = &spec.RefusedError{Cause: "the microvm engine needs Linux on x86-64", Fix: "use the gvisor engine, or docker with the runtime runsc or kata"}

// Engine is never made on this system.
type Engine struct{ NoKVM string }

// New refuses.
func New(Config) (*Engine, error) { return nil, errUnsupported }

// Start refuses.
func (*Engine) Start(context.Context, engine.Spec) (engine.Box, error) { return nil, errUnsupported }

// Advise has nothing to add to that refusal.
func Advise(spec.MicroVMSettings) []engine.Advice { return nil }

// Prune finds nothing.
func Prune(string, time.Duration) (images int, bytes int64) { return 0, 0 }
