// Package sandbox runs untrusted code. It is the one door: every script, build
// step and tool that Glovebox executes goes through a Runner.
//
// Runner.Open gives a live Sandbox, which starts processes, moves files and
// carries connections. Run does one job in such a sandbox and destroys it, and
// Keep uses one as a notebook.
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
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/rootfs/image"
)

// Config is what the runs of one Runner share.
type Config struct {
	// Home is the folder for images and sealed packages. Empty means
	// "glovebox" in the user's cache folder.
	Home    string
	Network Network
	Index   Index
	Pinned  []PinnedIndex
	MicroVM MicroVMSettings
	// Progress, if set, is a terminal that is shown how far an image's pull has come.
	Progress io.Writer
}

// Runner starts sandboxes. It is safe for concurrent use.
type Runner struct {
	config   Config
	engines  engines
	bytecode sync.Map // file name → the init's bytecode
	pool     pool
	// abandoned counts the installs that go on without the run that began them.
	abandoned atomic.Int64

	// life ends with Close, which then waits for all that is in work.
	life  context.Context
	end   context.CancelFunc
	mu    sync.Mutex
	works sync.WaitGroup
	// leftover says why a sandbox could not be removed.
	leftover error
}

// New returns a Runner. It touches nothing until the first run.
func New(config Config) *Runner {
	if config.Home == "" {
		cache, _ := os.UserCacheDir()
		config.Home = filepath.Join(cmp.Or(cache, "/var/cache"), "glovebox")
	}
	r := &Runner{config: config}
	r.engines.images = image.NewStore(config.Home)
	r.engines.images.Progress = config.Progress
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
	return errors.Join(r.leftover, r.engines.close())
}

// begin returns a context that Close cancels too, and waits for until done is called.
func (r *Runner) begin(ctx context.Context) (_ context.Context, done func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, nil, errRunnerClosed
	}
	r.works.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.life, cancel)
	return ctx, func() { stop(); cancel(); r.works.Done() }, nil
}

// noteLeftover keeps, for Close, the first failure to remove a sandbox.
func (r *Runner) noteLeftover(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leftover = cmp.Or(r.leftover, err)
}
