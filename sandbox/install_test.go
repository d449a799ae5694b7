package sandbox_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/rootfs/deps"
	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

const greet = "import greeting; print(greeting.TEXT)"

func configured(t *testing.T, config sandbox.Config) *sandbox.Runner {
	t.Helper()
	sandboxtest.Need(t, sandbox.Standard())
	if config.Home == "" {
		config.Home = t.TempDir()
	}
	runner := sandbox.New(config)
	t.Cleanup(func() { runner.Close() })
	return runner
}

func runWith(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy, code string, requirements ...string) *sandbox.Result {
	t.Helper()
	return sandboxtest.Run(t, runner, sandbox.Request{Code: code, Requirements: requirements, Policy: policy})
}

func wantPrinted(t *testing.T, result *sandbox.Result, want string) {
	t.Helper()
	if result.Status != sandbox.StatusOK || strings.TrimSpace(result.Stdout) != want {
		t.Fatalf("%s, printed %q, want %q\nstderr: %s\ninstall: %+v\nnetwork: %v", result.Status, result.Stdout, want, result.Stderr, result.Install, result.Network)
	}
}

func wantFailedInstall(t *testing.T, result *sandbox.Result, words string) {
	t.Helper()
	if result.Status != sandbox.StatusInstallFailed || result.Stdout != "" || !strings.Contains(strings.ToLower(result.Install.Log), words) {
		t.Errorf("%s, printed %q, install %+v; want a failure that says %q", result.Status, result.Stdout, result.Install, words)
	}
}

func compiledWheel(t *testing.T) localindex.File {
	headers, _ := filepath.Glob("/usr/include/python3*/Python.h")
	if len(headers) == 0 {
		testenv.Missing(t, "install python3-dev")
	}
	built := filepath.Join(t.TempDir(), "answer.abi3.so")
	gcc := exec.Command(testenv.Program(t, "gcc"), "-shared", "-fPIC", "-I", filepath.Dir(headers[0]), "-o", built, "testdata/answer.c")
	if output, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	content, _ := os.ReadFile(built)
	return localindex.Wheel("answer", "1.0", map[string]string{"answer.abi3.so": string(content)})
}

func TestPackagesImportFromASealedLayerOffline(t *testing.T) {
	index := depstest.Index(t, compiledWheel(t))
	const code = `
import answer, dateutil, os, six
print(answer.get(), os.path.dirname(six.__file__), os.path.exists(dateutil.__cached__), "http_proxy" in os.environ)
for path in (six.__file__, six.__file__ + ".new"):
    try: open(path, "a")
    except OSError: print("sealed")
`
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: index.URL}})
		first := runWith(t, runner, policy, code, "python-dateutil", "answer")
		asked := len(index.Requests())
		second := runWith(t, runner, policy, code, "Answer", "python_dateutil")
		for _, result := range []*sandbox.Result{first, second} {
			wantPrinted(t, result, "42 /glovebox/packages True False\nsealed\nsealed")
			if len(result.Install.Packages) != 3 || result.Install.Packages[1].Name != "python-dateutil" || len(result.Network) != 0 {
				t.Errorf("install %+v, network %v", result.Install, result.Network)
			}
		}
		if first.Install.Cached || !second.Install.Cached || len(index.Requests()) != asked || first.Sandbox.Layer != second.Sandbox.Layer {
			t.Errorf("the second run did not come from the cache: %+v", second.Install)
		}
		wantFailedInstall(t, runWith(t, runner, policy, "print('ran')", "six==999"), "six==999")
	})
}

func TestABuildStepIsConfinedAndReachesOnlyTheIndex(t *testing.T) {
	outside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the build step reached another host") }))
	defer outside.Close()
	step, err := os.ReadFile("testdata/build_step.py")
	if err != nil {
		t.Fatal(err)
	}
	hostFile, _ := filepath.Abs("testdata/build_step.py")
	index := depstest.Index(t)
	index.Add(localindex.Source("nosy", fmt.Sprintf("%s\nINDEX, OUTSIDE, HOST_FILE = %q, %q, %q\n", step, index.URL+"/six/", outside.URL, hostFile)))
	t.Setenv("HOST_VARIABLE", "canary-host")

	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: index.Protect("canary-index")}})
		policy.Secrets = []sandbox.Secret{{Name: "CANARY_SECRET", Host: outside.Listener.Addr().String(), Value: "canary-secret"}}
		result := sandboxtest.Run(t, runner, sandbox.Request{
			Code:   "import nosy, sys; print(nosy.REPORT['walls']); sys.stderr.write(nosy.REPORT['seen']) # canary-code",
			Policy: policy, Requirements: []string{"nosy"},
			Env: map[string]string{"X": "canary-env"}, Files: []sandbox.File{{Path: "canary.txt"}},
		})
		wantPrinted(t, result, "index 200, upload 403, outside 403, direct False, root False, host file False, tools writable False")
		seen := strings.ToLower(result.Stderr + result.Install.Log)
		for _, hidden := range []string{"canary", "placeholder", strings.ToLower(base64.StdEncoding.EncodeToString([]byte("reader:canary-index")))} {
			if strings.Contains(seen, hidden) || !strings.Contains(seen, "job.json") {
				t.Errorf("looking for %q, the build step saw: %s", hidden, seen)
			}
		}
		if !slices.ContainsFunc(result.Install.Network, func(c sandbox.Connection) bool {
			return !c.Allowed && strings.HasSuffix(outside.URL, fmt.Sprint(":", c.Port))
		}) {
			t.Errorf("the denial is not in %v", result.Install.Network)
		}
	})
}

