package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/rootfs/deps/localindex"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func awaitPool(t *testing.T, runner *sandbox.Runner) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); runner.Idle() == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the pool did not fill")
		}
	}
}

// pooled repeats a run until the pool serves it: Idle may still count a sandbox that was just taken.
func pooled(t *testing.T, runner *sandbox.Runner, req sandbox.Request) *sandbox.Result {
	t.Helper()
	for range 20 {
		awaitPool(t, runner)
		if r := sandboxtest.Run(t, runner, req); r.Sandbox.Pooled {
			return r
		}
	}
	t.Fatal("no run was served by the pool")
	return nil
}

func TestAPooledRunBehavesAsAColdOne(t *testing.T) {
	runner, policy := sandboxtest.Runner(t), sandbox.Standard()
	if err := runner.Warm(policy, 1, []string{"random", "decimal"}); err != nil {
		t.Fatal(err)
	}
	req := sandbox.Request{Policy: policy, Code: `import os, random, sys
print(sorted(os.environ.items()), os.getcwd(), os.listdir("/tmp"), sys.path, sys.argv, sorted(globals()))
open("/tmp/mark", "w"); random.random()`}
	first, second := pooled(t, runner, req), pooled(t, runner, req)
	req.Cold = true
	cold := sandboxtest.Run(t, runner, req)
	if cold.Sandbox.Pooled || cold.Stdout == "" || first.Stdout != cold.Stdout || second.Stdout != cold.Stdout {
		t.Errorf("cold:\n%s\npooled:\n%s%s", cold.Stdout, first.Stdout, second.Stdout)
	}
	if first.Displays[0]["text/plain"] == second.Displays[0]["text/plain"] {
		t.Error("two pooled runs shared their random state")
	}

	awaitPool(t, runner)
	req.Cold, req.Policy.Limits.Memory = false, 128<<20
	if sandboxtest.Run(t, runner, req).Sandbox.Pooled {
		t.Error("a run with less memory got a sandbox with more")
	}
	if err := runner.Warm(policy, 1, []string{"no_such_module"}); err == nil || !strings.Contains(err.Error(), "no_such_module") {
		t.Errorf("preloading a missing module: %v", err)
	}
}

func TestPreloadedModulesKnowTheProxyOfTheirRunAndNoWiderOne(t *testing.T) {
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, strings.ToUpper(strings.TrimPrefix(req.Header.Get("Authorization"), "secret-of-the-")))
	}))
	defer api.Close()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer other.Close()
	// Like many clients of an API, it reads its settings once, as it is imported.
	index := depstest.Index(t, localindex.Wheel("client", "1.0", map[string]string{"client.py": `import os, ssl, urllib.request as u
opener = u.build_opener(u.ProxyHandler(), u.HTTPSHandler(context=ssl.create_default_context()))
opener.addheaders = [("Authorization", os.environ.get("API_KEY", "none"))]
def get(url):
    try: return opener.open(url).read().decode()
    except OSError: return "refused"
`}))
	code := fmt.Sprintf("import sys; print('client' in sys.modules); import client; print(client.get(%q), client.get(%q))", api.URL, other.URL)

	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		runner := configured(t, sandbox.Config{Network: trusting(t, api), Index: sandbox.Index{URL: index.URL}})
		secret := func(value string) []sandbox.Secret {
			return []sandbox.Secret{{Name: "API_KEY", Host: api.Listener.Addr().String(), Value: "secret-of-the-" + value}}
		}
		policy.Packages, policy.Allow, policy.Secrets = []string{"client"}, []string{other.Listener.Addr().String()}, secret("pool")
		if err := runner.Warm(policy, 1, []string{"client"}); err != nil {
			t.Fatal(err)
		}
		for want, narrow := range map[string]func(*sandbox.Policy){
			"POOL refused":    func(p *sandbox.Policy) { p.Allow = nil },
			"refused reached": func(p *sandbox.Policy) { p.Secrets = nil },
			"CALLER reached":  func(p *sandbox.Policy) { p.Secrets = secret("caller") },
		} {
			narrower := policy
			narrow(&narrower)
			wantPrinted(t, runWith(t, runner, narrower, code), "False\n"+want)
		}
		r := pooled(t, runner, sandbox.Request{Code: code, Policy: policy})
		if wantPrinted(t, r, "True\nPOOL reached"); len(r.Network) != 2 {
			t.Errorf("the pooled run's decisions are %v", r.Network)
		}
	})
}

