//go:build !linux

package native

import (
	"context"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
)

// Engine is the native engine, which only Linux has.
type Engine struct{}

// Start refuses.
func (Engine) Start(context.Context, engine.Spec) (engine.Box, error) {
	return nil, &spec.RefusedError{Cause: "the native engine needs Linux", Fix: "use --engine docker"}
}

// Advise has nothing to add to that refusal.
func Advise() []engine.Advice { return nil }
