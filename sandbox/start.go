package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// startTimeout bounds each step before the code runs: starting, preloading and
// storing files. It is generous for gVisor on a busy host.
const startTimeout = 2 * time.Minute

type startOptions struct {
	// python starts the interpreter that Python code runs in, as a copy of the init.
	python bool
	// preload lists the modules that it imports at once.
	preload []string
	// withProxy gives those modules the proxy's variables and certificate.
	withProxy bool
	// lasting is for a sandbox that outlives a call: it can be frozen, and ends with the Runner.
	lasting bool
}

// start returns a sandbox whose init has spoken. From here on the sandbox releases the launchSpec.
func (r *Runner) start(ctx context.Context, launch *launchSpec, req *Request, options startOptions) (*Sandbox, error) {
	box, session, err := r.startInit(ctx, launch, req, options)
	if err != nil {
		launch.release()
		return nil, err
	}
	s := &Sandbox{launch: launch, box: box, session: session, destroyed: make(chan struct{})}
	parent := context.Background()
	if options.lasting {
		parent = r.life
	} else {
		s.users = 1 // its run, or a watch on its disk would take it for idle and leave it frozen
	}
	s.life, s.end = context.WithCancelCause(parent)
	if launch.volume != nil {
		s.watchDisk(req.Disk)
	}
	r.works.Go(func() {
		defer close(s.destroyed)
		s.destroyWhenOver()
		r.noteLeftover(s.destroyErr)
	})
	if options.withProxy {
		if err := s.prepareProxy(ctx, r.config.Network, req.Policy); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	if s.lasting = options.lasting; s.lasting || launch.project != nil {
		s.toolEnv = toolVariables(s.Home(), launch.searchPath(), req.Policy)
	}
	if launch.project != nil {
		projectVariables(s.toolEnv, launch.project)
		session.AssistRenames()
	}
	if options.python {
		if options.lasting {
			session.FollowInstalls()
		}
		s.startHarness(guest.Python(launch.packages.path, options.preload), s.environment(nil))
	}
	return s, nil
}

// startInit starts the image's own Python or, where that has none and the code needs none, one that is lent to it.
func (r *Runner) startInit(ctx context.Context, launch *launchSpec, req *Request, options startOptions) (engine.Box, *guest.Session, error) {
	boxSpec := launch.box
	boxSpec.Argv, boxSpec.Freezable = guest.Argv(options.python), boxSpec.Freezable || options.lasting || boxSpec.Disk != nil
	if boxSpec.Disk != nil {
		// Or the init would run the .pth files in the disk's home as it starts.
		boxSpec.Argv = slices.Insert(boxSpec.Argv, 1, "-s")
	}
	needsOwn := options.python || !options.lasting && req.Language == Python
	mayBorrow := !needsOwn && boxSpec.Image.Name != spec.SystemImage
	// This file's presence spares later runs the attempt. An image's ID changes with its content.
	lacksPython := r.initFile("no-python", boxSpec.Image.ID)
	if !mayBorrow || !exists(lacksPython) {
		box, session, err := r.boot(ctx, launch.engine, boxSpec, boxSpec.Image.ID, req)
		if !mayBorrow || !errors.Is(err, engine.ErrNoProgram) {
			return box, session, err
		}
		writeCacheFile(lacksPython, nil)
	}
	python, err := r.lentPython(ctx, req.Policy)
	if err != nil {
		return nil, nil, err
	}
	boxSpec.Argv, boxSpec.Layers = guest.LentArgv(), append(slices.Clip(boxSpec.Layers), python)
	// The image has a say in how even a lent Python starts, so its bytecode serves no other image.
	return r.boot(ctx, launch.engine, boxSpec, boxSpec.Image.ID+python.Digest, req)
}

// boot starts a box and loads the init. pythonID is the same wherever the init's bytecode is.
func (r *Runner) boot(ctx context.Context, on engine.Engine, boxSpec engine.Spec, pythonID string, req *Request) (engine.Box, *guest.Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	box, err := on.Start(ctx, boxSpec)
	if err != nil {
		return nil, nil, err
	}
	req.enter(PhaseLoad)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errNoAnswer)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = box.Destroy() }) // Destroy is called again below
	cache := r.initFile(guest.Version(), pythonID)
	session, compiled, err := guest.Open(box, r.loadBytecode(cache))
	switch {
	case !stop():
		if err == nil {
			session.Close()
		}
		err = context.Cause(ctx)
	case err == nil:
		// An image's PATH, PYTHONPATH or .pth files can lead Python to a disk, where earlier code may have left its own.
		if boxSpec.Disk == nil {
			r.saveBytecode(cache, compiled)
		}
		return box, session, nil
	default:
		if usage, _ := box.Usage(); usage.OOMKills > 0 {
			err = errNoMemory
		} else {
			err = cmp.Or(box.Failure(), err)
		}
	}
	return nil, nil, errors.Join(err, box.Destroy())
}

// load gives a sandbox its proxy and the request's files, after those of our own.
func (s *Sandbox) load(ctx context.Context, network Network, req *Request, own []File) error {
	if err := s.prepareProxy(ctx, network, req.Policy); err != nil {
		return err
	}
	if proxy := s.proxy.Load(); proxy != nil {
		if req.Gate != nil {
			proxy.Hold(holder{req.Gate, s})
		}
		s.session.Listen(proxy.Serve)
	}
	return s.putFiles(ctx, startTimeout, slices.Concat(own, req.Files))
}

// initFile names what is remembered about the init of an image.
func (r *Runner) initFile(kind, image string) string {
	return filepath.Join(r.config.Home, "init", fmt.Sprintf("%s-%.12x", kind, sha256.Sum256([]byte(image))))
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// writeCacheFile ignores a failure, which costs the next start some milliseconds and nothing else.
func writeCacheFile(file string, content []byte) {
	_ = os.MkdirAll(filepath.Dir(file), 0o700)
	_ = os.WriteFile(file, content, 0o600)
}

func (r *Runner) loadBytecode(file string) []byte {
	if known, ok := r.bytecode.Load(file); ok {
		return known.([]byte)
	}
	stored, _ := os.ReadFile(file)
	if len(stored) < sha256.Size || sha256.Sum256(stored[sha256.Size:]) != [sha256.Size]byte(stored) {
		return nil // absent, or cut short by a crash or by another writer
	}
	r.bytecode.Store(file, stored[sha256.Size:])
	return stored[sha256.Size:]
}

func (r *Runner) saveBytecode(file string, compiled []byte) {
	if len(compiled) > 0 {
		r.bytecode.Store(file, compiled)
		sum := sha256.Sum256(compiled)
		writeCacheFile(file, append(sum[:], compiled...))
	}
}
