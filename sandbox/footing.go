package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// footing is all that a sandbox needs before it has a request.
type footing struct {
	engine   engine.Engine
	launch   engine.Spec
	packages sealed
	// walls names the engine and its runtime.
	walls string
}

// prepare checks a request, and finds its engine, image and packages. Without
// a footing, the result or the error says why not.
func (r *Runner) prepare(ctx context.Context, req *Request) (*footing, *Result, error) {
	if err := req.Validate(); err != nil {
		return nil, nil, err
	}
	req.Language = cmp.Or(req.Language, Python)
	policy := req.Policy
	result := newResult(Provenance{Engine: policy.EngineName(), Image: policy.Image, Policy: policy.Digest()})

	walls, img, err := r.ground(ctx, policy)
	if err != nil {
		return nil, result, err
	}
	result.Sandbox.Image, result.Sandbox.ImageCreated = img.Name, img.Created
	packages, err := r.packages(ctx, req, img)
	if err != nil {
		return nil, result, err
	}
	result.Install, result.Sandbox.Layer, result.Warnings = packages.report, packages.digest, packages.warnings
	if packages.failed {
		result.Status = StatusInstallFailed
		return nil, result, ctx.Err()
	}
	if want := req.Expect; want != nil && (want.Image != img.Name || want.Layer != packages.digest) {
		(&footing{packages: packages}).release()
		return nil, result, &RefusedError{Cause: "the image or the packages are not the ones that were expected", Fix: "ask for a new run"}
	}
	limits := policy.Limits
	return &footing{
		engine: walls, walls: policy.EngineName() + "/" + policy.Runtime, packages: packages,
		launch: engine.Spec{
			Image: img, Argv: guest.Argv(), Env: environment(img, limits.CPUs), Layers: packages.layers,
			Limits: engine.Limits{Memory: limits.Memory, CPUs: limits.CPUs, Processes: limits.Processes, Scratch: limits.Scratch},
		},
	}, result, nil
}

// release lets the sealed packages be pruned again.
func (f *footing) release() {
	if f.packages.release != nil {
		f.packages.release()
	}
}

// key is equal for footings whose sandboxes cannot be told apart.
func (f *footing) key() string {
	return fmt.Sprint(f.walls, "\x00", f.launch.Image.Name, "\x00", f.launch.Image.ID, f.launch.Layers, f.launch.Limits)
}

// threadCounts would otherwise follow the host's cores, far past the process limit.
var threadCounts = []string{
	"PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_MAX_THREADS",
	"NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
}

// environment is the image's variables and ours, and nothing of this process's.
func environment(img spec.Image, cpus float64) []string {
	env := []string{
		"HOME=" + spec.Home, "USER=" + spec.User, "LANG=C.UTF-8", "MPLBACKEND=Agg",
		"PYTHONUNBUFFERED=1",        // what was printed before a timeout is not lost
		"PYTHONDONTWRITEBYTECODE=1", // __pycache__ is no output
	}
	for _, name := range threadCounts {
		env = append(env, fmt.Sprintf("%s=%.0f", name, math.Ceil(cpus)))
	}
	taken := map[string]bool{}
	var merged []string
	for _, variable := range append(append(env, img.Env...), "PATH=/usr/local/bin:/usr/bin:/bin") {
		if name, _, _ := strings.Cut(variable, "="); !taken[name] {
			taken[name] = true
			merged = append(merged, variable)
		}
	}
	return merged
}