func TestEachInstallerChecksHashesFromAPrivateIndex(t *testing.T) {
	pinned := []string{"greeting[any]==1.0 \\", "  --hash=sha256:" + depstest.Greeting("1.0").SHA256()}
	for _, installer := range []string{"uv", "pip", "pip-wheel"} {
		t.Run(installer, func(t *testing.T) {
			index := depstest.Index(t, depstest.Greeting("2.0"), depstest.Pip(t))
			plain, _ := url.Parse(strings.TrimSuffix(index.Protect("pw"), "/simple"))
			secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(plain))
			defer secure.Close()
			private := sandbox.Index{URL: "https://reader:pw@" + secure.Listener.Addr().String() + "/simple", Installer: installer}
			runner, policy := configured(t, sandbox.Config{Index: private, Network: trusting(t, secure)}), sandbox.Standard()
			if installer == "uv" {
				testenv.Program(t, "uv")
			}
			policy.Packages = []string{"greeting", "six"} // has no hashes, and must not undo the pin
			result := runWith(t, runner, policy, greet, pinned...)
			if wantPrinted(t, result, "hello 1.0"); !strings.HasPrefix(installer, result.Install.Tool) || result.Install.Tool == "" {
				t.Errorf("the tool was %q", result.Install.Tool)
			}
			if installed := result.Install.Packages; len(installed) != 2 {
				t.Errorf("installed %v", installed)
			}
			if installer != "pip-wheel" {
				wantFailedInstall(t, runWith(t, runner, policy, greet, "greeting==2.0 \\", pinned[1]), "hash")
			}
		})
	}
}

func TestAFetchedPipIsVerified(t *testing.T) {
	forged := depstest.Pip(t)
	forged.Listed = strings.Repeat("0", 64)
	runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: depstest.Index(t, forged).URL, Installer: "pip-wheel"}})
	wantFailedInstall(t, runWith(t, runner, sandbox.Standard(), greet, "greeting"), "does not match")
}

func TestHeadersProfilesAndScriptsGetPackages(t *testing.T) {
	tool := localindex.Wheel("tool", "1.0", map[string]string{
		"tool.py": "def main(): print('tool')\n", "tool.pth": "import os; os.environ['FROM_PTH'] = 'pth'\n",
		"tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
	})
	index := depstest.Index(t, tool)
	runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: index.URL, MaxAge: time.Nanosecond}})
	script := "# /// script\n# dependencies = ['greeting']\n# ///\n" + greet
	wantPrinted(t, runWith(t, runner, sandbox.Standard(), script), "hello 1.0")
	index.Add(depstest.Greeting("2.0"))
	result := runWith(t, runner, sandbox.Standard(), script)
	if wantPrinted(t, result, "hello 2.0"); fmt.Sprint(result.Install.Changes) != "[{greeting 1.0 2.0}]" {
		t.Errorf("changes = %v", result.Install.Changes)
	}

	strict := sandbox.Strict()
	strict.Packages = []string{"tool==1.0"}
	wantPrinted(t, runWith(t, runner, strict, "import os; print(os.environ['FROM_PTH'])"), "pth")
	wantPrinted(t, sandboxtest.Run(t, runner, sandbox.Request{Language: sandbox.Shell, Code: "tool", Policy: strict}), "tool")
	if _, err := runner.Run(t.Context(), sandbox.Request{Code: script, Policy: strict}); !errors.As(err, new(*sandbox.RequestError)) {
		t.Errorf("a header under a profile without installs: %v", err)
	}
}

func TestAnInterruptedInstallLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		cancel()
		<-req.Context().Done()
	}))
	defer stalled.Close()
	config := sandbox.Config{Home: t.TempDir(), Index: sandbox.Index{URL: stalled.URL}}
	first := configured(t, config)
	result, err := first.Run(ctx, sandbox.Request{Code: greet, Requirements: []string{"greeting"}, Policy: sandbox.Standard()})
	// The install outlasts the run, but not its runner.
	if err = errors.Join(err, first.Close()); err != nil || result.Status != sandbox.StatusCanceled {
		t.Errorf("got %+v, %v", result, err)
	}
	config.Index.Timeout = 300 * time.Millisecond
	wantFailedInstall(t, runWith(t, configured(t, config), sandbox.Standard(), greet, "greeting"), "install_timeout")
	if left, _ := filepath.Glob(config.Home + "/packages/*/*"); len(left)+len(deps.List(config.Home)) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
