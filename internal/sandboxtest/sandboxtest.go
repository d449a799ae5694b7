// Package sandboxtest gives tests real sandboxes, on each engine that this machine has.
package sandboxtest

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// engines holds, for each engine, what turns the standard policy into one that uses it.
var engines = []struct {
	name   string
	adjust func(testing.TB, *sandbox.Policy)
}{
	{sandbox.Native, func(testing.TB, *sandbox.Policy) {}},
	{sandbox.GVisor, func(testing.TB, *sandbox.Policy) {}},
	{sandbox.Docker, func(t testing.TB, policy *sandbox.Policy) {
		// Without these the engine would turn to the machine's own daemon, and that to Docker Hub.
		testenv.Setting(t, "DOCKER_HOST", "a daemon for tests")
		policy.Image = testenv.Setting(t, "GLOVEBOX_TEST_DOCKER_IMAGE", "an image of that daemon with python3")
	}},
}

// Each runs a test on every engine that starts in a moment, with the standard policy for that engine.
func Each(t *testing.T, test func(*testing.T, *sandbox.Runner, sandbox.Policy)) {
	t.Helper()
	for _, e := range engines {
		t.Run(e.name, func(t *testing.T) {
			policy := sandbox.Standard()
			policy.Engine = e.name
			e.adjust(t, &policy)
			Need(t, policy)
			test(t, newRunner(t), policy)
		})
	}
}

// EachAndMicroVM is Each for the suites that are worth the seconds which an emulated machine takes to boot.
func EachAndMicroVM(t *testing.T, test func(*testing.T, *sandbox.Runner, sandbox.Policy)) {
	t.Helper()
	Each(t, test)
	t.Run(sandbox.MicroVM, func(t *testing.T) {
		policy := MicroVM(t)
		test(t, newRunner(t), policy)
	})
}

// MicroVM returns the standard policy for that engine, on a machine that has it. Its runner needs Config.
func MicroVM(t testing.TB) sandbox.Policy {
	t.Helper()
	testenv.MicroVMCache(t)
	policy := sandbox.Standard()
	policy.Engine = sandbox.MicroVM
	Need(t, policy)
	return policy
}

// Config has a new home, allows emulation, and shares the microvm engine's read-only devices among all tests.
func Config(t testing.TB) sandbox.Config {
	config := sandbox.Config{Home: t.TempDir(), MicroVM: sandbox.MicroVMSettings{Emulate: true}}
	if shared := os.Getenv(testenv.MicroVMCacheSetting); shared != "" {
		if err := errors.Join(os.MkdirAll(shared, 0o700), os.Symlink(shared, filepath.Join(config.Home, "microvm"))); err != nil {
			t.Fatal(err)
		}
	}
	return config
}

// Runner returns a runner on a machine that can run the standard policy.
func Runner(t testing.TB) *sandbox.Runner {
	t.Helper()
	Need(t, sandbox.Standard())
	return newRunner(t)
}

func newRunner(t testing.TB) *sandbox.Runner {
	runner := sandbox.New(Config(t))
	t.Cleanup(func() {
		if err := runner.Close(); err != nil {
			t.Errorf("closing the runner: %v", err)
		}
	})
	return runner
}

var tried sync.Map // policy digest and what is needed → why it is missing, or ""

// Need ends a test if this machine refuses the policy, or its image lacks one of the Python modules.
func Need(t testing.TB, policy sandbox.Policy, modules ...string) {
	t.Helper()
	for _, module := range append([]string{"sys"}, modules...) {
		need(t, policy, "Python module "+module, "import importlib.util as u; raise SystemExit(not u.find_spec('"+module+"').origin)")
	}
}

func need(t testing.TB, policy sandbox.Policy, what, code string) {
	t.Helper()
	why, known := tried.Load(policy.Digest() + what)
	if !known {
		result, err := newRunner(t).Run(t.Context(), sandbox.Request{Code: code, Policy: policy})
		switch why = ""; {
		case errors.As(err, new(*sandbox.RefusedError)):
			why = err.Error()
		case err != nil:
			t.Fatal(err)
		case result.Status != sandbox.StatusOK:
			why = "the image has no " + what
		}
		tried.Store(policy.Digest()+what, why)
	}
	if why != "" {
		testenv.Missing(t, "%s", why)
	}
}

// Run fails the test if Glovebox fails. How the code ended is the caller's to judge.
func Run(t testing.TB, runner *sandbox.Runner, req sandbox.Request) *sandbox.Result {
	t.Helper()
	result, err := runner.Run(t.Context(), req)
	if err != nil {
		t.Fatalf("running %.60q: %v", req.Code, err)
	}
	return result
}

// NeedNode ends a test if the policy's image has no Node.
func NeedNode(t testing.TB, policy sandbox.Policy) {
	t.Helper()
	NeedProgram(t, policy, "node")
}

// NeedProgram ends a test if the policy's image lacks a program.
func NeedProgram(t testing.TB, policy sandbox.Policy, name string) {
	t.Helper()
	need(t, policy, name, "import shutil; raise SystemExit(not shutil.which('"+name+"'))")
}
