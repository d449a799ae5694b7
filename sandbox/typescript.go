package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/guest/typescript"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	compilerPath   = "/glovebox/compiler"
	compileTimeout = 30 * time.Second
)

// compile returns a request's code as its harness is to get it. TypeScript is compiled
// by this very program, in a sandbox of its own that has nothing else of the request.
func (r *Runner) compile(ctx context.Context, req *Request, cell bool) (guest.Job, error) {
	switch {
	case req.Language != TypeScript:
		return guest.Job{Code: req.source()}, nil
	case runtime.GOOS != "linux": // this program cannot run in a container
		return guest.Job{Code: req.source(), Syntax: guest.TypeScript}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return guest.Job{}, err
	}
	info, err := os.Stat(self)
	if err != nil {
		return guest.Job{}, &RefusedError{Cause: "TypeScript is compiled by Glovebox's own program, which is gone: " + err.Error(), Fix: "start Glovebox again"}
	}
	// An engine that copies a layer does so into a folder.
	program := path.Join(compilerPath, filepath.Base(self))
	layer := spec.Layer{Path: program, Source: self, Digest: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, self, info.Size(), info.ModTime())))}
	policy := Policy{Engine: req.Policy.Engine, Runtime: req.Policy.Runtime, Isolation: req.Policy.Isolation, Limits: Standard().Limits}
	// A dynamic build needs the host's libraries, so the system image is best, if it has a Python for the init.
	if policy.EngineName() == Docker {
		policy.Image, layer.Path = req.Policy.Image, compilerPath
	} else if !exists("/usr/bin/python3") && !exists("/usr/local/bin/python3") {
		policy.Image = req.Policy.Image
	}
	policy.Limits.Timeout, policy.Limits.Stdout = compileTimeout, maxCode
	result, err := r.run(ctx, Request{
		Argv:  append([]string{program}, typescript.Arguments(cmp.Or(req.Name, "main.ts"), cell)...),
		Stdin: strings.NewReader(req.source()), Policy: policy, Cold: true,
	}, ownRights{layers: []spec.Layer{layer}})
	switch {
	case err != nil || ctx.Err() != nil:
		return guest.Job{}, cmp.Or(ctx.Err(), err)
	case result.Error != nil:
		return guest.Job{}, &RefusedError{
			Cause: "the TypeScript compiler could not start: " + result.Error.Message,
			Fix:   "use a static build of Glovebox that all users may execute",
		}
	case result.Status != StatusOK || result.Truncated:
		return guest.Job{}, spec.Invalid("code", "is too large or nested too deeply to compile in %s and 512 MiB, into 16 MiB", compileTimeout)
	}
	return guest.Job{Code: result.Stdout, Syntax: guest.Compiled}, nil
}
