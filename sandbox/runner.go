// Package sandbox runs untrusted code. It is the one door: every script, build
// step and tool that Glovebox executes goes through Runner.Run, or through a
// Kept sandbox, which is the same machinery left standing between calls.
//
//	runner := sandbox.New(sandbox.Config{})
//	defer runner.Close()
//	result, err := runner.Run(ctx, sandbox.Request{Code: "print(6*7)", Policy: sandbox.Standard()})
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/spec"
)

// Config is what the runs of one Runner share.
type Config struct {
	// Home is the folder for images and sealed packages. Empty means
	// "glovebox" in the user's cache folder.
	Home    string
	Network Network
	Index   Index
	// Progress, if set, is a terminal that is shown how far an image's pull has come.
	Progress io.Writer
}

// Runner starts sandboxes. It is safe for concurrent use.
type Runner struct {
	config   Config
	grounds  grounds
	bytecode sync.Map // file name → the init's bytecode
	pool     pool

	// life ends with Close, which then waits for all that is in work.
	life  context.Context
	end   context.CancelFunc
	mu    sync.Mutex
	works sync.WaitGroup
	// leftover says why a sandbox could not be removed.
	leftover error
}

var errClosed = errors.New("the runner is closed")

// New returns a Runner. It touches nothing until the first run.
func New(config Config) *Runner {
	if config.Home == "" {
		cache, _ := os.UserCacheDir()
		config.Home = filepath.Join(cmp.Or(cache, "/var/cache"), "glovebox")
	}
	r := &Runner{config: config}
	r.grounds.images = image.NewStore(config.Home)
	r.grounds.images.Progress = config.Progress
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Close cancels what still runs, and returns once every sandbox is gone. Call
// it before the program exits: after a success, Run does not wait for that.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.works.Wait()
	return errors.Join(r.leftover, r.grounds.close())
}

// begin returns a context that Close cancels too, and waits for until done is called.
func (r *Runner) begin(ctx context.Context) (_ context.Context, done func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, nil, errClosed
	}
	r.works.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.life, cancel)
	return ctx, func() { stop(); cancel(); r.works.Done() }, nil
}

// Run executes code in a sandbox that no other run has used or will use.
//
// However the code ends, a timeout, a failed install and a canceled context
// included, that is a Result. An error is a *RequestError, a *RefusedError or
// a failure of Glovebox itself.
func (r *Runner) Run(ctx context.Context, req Request) (*Result, error) {
	return r.run(ctx, req, extras{})
}

// extras are what the installer's run has, and no caller may ask for.
type extras struct {
	layers []spec.Layer
	// proxy stands in for the policy's. Whoever made it closes it.
	proxy *runProxy
}

func (r *Runner) run(ctx context.Context, req Request, more extras) (*Result, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	base, result, err := r.prepare(ctx, &req)
	if base == nil {
		return settle(ctx, result, err)
	}
	base.launch.Layers = append(base.launch.Layers, more.layers...)

	proxy := more.proxy
	if proxy == nil {
		if proxy, err = r.proxy(req.Policy); err != nil {
			base.release()
			return nil, err
		} else if proxy != nil {
			defer proxy.Close()
		}
	}

	req.enter(PhaseStart)
	c, err := r.obtain(ctx, base, &req, proxy)
	if err != nil {
		base.release()
		return settle(ctx, result, err)
	}
	err = c.execute(ctx, &req, result)
	result.Sandbox.Pooled = c.pooled
	if result.Status == StatusOK { // this answer need not wait for the kernel's clean-up
		r.works.Go(func() { r.dispose(c, base) })
	} else {
		r.dispose(c, base)
	}
	return settle(ctx, result, err)
}

// dispose destroys a used sandbox, and keeps the first failure for Close.
func (r *Runner) dispose(c *cell, base *footing) {
	err := c.destroy()
	base.release()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leftover = cmp.Or(r.leftover, err)
}

// obtain returns a sandbox with the request's files in it: the pool's, if it has one that works.
func (r *Runner) obtain(ctx context.Context, base *footing, req *Request, proxy *runProxy) (*cell, error) {
	if c := r.pool.take(base, req); c != nil {
		req.enter(PhaseLoad)
		if c.furnish(ctx, req, proxy) == nil {
			return c, nil
		}
		_ = c.destroy()
	}
	c, err := r.start(ctx, base, nil, req)
	if err != nil {
		return nil, err
	}
	if err := c.furnish(ctx, req, proxy); err != nil {
		return nil, errors.Join(err, c.destroy())
	}
	return c, nil
}

// Prepare fetches the image and installs the packages that a request needs,
// and runs nothing else. The Result's Sandbox and Install say what Run would
// stand on now; its Status is ok, install_failed or canceled.
func (r *Runner) Prepare(ctx context.Context, req Request) (*Result, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	base, result, err := r.prepare(ctx, &req)
	if base != nil {
		base.release()
		result.Status, result.ExitCode = StatusOK, 0
	}
	return settle(ctx, result, err)
}

// settle sorts what went wrong into results and the errors that callers can tell apart.
func settle(ctx context.Context, result *Result, err error) (*Result, error) {
	var refusal *spec.RefusedError
	var bad *RequestError
	switch {
	case err == nil:
		return result, nil
	case errors.As(err, &bad):
		return nil, bad
	case result != nil && errors.Is(err, errNoMemory):
		outOfMemory(result)
		return result, nil
	case result != nil && ctx.Err() != nil:
		result.Status, result.ExitCode = StatusCanceled, exitCanceled
		return result, nil
	case errors.As(err, &refusal):
		return nil, refusal
	}
	return nil, err
}

func (req *Request) enter(phase Phase) {
	if req.OnPhase != nil {
		req.OnPhase(phase)
	}
}
