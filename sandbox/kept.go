package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

const maxListed = 10_000

// Kept is a Sandbox used as a notebook: its variables and files last from call
// to call. It takes one call at a time: another gets ErrBusy, and any after the
// sandbox or one of its interpreters has died gets ErrGone.
type Kept struct {
	runner  *Runner
	sandbox *Sandbox
	busy    atomic.Bool
	// turn keeps Check and a call apart, without Check making the sandbox busy.
	turn sync.Mutex
	// installing is full while a notebook's cell brings packages, since all arrive in one folder.
	installing chan struct{}
}

// Keep is Open for a Kept sandbox. The image must have Python.
func (r *Runner) Keep(ctx context.Context, req Request) (*Kept, error) {
	s, err := r.open(ctx, req, startOptions{python: true, preload: harnessImports})
	if err != nil {
		return nil, err
	}
	s.interpreters.keep = true
	return &Kept{runner: r, sandbox: s, installing: make(chan struct{}, 1)}, nil
}

// Sandbox returns the live sandbox that the calls run in. Its commands,
// transfers and connections go on beside a call, and never get ErrBusy.
func (k *Kept) Sandbox() *Sandbox { return k.sandbox }

// Close destroys the sandbox, and cancels a call that is under way.
func (k *Kept) Close() error { return k.sandbox.Close() }

// Done is closed once the sandbox has been destroyed, for whatever reason.
func (k *Kept) Done() <-chan struct{} { return k.sandbox.Done() }

// Err wraps ErrGone once the sandbox is ending, which can be before Done is closed, and is nil until then.
func (k *Kept) Err() error { return k.sandbox.Err() }

// Check ends the sandbox if one of its interpreters has died since the last call,
// so that Err says so before another call is made. During a call it does nothing.
func (k *Kept) Check() {
	if k.turn.TryLock() {
		defer k.turn.Unlock()
		k.sandbox.checkInterpreters()
	}
}

// Network returns the proxy's decisions that no call's Result has had, such as
// those about a background process after the last call. It also works after Close.
func (k *Kept) Network() []Connection { return k.sandbox.Network() }

// call gives f the sandbox to itself.
func (k *Kept) call(f func(*Sandbox) error) error {
	if !k.busy.CompareAndSwap(false, true) {
		return ErrBusy
	}
	defer k.busy.Store(false)
	k.turn.Lock()
	defer k.turn.Unlock()
	k.sandbox.checkInterpreters()
	return f(k.sandbox)
}

// transferTimeout bounds a step that moves files or starts Python again. What
// earlier calls left behind runs meanwhile, and so may get no more time than a call.
func (k *Kept) transferTimeout() time.Duration {
	return min(startTimeout, k.sandbox.policy.Limits.Timeout+k.sandbox.grace())
}

// Run executes code beside what earlier calls left. The Policy is the
// sandbox's: of the request's, only the limits of time and output count, and
// only to tighten. Code past its time is interrupted, and if it does not yield
// the sandbox ends.
func (k *Kept) Run(ctx context.Context, req Request) (*Result, error) {
	err := k.setCellPolicy(&req)
	switch {
	case err != nil:
		return nil, err
	case req.Stdin != nil:
		return nil, spec.Invalid("stdin", "a kept sandbox has none; put a file instead")
	case len(req.Requirements) > 0 || len(req.Env) > 0:
		return nil, spec.Invalid("requirements", "packages and variables are fixed when a kept sandbox is created; a Python cell can add packages with %%pip install")
	}
	req.Env = k.sandbox.env
	if err := req.Validate(); err != nil {
		return nil, err
	}
	req.defaultLanguage()

	result := k.sandbox.launch.newResult()
	result.Sandbox.Policy = req.Policy.Digest()
	err = k.call(func(s *Sandbox) error {
		job, err := k.runner.compile(ctx, &req, true)
		if err != nil {
			return err
		}
		packages, err := k.runner.cellPackages(ctx, &req, s.launch.box, result)
		if err != nil || result.Status == StatusInstallFailed {
			return err
		}
		defer packages.release()
		release, err := s.acquire()
		if err != nil {
			return err
		}
		defer release()
		if err := s.admitCell(ctx, k.transferTimeout(), result); err != nil {
			return err
		}
		if err := s.putFiles(ctx, k.transferTimeout(), slices.Concat(s.codeFiles(&req), req.Files, packages.files)); err != nil {
			return err
		}
		err = s.execute(ctx, &req, job, result, release)
		if s.checkInterpreters(); s.Err() != nil && s.disk != nil {
			result.Warnings = append(result.Warnings, "the sandbox has stopped, with all of its processes and variables")
		} else if s.Err() != nil {
			result.Warnings = append(result.Warnings, ErrGone.Error())
		}
		return err
	})
	if errors.Is(err, ErrBusy) || errors.Is(err, ErrGone) {
		return nil, err
	}
	return settle(ctx, result, err)
}

