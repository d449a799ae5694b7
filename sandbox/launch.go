package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/rootfs/volume"
	"github.com/glovebox/glovebox/internal/spec"
)

// launchSpec is all that a sandbox is started from. It holds its packages in place until release.
type launchSpec struct {
	engine engine.Engine
	// box lacks only what depends on how the sandbox will be used.
	box      engine.Spec
	packages sealed
	volume   *volume.Volume
	project  *Project
	// runtime names the engine's, if the policy does.
	runtime    string
	provenance Provenance
}

// prepare checks a request, and finds its engine, image and packages. Without
// a launchSpec, the result or the error says why there is none.
func (r *Runner) prepare(ctx context.Context, req *Request) (*launchSpec, *Result, error) {
	if err := req.Validate(); err != nil {
		return nil, nil, err
	}
	req.defaultLanguage()
	req.Policy = egress.ExpandPolicy(req.Policy)
	policy := req.Policy
	result := newResult(Provenance{Engine: policy.EngineName(), Image: policy.Image, Policy: policy.Digest()})

	chosen, img, err := r.findEngine(ctx, policy)
	if err != nil {
		return nil, result, err
	}
	result.Sandbox.Image, result.Sandbox.ImageCreated, result.Sandbox.Emulated = img.Name, img.Created, isEmulator(chosen)
	packages, err := r.packages(ctx, req, img)
	if err != nil {
		return nil, result, err
	}
	result.Install, result.Sandbox.Layer, result.Warnings = packages.report, packages.digest, packages.warnings
	if result.Sandbox.Emulated {
		result.Warnings = append(slices.Clip(result.Warnings), warningEmulated)
	}
	if packages.failed {
		result.Status = StatusInstallFailed
		return nil, result, ctx.Err()
	}
	if req.User != "" { // its programs were written for another kind of sandbox
		img = image.AliasPython(img)
	}
	limits := policy.Limits
	launch := &launchSpec{
		engine: chosen, runtime: policy.Runtime, packages: packages, provenance: result.Sandbox,
		box: engine.Spec{
			Image: img, Env: imageEnvironment(img, limits.CPUs, req.User), User: req.User, Layers: packages.layers, Freezable: len(policy.Ask) > 0,
			Limits: engine.Limits{Memory: limits.Memory, CPUs: limits.CPUs, Processes: limits.Processes, Scratch: limits.Scratch, LowPriority: req.LowPriority},
		},
	}
	if err := cmp.Or(r.nameUser(launch, policy), r.lendFolders(&launch.box, policy), r.showProject(launch, req.Project)); err != nil {
		launch.release()
		return nil, result, err
	}
	if want := req.Expect; want != nil && (want.Image != img.Name || want.Layer != packages.digest) {
		launch.release()
		return nil, result, &RefusedError{Cause: "the image or the packages are not the ones that were expected", Fix: "ask for a new run"}
	}
	return launch, result, nil
}

// release lets the sealed packages be pruned again, and another sandbox have the disk.
func (l *launchSpec) release() {
	if l.volume != nil {
		l.volume.Close()
	}
	if l.packages.release != nil {
		l.packages.release()
	}
}

// key is equal for those whose sandboxes cannot be told apart.
func (l *launchSpec) key() string {
	return fmt.Sprint(l.provenance.Engine, l.provenance.Emulated, "/", l.runtime, "\x00", l.box.Image.Name, "\x00", l.box.Image.ID, "\x00", l.box.User, l.box.Layers, l.box.Mounts, l.box.Limits, l.box.Freezable)
}

// newResult starts the result of a process or a call in a sandbox that lasts.
func (l *launchSpec) newResult() *Result {
	result := newResult(l.provenance)
	result.Install = l.packages.report
	return result
}

// searchPath is the image's PATH.
func (l *launchSpec) searchPath() string {
	for _, variable := range l.box.Env {
		if search, found := strings.CutPrefix(variable, "PATH="); found {
			return search
		}
	}
	return ""
}

// installError is for callers that have no Result in which to report a failed install.
func installError(result *Result, err error) error {
	if err != nil {
		return err
	}
	log, _ := Cut(result.Install.Log, 2000)
	return spec.Invalid("requirements", "the install failed: %s", log)
}

// threadCounts would otherwise follow the host's cores, far past the process limit.
var threadCounts = []string{
	"PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_MAX_THREADS",
	"NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
}

const leakOptions = "LSAN_OPTIONS"

// imageEnvironment is the image's variables and ours, and nothing of this process's.
func imageEnvironment(img spec.Image, cpus float64, user string) []string {
	env := []string{
		"HOME=" + spec.HomeOf(user), "USER=" + cmp.Or(user, spec.User), "LANG=C.UTF-8", "MPLBACKEND=Agg",
		"PYTHONUNBUFFERED=1",            // what was printed before a timeout is not lost
		"PYTHONDONTWRITEBYTECODE=1",     // __pycache__ is no output
		leakOptions + "=detect_leaks=0", // the search needs ptrace, without which a correct program fails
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