func TestASandboxPooledWithoutModulesTakesTheHostsOfItsRun(t *testing.T) {
	host := httptest.NewServer(http.NotFoundHandler())
	defer host.Close()
	runner, wide, narrow := sandboxtest.Runner(t), sandbox.Standard(), sandbox.Standard()
	wide.Allow, narrow.Allow = []string{host.Listener.Addr().String(), "127.0.0.1:9"}, []string{"127.0.0.1:9"}
	if err := runner.Warm(wide, 1, nil); err != nil {
		t.Fatal(err)
	}
	for status, policy := range map[string]sandbox.Policy{"404": wide, "403": narrow, "000": sandbox.Standard()} {
		wantPrinted(t, pooled(t, runner, sandbox.Request{Argv: []string{"sh", "-c", "curl -so /dev/null -w %{http_code} $0; true", host.URL}, Policy: policy}), status)
	}
}

func TestAKeptSandboxKeepsStateOnEveryEngine(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		sandboxtest.NeedNode(t, policy)
		ctx := t.Context()
		kept, err := runner.Keep(ctx, sandbox.Request{Policy: policy, Files: []sandbox.File{{Path: "n", Content: []byte("1")}}})
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range []struct {
			language, code string
			status         sandbox.Status
			stdout         string
			outputs        int
		}{
			{"python", "x = int(open('n').read())", "ok", "", 0},
			{"node", "const y = 2", "ok", "", 0},
			{"python", "x += 1; open('n', 'w').write('2'); 1/0", "error", "", 1},
			{"python", "open('n', 'w').write('3'); exit(4)", "error", "", 1},
			{"python", "while True: x = 2", "timeout", "", 0},
			{"node", "for (;;);", "timeout", "", 0},
			{"sh", "sleep 60", "timeout", "", 0},
			{"sh", "cat n", "ok", "3", 0},
			{"node", "setTimeout(() => console.log(y), 1)", "ok", "2\n", 0},
			{"python", "print(x)", "ok", "2\n", 0},
		} {
			req := sandbox.Request{Language: call.language, Code: call.code}
			if call.status == sandbox.StatusTimeout {
				req.Policy.Limits.Timeout = time.Second
			}
			r, err := kept.Run(ctx, req)
			if err != nil || r.Status != call.status || r.Stdout != call.stdout || len(r.Files) != call.outputs {
				t.Fatalf("%s: %+v, %v", call.code, r, err)
			}
		}

		if err := kept.Put(ctx, []sandbox.File{{Path: "a/b", Content: []byte("put")}}); err != nil {
			t.Fatal(err)
		}
		if files, err := kept.List(ctx); err != nil || len(files) != 2 || files[0].Path != "a/b" || files[0].Size != 3 {
			t.Errorf("listed %v, %v", files, err)
		}
		if file, err := kept.Get(ctx, "a/b"); err != nil || string(file.Content) != "put" {
			t.Errorf("got %v, %v", file, err)
		}
		if _, err := kept.Get(ctx, "absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("getting an absent file: %v", err)
		}

		if r, err := kept.Run(ctx, sandbox.Request{Code: "import os; os._exit(0)"}); err != nil || !slices.Contains(r.Warnings, sandbox.ErrGone.Error()) {
			t.Errorf("ending the interpreter: %+v, %v", r, err)
		}
		if _, err := kept.Run(ctx, sandbox.Request{Code: "x"}); !errors.Is(err, sandbox.ErrGone) {
			t.Errorf("the call after that: %v", err)
		}
	})
}

func TestAKeptSandboxIsFrozenBetweenCallsAndServesOneAtATime(t *testing.T) {
	ctx := t.Context()
	kept, err := sandboxtest.Runner(t).Keep(ctx, sandbox.Request{Policy: sandbox.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	const ticker = "import threading, time\nticks = []\ndef tick():\n    while True: ticks.append(time.monotonic()); time.sleep(0.01)\n" +
		"threading.Thread(target=tick, daemon=True).start()"
	if _, err := kept.Run(ctx, sandbox.Request{Code: ticker}); err != nil {
		t.Fatal(err)
	}
	time.Sleep(2 * time.Second)
	r, err := kept.Run(ctx, sandbox.Request{Code: "time.sleep(0.05); print(max(b - a for a, b in zip(ticks, ticks[1:])) > 1)"})
	if err != nil || r.Stdout != "True\n" {
		t.Errorf("a background thread ran on between calls: %+v, %v", r, err)
	}

	call, cancel := context.WithCancel(ctx)
	r, err = kept.Run(call, sandbox.Request{Code: "time.sleep(60)", OnPhase: func(sandbox.Phase) {
		defer cancel()
		if _, err := kept.List(ctx); !errors.Is(err, sandbox.ErrBusy) {
			t.Errorf("a second call at once: %v", err)
		}
	}})
	if err != nil || r.Status != sandbox.StatusCanceled {
		t.Errorf("a canceled call: %+v, %v", r, err)
	}
}