// setCellPolicy gives a request the sandbox's policy, under its own limits of time and output.
func (k *Kept) setCellPolicy(req *Request) error {
	asked := req.Policy.Limits
	asked.Memory, asked.CPUs, asked.Processes, asked.Scratch = 0, 0, 0, 0
	limits, err := k.sandbox.policy.Limits.Tighten(asked)
	req.Policy, req.Policy.Limits = k.sandbox.policy, limits
	return err
}

// Put stores files in the workspace, in place of any with the same paths.
func (k *Kept) Put(ctx context.Context, files []File) error {
	if err := checkFiles(files, "", k.sandbox.policy.Limits.Input); err != nil {
		return err
	}
	return k.call(func(s *Sandbox) error {
		return s.use(func() error { return s.putFiles(ctx, k.transferTimeout(), files) })
	})
}

// download gives f the sandbox to itself, for a limited time.
func (k *Kept) download(f func(*Sandbox, *watchdog) error) error {
	return k.call(func(s *Sandbox) error {
		return s.use(func() error {
			dog := s.watchdog(k.transferTimeout())
			defer dog.stop()
			return f(s, dog)
		})
	})
}

// List returns the workspace's first 10,000 regular files, without content or digest.
func (k *Kept) List(ctx context.Context) (files []File, err error) {
	err = k.download(func(s *Sandbox, _ *watchdog) (err error) {
		files, err = s.ListFiles(ctx)
		return err
	})
	return files, err
}

// ListFiles is Kept.List, beside whatever is running.
func (s *Sandbox) ListFiles(ctx context.Context) ([]File, error) {
	files := []File{}
	err := s.use(func() error {
		down := s.session.Download(guest.Names, s.Workspace(), 0, 0)
		defer down.Close()
		return closeOnCancel(ctx, down, func() error {
			for len(files) < maxListed {
				entry, err := down.Next()
				if errors.Is(err, io.EOF) {
					break
				} else if err != nil {
					return err
				} else if entry.Kind == guest.File && safeName(entry.Name) {
					files = append(files, File{Path: entry.Name, Size: entry.Size, MIME: spec.MIME(entry.Name)})
				}
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// Get returns one file of the workspace. If there is none, the error wraps fs.ErrNotExist.
func (k *Kept) Get(ctx context.Context, path string) (File, error) { return k.Save(ctx, path, nil) }

// Save is Get, but hands the content to save as a stream, as Request.SaveFile does.
func (k *Kept) Save(ctx context.Context, path string, save SaveFunc) (file File, err error) {
	if err := checkFiles(nil, path, 0); err != nil || path == "" {
		return File{}, cmp.Or(err, spec.Invalid("files", "name a path"))
	}
	err = k.download(func(s *Sandbox, dog *watchdog) error {
		return s.readFile(ctx, path, func(entry guest.Entry, content io.Reader) (err error) {
			entry.Name = path
			file, err = receiveFile(entry, io.TeeReader(content, dog), save)
			return err
		})
	})
	if err != nil {
		return File{}, err
	}
	return file, nil
}
