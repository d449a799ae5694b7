package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// freezeAfter spares a quick series of calls the cost of freezing between each two.
const freezeAfter = 50 * time.Millisecond

// Kept is a sandbox whose variables and files last from call to call. Between
// calls it is frozen. It takes one call at a time: another gets ErrBusy, and
// any after the sandbox or one of its interpreters has died gets ErrGone.
type Kept struct {
	policy Policy
	env    map[string]string
	first  *Result // what every result says of the footing

	life   context.Context
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // of the destruction, once ended
	busy   atomic.Bool

	mu      sync.Mutex // held for a call, a freeze or the destruction
	cell    *cell
	frozen  bool
	freezer *time.Timer
}

// Keep starts a sandbox that lasts until its Close or the Runner's. It takes
// the request's Policy, Requirements, Env and Files, and runs no code. The
// context bounds the start alone. A failed install is a *RequestError.
func (r *Runner) Keep(ctx context.Context, req Request) (*Kept, error) {
	life, done, err := r.begin(context.Background())
	if err != nil {
		return nil, err
	}
	k := &Kept{policy: req.Policy, env: req.Env, ended: make(chan struct{})}
	k.life, k.cancel = context.WithCancel(life)
	stop := context.AfterFunc(ctx, k.cancel)
	release, err := k.start(r, &req)
	if !stop() {
		err = ctx.Err()
	}
	go func() {
		defer done()
		defer close(k.ended)
		<-k.life.Done()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.cell != nil {
			k.err = k.cell.destroy()
		}
		release()
	}()
	if err != nil {
		_ = k.Close()
		_, err = settle(ctx, nil, err)
		return nil, err
	}
	k.freezer = time.AfterFunc(freezeAfter, k.freeze)
	return k, nil
}

func (k *Kept) start(r *Runner, req *Request) (release func(), err error) {
	base, result, err := r.prepare(k.life, req)
	if base == nil {
		return func() {}, installError(result, err)
	}
	k.first, base.launch.Freezable = result, true
	proxy, err := r.proxy(req.Policy)
	release = func() {
		if proxy != nil {
			proxy.Close()
		}
		base.release()
	}
	if err != nil {
		return release, err
	}
	req.enter(PhaseStart)
	if k.cell, err = r.start(k.life, base, harnessImports, req); err != nil {
		return release, err
	}
	return release, k.cell.furnish(k.life, req, proxy)
}

// Close destroys the sandbox, and cancels a call that is under way.
func (k *Kept) Close() error {
	k.cancel()
	<-k.ended
	return k.err
}

// Done is closed once the sandbox has been destroyed, for whatever reason.
func (k *Kept) Done() <-chan struct{} { return k.ended }

// Err returns ErrGone once the sandbox is ending, which can be before Done is closed, and nil until then.
func (k *Kept) Err() error {
	if k.life.Err() != nil {
		return ErrGone
	}
	return nil
}

func (k *Kept) freeze() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.life.Err() != nil || k.frozen {
		return
	}
	if k.frozen = true; k.cell.box.Freeze() != nil {
		k.cancel() // it may not run on unwatched
	}
}

// call gives f the thawed sandbox to itself. Files move under k.life, not the
// caller's context: the only way to stop them halfway is to destroy the sandbox.
func (k *Kept) call(ctx context.Context, f func(context.Context) error) error {
	if !k.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer k.busy.Store(false)
	k.freezer.Stop()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.life.Err() != nil || k.frozen && k.cell.box.Thaw() != nil {
		k.cancel()
		return ErrGone
	}
	k.frozen = false
	defer k.freezer.Reset(freezeAfter)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()
	err := f(ctx)
	if k.cell.broken {
		k.cancel()
		if err != nil {
			return fmt.Errorf("%w (%v)", ErrGone, err) //nolint:errorlint // ErrGone is what callers act on
		}
	}
	return err
}

// Run executes code beside what earlier calls left. The Policy is the
// sandbox's: of the request's, only the limits of time and output count, and
// only to tighten. Code past its time is interrupted, and if it does not yield
// the sandbox ends.
func (k *Kept) Run(ctx context.Context, req Request) (*Result, error) {
	asked := req.Policy.Limits
	asked.Memory, asked.CPUs, asked.Processes, asked.Scratch = 0, 0, 0, 0
	limits, err := k.policy.Limits.Tighten(asked)
	req.Policy, req.Policy.Limits, req.Language = k.policy, limits, cmp.Or(req.Language, Python)
	switch {
	case err != nil:
		return nil, err
	case req.Stdin != nil:
		return nil, spec.Invalid("stdin", "a kept sandbox has none; put a file instead")
	case len(req.Requirements) > 0 || len(req.Env) > 0:
		return nil, spec.Invalid("requirements", "packages and variables are fixed when a kept sandbox is created")
	}
	req.Env = k.env
	if err := req.Validate(); err != nil {
		return nil, err
	}

	result := newResult(k.first.Sandbox)
	result.Install, result.Sandbox.Policy = k.first.Install, req.Policy.Digest()
	err = k.call(ctx, func(ctx context.Context) error {
		if err := k.cell.put(k.life, k.cell.codeFiles(&req), req.Files); err != nil {
			return err
		}
		err := k.cell.execute(ctx, &req, result)
		if k.cell.broken {
			result.Warnings = append(result.Warnings, ErrGone.Error())
		}
		return err
	})
	if errors.Is(err, ErrBusy) || errors.Is(err, ErrGone) {
		return nil, err
	}
	return settle(ctx, result, err)
}

// Put stores files in the workspace, in place of any with the same paths.
func (k *Kept) Put(ctx context.Context, files []File) error {
	if err := checkFiles(files, "", k.policy.Limits.Input); err != nil {
		return err
	}
	return k.call(ctx, func(context.Context) error { return k.cell.put(k.life, nil, files) })
}

// List returns the workspace's first 10,000 regular files, without content or digest.
func (k *Kept) List(ctx context.Context) ([]File, error) {
	found, err := k.fetch(ctx, (*guest.Session).List)
	if err != nil {
		return nil, err
	}
	files := []File{}
	for _, file := range found.Files {
		files = append(files, File{Path: file.Path, Size: file.Size, MIME: spec.MIME(file.Path)})
	}
	return files, nil
}

// Get returns one file of the workspace. If there is none, the error wraps fs.ErrNotExist.
func (k *Kept) Get(ctx context.Context, path string) (File, error) {
	if err := checkFiles(nil, path, 0); err != nil || path == "" {
		return File{}, cmp.Or(err, spec.Invalid("files", "name a path"))
	}
	found, err := k.fetch(ctx, func(s *guest.Session) (*guest.Collection, error) { return s.Get(path, k.policy.Limits.Output) })
	switch {
	case err != nil:
		return File{}, err
	case len(found.Files) == 1:
		found.Files[0].Path = path
		return spec.NewFile(found.Files[0].Path, found.Files[0].Content), nil
	case len(found.Skipped) == 1 && found.Skipped[0].Reason != guest.Missing:
		return File{}, spec.Invalid("files", "%q: %s", path, skipText(found.Skipped[0].Reason))
	}
	return File{}, fmt.Errorf("%q: %w", path, fs.ErrNotExist)
}

func (k *Kept) fetch(ctx context.Context, ask func(*guest.Session) (*guest.Collection, error)) (found *guest.Collection, err error) {
	err = k.call(ctx, func(context.Context) error {
		return k.cell.guard(k.life, func() (err error) {
			found, err = ask(k.cell.session)
			return err
		})
	})
	return found, err
}
