package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/bytesize"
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

// requirements returns the request's own, and those that its policy adds.
func (req *Request) requirements() (wanted, standing []deps.Requirement, err error) {
	var inline []string
	if req.Language == "" || req.Language == Python { // a command has no code, and so no header
		if inline, err = deps.Inline(req.Code); err != nil {
			return nil, nil, spec.Invalid("code", "%v", err)
		}
	}
	if wanted, err = deps.Parse(slices.Concat(req.Requirements, inline)); err != nil {
		return nil, nil, spec.Invalid("requirements", "%v", err)
	}
	switch {
	case len(wanted) > 0 && !req.Policy.Install:
		return nil, nil, spec.Invalid("requirements", "this profile allows no installs; use one that does, such as standard, or add the packages to the profile")
	case len(wanted) > 0 && req.Language == Node:
		return nil, nil, spec.Invalid("requirements", "they are Python packages, which Node cannot use; name an image that has the modules with --image")
	case req.Language == Node:
		return nil, nil, nil
	}
	if standing, err = deps.Parse(req.Policy.Packages); err != nil {
		return nil, nil, spec.Invalid("packages", "%v", err)
	}
	return wanted, standing, nil
}

func (r *Runner) packages(ctx context.Context, req *Request, img spec.Image) (sealed, error) {
	wanted, standing, err := req.requirements()
	if err != nil || len(wanted)+len(standing) == 0 {
		return sealed{}, err
	}
	req.enter(PhaseInstall)
	order := deps.Order{
		Home: r.config.Home, Index: r.config.Index, Network: r.config.Network,
		Image: img, Wanted: wanted, Standing: standing, NoCache: req.NoCache,
		Run: func(ctx context.Context, job deps.Job) (deps.Ending, error) { return r.install(ctx, req.Policy, job) },
	}
	if req.Expect != nil {
		order.Expected = strings.TrimPrefix(req.Expect.Layer, "sha256:")
	}
	layer, err := deps.Get(ctx, order)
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
		installerRights{layers: job.Layers, proxy: &runProxy{Proxy: job.Proxy, install: true}})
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
		log += fmt.Sprintf("glovebox: the install needs more than %s; raise index.install_memory in glovebox.toml\n", bytesize.Format(job.Memory))
	}
	return deps.Ending{OK: result.Status == StatusOK, Log: log}, nil
}
