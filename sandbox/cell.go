package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// patience bounds each step in which no untrusted code should be running:
// starting, preloading, and moving files. It is generous for gVisor on a busy host.
const patience = 2 * time.Minute

var errNoMemory = errors.New("the sandbox ran out of memory before the code started")

// cell is a live sandbox.
type cell struct {
	box      engine.Box
	session  *guest.Session
	image    string
	packages string
	path     string // the image's PATH
	proxy    *runProxy
	pooled   bool
	keep     bool
	jobs     uint32
	// broken says that the sandbox can take no further job.
	broken bool
}

func (r *Runner) start(ctx context.Context, base *footing, preload []string, req *Request) (*cell, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	box, err := base.engine.Start(ctx, base.launch)
	if err != nil {
		return nil, err
	}
	req.enter(PhaseLoad)
	c := &cell{box: box, image: base.launch.Image.Name, packages: base.packages.path, keep: base.launch.Freezable}
	for _, variable := range base.launch.Env {
		if path, found := strings.CutPrefix(variable, "PATH="); found {
			c.path = path
		}
	}
	cache := filepath.Join(r.config.Home, "init", fmt.Sprintf("%s-%.12x", guest.Version(), sha256.Sum256([]byte(base.launch.Image.ID))))

	var compiled []byte
	err = c.guard(ctx, func() (err error) {
		c.session, compiled, err = guest.Open(box, guest.Setup{Bytecode: r.loadBytecode(cache), Packages: c.packages, Preload: preload})
		return err
	})
	var failure *guest.Failure
	switch {
	case errors.Is(err, guest.ErrNoHello):
		err = box.Failure()
	case errors.As(err, &failure):
		err = &spec.RefusedError{Cause: fmt.Sprintf("Python could not get ready: %q", failure.Reason), Fix: "preload only modules that the image or the profile's packages have"}
	case err == nil:
		r.saveBytecode(cache, compiled)
		return c, nil
	}
	return nil, errors.Join(err, c.destroy())
}

// guard runs a step that talks to the init, and destroys the sandbox if the
// step outlasts the context or our patience.
func (c *cell) guard(ctx context.Context, step func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the sandbox stopped answering"))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = c.box.Destroy() })
	err := step()
	if !stop() {
		c.broken = true
		return context.Cause(ctx)
	}
	if err == nil {
		return nil
	}
	if usage, _ := c.box.Usage(); usage.OOMKills > 0 {
		err = errNoMemory
	}
	c.broken = c.broken || !errors.As(err, new(*guest.Failure))
	return err
}

func (c *cell) destroy() error {
	if c.session != nil {
		c.session.Close()
	}
	return c.box.Destroy()
}

// furnish gives a sandbox its proxy, the code and the input files.
func (c *cell) furnish(ctx context.Context, req *Request, proxy *runProxy) error {
	var files []guest.File
	if c.proxy = proxy; proxy != nil {
		if err := c.session.Listen(proxy.Serve); err != nil {
			return err
		}
		for path, content := range proxy.files() {
			files = append(files, guest.File{Path: path, Content: content})
		}
	}
	if !c.keep {
		files = append(files, c.codeFiles(req)...)
	}
	return c.put(ctx, files, req.Files)
}

// put stores our own files, and then a caller's in the workspace.
func (c *cell) put(ctx context.Context, files []guest.File, inputs []File) error {
	for _, input := range inputs {
		content, err := input.Bytes()
		if err != nil {
			return err
		}
		files = append(files, guest.File{Path: spec.Workspace + "/" + input.Path, Content: content})
	}
	if len(files) == 0 {
		return nil
	}
	err := c.guard(ctx, func() error { return c.session.Put(files) })
	var failure *guest.Failure
	if !errors.As(err, &failure) {
		return err
	}
	if strings.Contains(strings.ToLower(failure.Reason), syscall.ENOSPC.Error()) {
		return &RequestError{Field: "limits.scratch_bytes", Reason: "the code and the input files do not fit in the scratch space"}
	}
	return &RequestError{Field: "files", Reason: fmt.Sprintf("cannot store %q", failure.Reason)}
}

// The init's bytecode saves each start several milliseconds. It is only a
// cache, so failing to read or write it costs those and nothing else.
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
	if len(compiled) == 0 {
		return
	}
	r.bytecode.Store(file, compiled)
	sum := sha256.Sum256(compiled)
	_ = os.MkdirAll(filepath.Dir(file), 0o700)
	_ = os.WriteFile(file, append(sum[:], compiled...), 0o600)
}
