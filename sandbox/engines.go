package sandbox

import (
	"context"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/image"
)

// grounds holds what the engines and the image store keep between runs.
type grounds struct{}

func (*grounds) close() error { return nil }

// ground finds the engine and the image that a policy names.
func (r *Runner) ground(_ context.Context, policy Policy) (engine.Engine, engine.Image, error) {
	if policy.EngineName() != Native || policy.Isolation == SeparateKernel || policy.Image != "" && policy.Image != image.SystemName {
		return nil, engine.Image{}, bad("engine", "this build has only the native engine and the system image")
	}
	return native.Engine{}, image.System(), nil
}
