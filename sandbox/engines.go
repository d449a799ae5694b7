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
	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/rootfs/dockerimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// engines holds what the engines and the image store keep between runs. Only
// success is remembered, so that a server notices when its host is fixed.
type engines struct {
	images *image.Store

	mu      sync.Mutex
	gvisor  engine.Engine
	docker  *docker.Daemon
	microvm *microvm.Engine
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

// ownKernel says whether the code's system calls go to a kernel other than the host's, on any host.
func ownKernel(p Policy) bool { return p.Engine == GVisor || docker.SeparateKernel(p.Runtime) }

// findEngine returns the engine and the image that a policy names. It never takes others in their place.
func (r *Runner) findEngine(ctx context.Context, policy Policy) (engine.Engine, spec.Image, error) {
	name := policy.EngineName()
	if policy.Isolation == SeparateKernel && !ownKernel(policy) && name != MicroVM {
		return nil, spec.Image{}, &spec.RefusedError{
			Cause: fmt.Sprintf("the profile demands a separate kernel, and the %s engine would share the host's", name),
			Fix:   "use the gvisor or the microvm engine, or docker with the runtime runsc or kata",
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
	var err error
	switch name {
	case GVisor:
		walls, err = g.runsc(r.config.Home)
	case MicroVM:
		walls, err = g.machines(r.config, policy.Isolation)
	}
	if err != nil {
		return nil, spec.Image{}, err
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

// machines looks for KVM again for as long as it has to emulate.
func (g *engines) machines(config Config, isolation Isolation) (_ engine.Engine, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.microvm == nil || isEmulator(g.microvm) {
		g.microvm, err = microvm.New(microvm.Config{MicroVMSettings: config.MicroVM, Home: config.Home, Host: image.System(), Progress: config.Progress})
	}
	if err == nil && isolation == SeparateKernel && isEmulator(g.microvm) {
		err = &spec.RefusedError{
			Cause: "the profile demands a separate kernel, and the microvm engine would use emulation, which is no security boundary, since " + g.microvm.NoKVM,
			Fix:   "get KVM to work, or use the gvisor engine",
		}
	}
	return g.microvm, err
}

func isEmulator(e engine.Engine) bool {
	machines, ok := e.(*microvm.Engine)
	return ok && machines.NoKVM != ""
}
