package sandbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestClientsOnEitherSideOfTheProxy(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "host ") }))
	defer host.Close()
	address := strings.TrimPrefix(host.URL, "http://")
	_, port, _ := strings.Cut(address, ":")
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Allow = []string{address}
		for _, p := range []program{
			{name: "its own server", uses: "curl", stdout: "own own own host ", files: map[string]string{"index.html": "own "}, code: `
import http.server as h, os, threading
h.SimpleHTTPRequestHandler.log_message = lambda *_: None
for port in 8820, ` + port + `:
    threading.Thread(target=h.HTTPServer(("127.0.0.1", port), h.SimpleHTTPRequestHandler).serve_forever, daemon=True).start()
_ = os.system("curl -s localhost:8820 127.0.0.1:8820; curl -sp localhost:8820; curl -s ` + address + `")`},
			{name: "a caught failure", language: sandbox.Node, warning: "did not use it", stdout: "fetch failed\n",
				code: "void fetch('" + host.URL + "').catch(error => console.log(error.message))"},
			{name: "a silent failure", warning: "did not use it", code: "import socket; _ = socket.socket().connect_ex(('127.0.0.1', " + port + "))"},
			// The sandbox has no device but loopback, and a name under .invalid is never a host's.
			{name: "a caught lookup", warning: "did not use it", code: "import socket\ntry: socket.gethostbyname('a.invalid')\nexcept OSError: pass"},
		} {
			if p.name != "a silent failure" || policy.Engine != sandbox.GVisor { // which does not count refusals
				t.Run(p.name, func(t *testing.T) { p.test(t, runner, policy) })
			}
		}
	})
}

func TestACellInstallsThroughTheInstallerAndTheProfile(t *testing.T) {
	index := depstest.Index(t, depstest.Greeting("2.0"))
	runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: index.URL}})
	wantPrinted(t, runWith(t, runner, sandbox.Standard(), "!pip install -q 'greeting<2' # in a single run\n"+greet), "hello 1.0")

	cell := func(kept *sandbox.Kept, code string) *sandbox.Result {
		t.Helper()
		r, err := kept.Run(t.Context(), sandbox.Request{Code: code})
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: sandbox.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	r := cell(kept, "x = 1\n%pip install greeting==1.0\n"+greet)
	if wantPrinted(t, r, "hello 1.0"); r.Install == nil || len(r.Install.Packages) != 1 || len(r.Network) > 0 {
		t.Errorf("install %+v, network %v", r.Install, r.Network)
	}
	wantFailedInstall(t, cell(kept, "%pip install absent"), "absent")
	wantPrinted(t, cell(kept, "%pip install -U greeting\n!python3 -c '"+greet+"'\nprint(x)"), "hello 2.0\n1")
	notebook, _ := kept.NewNotebook(sandbox.Python, "")
	if r, err = notebook.Run(t.Context(), sandbox.Request{Policy: sandbox.Standard(), Code: "  %pip install greeting==1.0\n  " + greet}); err != nil {
		t.Fatal(err)
	}
	wantPrinted(t, r, "hello 1.0")
	if _, err := notebook.Run(t.Context(), sandbox.Request{Code: "%pip install greeting"}); err == nil {
		t.Error("a cell whose request allows no installs made one")
	}

	policy := sandbox.Standard()
	policy.Install = false
	if kept, err = runner.Keep(t.Context(), sandbox.Request{Policy: policy}); err != nil {
		t.Fatal(err)
	}
	if _, err := kept.Run(t.Context(), sandbox.Request{Code: "%pip install greeting"}); err == nil || !strings.Contains(err.Error(), "allows no installs") {
		t.Errorf("got %v", err)
	}
}

func TestPinnedPackagesComeFromTheirIndexAndNoOthersDo(t *testing.T) {
	small := func(version string) localindex.File {
		return localindex.Wheel("large", version, map[string]string{"large.py": "V = '" + version + "'"}, "greeting")
	}
	usual, other := depstest.Index(t, small("9.0")), depstest.Index(t, small("1.0"), depstest.Greeting("9.0"))
	for _, installer := range []string{"", "pip"} {
		runner := configured(t, sandbox.Config{
			Index:  sandbox.Index{URL: usual.URL, Installer: installer},
			Pinned: []sandbox.PinnedIndex{{URL: other.Protect("a-long-password"), Packages: []string{"Large"}}},
		})
		wantPrinted(t, runWith(t, runner, sandbox.Standard(), "import large; print(large.V); "+greet, "large"), "1.0\nhello 1.0")
	}
}

func TestAnInstallGoesOnForTheRetryToJoin(t *testing.T) {
	index, _ := url.Parse(depstest.Index(t).URL)
	first, giveUp := context.WithCancel(t.Context())
	gone := make(chan struct{})
	var asked atomic.Int64
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		giveUp()
		<-gone
		httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: index.Host}).ServeHTTP(w, r)
	}))
	defer slow.Close()
	runner := configured(t, sandbox.Config{Index: sandbox.Index{URL: slow.URL + index.Path}})
	r, err := runner.Run(first, sandbox.Request{Code: greet, Requirements: []string{"greeting"}, Policy: sandbox.Standard()})
	if close(gone); err != nil || r.Status != sandbox.StatusCanceled {
		t.Fatalf("%+v, %v", r, err)
	}
	if wantPrinted(t, runWith(t, runner, sandbox.Standard(), greet, "greeting"), "hello 1.0"); asked.Load() != 1 {
		t.Errorf("the index was asked %d times", asked.Load())
	}
}

func TestAShellAtTheProcessLimitIsAnErrorAndTheSandboxLives(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.Processes = 24
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		var r *sandbox.Result
		for _, req := range []sandbox.Request{
			{Code: "import subprocess as s\ntry: [s.Popen(['sleep', '60']) for _ in range(50)]\nexcept OSError: pass"}, {Language: sandbox.Bash, Code: "echo hi"},
		} {
			if r, err = kept.Run(t.Context(), req); err != nil {
				t.Fatal(err)
			}
		}
		if r.Status != sandbox.StatusError || r.Error == nil || !strings.Contains(r.Error.Message, "limit on processes") || kept.Err() != nil {
			t.Errorf("%s, %+v, and the sandbox: %v", r.Status, r.Error, kept.Err())
		}
	})
}
