package sandbox

import (
	"context"

	"github.com/glovebox/glovebox/internal/engine"
)

// Index is where packages come from.
type Index struct{ URL string }

type installState struct{}

type sealed struct {
	layers       []engine.Layer
	path, digest string
	report       *Install
	failed       bool
	warnings     []string
	release      func()
}

func (r *Runner) packages(context.Context, *Request, engine.Image) (sealed, error) {
	return sealed{}, nil
}

func (req *Request) checkPackages() error {
	if len(req.Requirements)+len(req.Policy.Packages) > 0 {
		return bad("requirements", "this build has no installer")
	}
	return nil
}
