package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/internal/spec"
)

// sealed is a run's packages.
type sealed struct {
	layers       []spec.Layer
	path, digest string
	report       *Install
	failed       bool
	warnings     []string
	release      func()
}

func (req *Request) checkPackages() error {
	_, _, err := req.requirements()
	return err
}

// NamedPackages returns the requirements that the code itself names: in a PEP 723 header that is well formed, or with %pip install.
func (req Request) NamedPackages() []string {
	named, _ := req.namedPackages()
	return named
}

func (req *Request) namedPackages() ([]string, error) {
	if req.Language != "" && req.Language != Python { // a command has no code, and so names none
		return nil, nil
	}
	inline, err := deps.Inline(req.Code)
	return append(inline, req.pipRequirements()...), err
}

// requirements returns the request's own, and those that its policy adds.
func (req *Request) requirements() (wanted, standing []deps.Requirement, err error) {
	inline, err := req.namedPackages()
	if err != nil {
		return nil, nil, spec.Invalid("code", "%v", err)
	}
	if wanted, err = deps.Parse(slices.Concat(req.Requirements, inline)); err != nil {
		return nil, nil, spec.Invalid("requirements", "%v", err)
	}
	switch {
	case len(wanted) > 0 && !req.Policy.Install:
		return nil, nil, spec.Invalid("requirements", "this profile allows no installs; use one that does, such as standard, or add the packages to the profile")
	case len(wanted) > 0 && req.isNode():
		return nil, nil, spec.Invalid("requirements", "they are Python packages, which Node cannot use; name an image that has the modules with --image")
	case req.isNode():
		return nil, nil, nil
	}
	if standing, err = deps.Parse(req.Policy.Packages); err != nil {
		return nil, nil, spec.Invalid("packages", "%v", err)
	}
	return wanted, standing, nil
}

func (req *Request) pipRequirements() []string {
	_, named := guest.RewriteMagics(strings.TrimPrefix(req.Code, "\uFEFF"), req.Policy.Install)
	return named
}

func (r *Runner) packages(ctx context.Context, req *Request, img spec.Image) (sealed, error) {
	wanted, standing, err := req.requirements()
	if err != nil || len(wanted)+len(standing) == 0 {
		return sealed{}, err
	}
	req.enter(PhaseInstall)
	order := deps.Order{
		Home: r.config.Home, Index: r.config.Index, Pinned: r.config.Pinned, Network: r.config.Network,
		Image: img, Wanted: wanted, Standing: standing, NoCache: req.NoCache,
	}
	if req.Expect != nil {
		order.Expected = strings.TrimPrefix(req.Expect.Layer, "sha256:")
	}
	layer, err := r.getLayer(ctx, order, req.Policy)
	if err != nil {
		return sealed{}, err
	}
	report := &Install{Tool: layer.Tool, Cached: layer.Cached, Log: layer.Log, Packages: []Package{}, Network: layer.Network}
	if layer.Failed {
		return sealed{report: report, failed: true}, nil
	}
	report.Packages, report.Changes = append(report.Packages, layer.Packages...), layer.Changes
	return sealed{
		layers: []spec.Layer{layer.Layer()}, path: deps.Path, digest: "sha256:" + layer.Digest,
		report: report, warnings: layer.Warnings, release: layer.Release,
	}, nil
}

// maxAbandoned bounds what callers can keep running by asking and leaving.
const maxAbandoned = 2

// getLayer lets an install that has begun outlast a caller that gives up, as MCP hosts
// do after a minute. The retry then waits for that install, or finds it in the cache.
func (r *Runner) getLayer(caller context.Context, order deps.Order, policy Policy) (*deps.Sealed, error) {
	ctx, done, err := r.begin(context.WithoutCancel(caller))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var layer *deps.Sealed
	var begun atomic.Bool
	order.Run = func(ctx context.Context, job deps.Job) (deps.Ending, error) {
		if err := caller.Err(); err != nil {
			return deps.Ending{}, err
		}
		begun.Store(true)
		return r.install(ctx, policy, job)
	}
	ended := make(chan error, 1)
	go func() {
		defer cancel()
		var err error
		layer, err = deps.Get(ctx, order)
		ended <- err
	}()
	select {
	case err = <-ended:
	case <-caller.Done():
		if r.abandoned.Add(1) <= maxAbandoned && begun.Load() && !order.NoCache && r.life.Err() == nil {
			go func() {
				defer done()
				defer r.abandoned.Add(-1)
				if <-ended == nil && !layer.Failed {
					layer.Release()
				}
			}()
			return nil, caller.Err()
		}
		r.abandoned.Add(-1)
		cancel()
		err = <-ended
	}
	done()
	return layer, err
}

// install sends the installer through the door. Of the run that waits for it, it
// shares the engine and the image: not the code, files, variables, hosts or secrets.
func (r *Runner) install(ctx context.Context, waiting Policy, job deps.Job) (deps.Ending, error) {
	policy := Policy{
		Engine: waiting.Engine, Runtime: waiting.Runtime, Image: waiting.Image, Isolation: waiting.Isolation,
		Limits: Limits{
			Memory: job.Memory, Scratch: job.Memory, CPUs: max(waiting.Limits.CPUs, 1), Processes: 512,
			Timeout: job.Timeout, Stderr: 32 << 10, Input: 16 * mib,
		},
	}
	result, err := r.run(ctx,
		Request{Code: job.Code, Files: []File{{Path: "job.json", Content: job.Input}}, Policy: policy, Stdout: job.Archive, Cold: true},
		ownRights{layers: job.Layers, proxy: &runProxy{Proxy: job.Proxy, install: true}})
	if err != nil {
		return deps.Ending{}, err
	}
	log := result.Stderr
	if log != "" && !strings.HasSuffix(log, "\n") {
		log += "\n"
	}
	switch {
	case result.Status == StatusTimeout:
		log += fmt.Sprintf("glovebox: the install was stopped after %s; raise index.install_timeout in glovebox.toml\n", job.Timeout)
	case result.Status == StatusOutOfMemory || slices.Contains(result.LimitsReached, "scratch"):
		log += fmt.Sprintf("glovebox: the install needs more than %s; raise index.install_memory in glovebox.toml, "+
			"or take a smaller build from another index with [[index.pinned]]\n", bytesize.Format(job.Memory))
	}
	return deps.Ending{OK: result.Status == StatusOK, Log: log}, nil
}
