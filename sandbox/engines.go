package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/engine/gvisor"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/rootfs/dockerimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// engines holds what the engines and the image store keep between runs. Only
// success is remembered, so that a server notices when its host is fixed.
type engines struct {
	images *image.Store

	mu     sync.Mutex
	gvisor engine.Engine
	docker *docker.Daemon
}

func (g *engines) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.images.Close()
	if g.docker != nil {
		err = errors.Join(err, g.docker.Close())
	}
	return err
}

// ownKernel says whether the code's system calls go to a kernel other than the host's.
func ownKernel(p Policy) bool { return p.Engine == GVisor || docker.SeparateKernel(p.Runtime) }

// findEngine returns the engine and the image that a policy names. It never takes others in their place.
func (r *Runner) findEngine(ctx context.Context, policy Policy) (engine.Engine, spec.Image, error) {
	name := policy.EngineName()
	if policy.Isolation == SeparateKernel && !ownKernel(policy) {
		return nil, spec.Image{}, &spec.RefusedError{
			Cause: fmt.Sprintf("the profile demands a separate kernel, and the %s engine would share the host's", name),
			Fix:   "use the gvisor engine, or docker with the runtime runsc or kata",
		}
	}
	g := &r.engines
	if name == Docker {
		daemon, err := g.daemon()
		if err != nil {
			return nil, spec.Image{}, err
		}
		img, _, err := dockerimage.Get(ctx, daemon, g.images, cmp.Or(policy.Image, docker.DefaultImage), false)
		return daemon.Engine(policy.Runtime), img, err
	}

	var walls engine.Engine = native.Engine{}
	if name == GVisor {
		var err error
		if walls, err = g.runsc(r.config.Home); err != nil {
			return nil, spec.Image{}, err
		}
	}
	if policy.Image == "" || policy.Image == spec.SystemImage {
		return walls, image.WithPackagedSettings(image.System(), r.config.Home), nil
	}
	img, err := g.images.Get(ctx, policy.Image)
	return walls, img, err
}

func (g *engines) daemon() (_ *docker.Daemon, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.docker == nil {
		g.docker, err = docker.Connect()
	}
	return g.docker, err
}

func (g *engines) runsc(home string) (_ engine.Engine, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gvisor == nil {
		g.gvisor, err = gvisor.New(home)
	}
	return g.gvisor, err
}
