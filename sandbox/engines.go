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
	"github.com/glovebox/glovebox/internal/rootfs/image"
)

// grounds holds what the engines and the image store keep between runs. Only
// success is remembered, so that a server notices when its host is fixed.
type grounds struct {
	images *image.Store

	mu     sync.Mutex
	gvisor engine.Engine
	docker *docker.Daemon
}

func (g *grounds) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.images.Close()
	if g.docker != nil {
		err = errors.Join(err, g.docker.Close())
	}
	return err
}

func (p Policy) checkEngine() error {
	switch name := p.EngineName(); {
	case name != Native && name != GVisor && name != Docker:
		return bad("engine", "%.40q is none of native, gvisor and docker", name)
	case p.Isolation != "" && p.Isolation != SharedKernel && p.Isolation != SeparateKernel:
		return bad("isolation", "%.40q is neither shared-kernel nor separate-kernel", p.Isolation)
	case p.Runtime != "" && name != Docker:
		return bad("runtime", "is for the docker engine, and this is %s", name)
	case p.Image == image.SystemName && name == Docker:
		return bad("image", "the docker engine cannot show this host's files; name an OCI image")
	}
	return nil
}

// ownKernel says whether the code's system calls go to a kernel other than the host's.
func (p Policy) ownKernel() bool { return p.Engine == GVisor || docker.SeparateKernel(p.Runtime) }

// ground finds the engine and the image that a policy names. It never takes others in their place.
func (r *Runner) ground(ctx context.Context, policy Policy) (engine.Engine, engine.Image, error) {
	name := policy.EngineName()
	if policy.Isolation == SeparateKernel && !policy.ownKernel() {
		return nil, engine.Image{}, &engine.Refusal{
			Cause: fmt.Sprintf("the profile demands a separate kernel, and the %s engine would share the host's", name),
			Fix:   "use the gvisor engine, or docker with the runtime runsc or kata",
		}
	}
	g := &r.grounds
	if name == Docker {
		daemon, err := g.daemon()
		if err != nil {
			return nil, engine.Image{}, err
		}
		img, _, err := daemon.Image(ctx, g.images, cmp.Or(policy.Image, docker.DefaultImage), false)
		return daemon.Engine(policy.Runtime), img, err
	}

	var walls engine.Engine = native.Engine{}
	if name == GVisor {
		var err error
		if walls, err = g.runsc(r.config.Home); err != nil {
			return nil, engine.Image{}, err
		}
	}
	if policy.Image == "" || policy.Image == image.SystemName {
		return walls, image.System(), nil
	}
	img, err := g.images.Get(ctx, policy.Image)
	return walls, img, err
}

func (g *grounds) daemon() (_ *docker.Daemon, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.docker == nil {
		g.docker, err = docker.Connect()
	}
	return g.docker, err
}

func (g *grounds) runsc(home string) (_ engine.Engine, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gvisor == nil {
		g.gvisor, err = gvisor.New(home)
	}
	return g.gvisor, err
}
