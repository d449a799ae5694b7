//go:build linux

package main

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// cgroups returns the control groups of a process's sandboxes.
func cgroups(pid int) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), fmt.Sprintf("glovebox-%d-", pid)) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

const forever = "import time; time.sleep(55)"

func TestNothingIsLostOrLeakedAfterSIGKILL(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		t.Parallel()
		site := newSite(t, o, "[server]\nmax_sandboxes = 3\n")
		first := site.serve("--pool", "2")
		inFlight := []string{first.Start(forever)}
		first.awaitRunning(1)

		var answered sync.Map
		var load sync.WaitGroup
		for range 4 {
			load.Go(func() {
				for run := first.try("print(6*7)"); run.ID != ""; run = first.try("print(6*7)") {
					answered.Store(run.ID, true)
				}
			})
		}
		// The command line writes to the same store meanwhile.
		for len(first.List("status=ok")) < 20 {
			var run store.Run
			site.must(json.Unmarshal([]byte(site.run("run", "--json", "-c", "print(6*7)")), &run))
			answered.Store(run.ID, true)
		}
		var accepted []string
		for i := range 20 {
			accepted = append(accepted, first.Start(fmt.Sprintf("import time; time.sleep(.1); print(%d)", i)))
		}
		if len(cgroups(first.cmd.Process.Pid)) == 0 {
			t.Fatal("the sandboxes' cgroups are not where this test looks for leaks")
		}
		_ = first.stop(syscall.SIGKILL)
		load.Wait()

		waiting, err := storetest.Open(t, o).Runs(t.Context(), store.RunFilter{Status: "queued", Limit: 100})
		if err != nil || len(waiting) == 0 {
			t.Fatalf("no run was left in the queue: %v", err)
		}
		second := site.serve("--pool", "0")
		for id := range answered.Range {
			if run := second.Wait(id.(string)); run.Status != "ok" || run.Stdout != "42\n" {
				t.Errorf("an answered run is now %+v", run)
			}
		}
		for _, queued := range waiting {
			if run := second.Wait(queued.ID); run.Status != "ok" {
				t.Errorf("a run that had not begun is %s", run.Status)
			}
		}
		for _, id := range accepted {
			if run := second.Wait(id); run.Status != "ok" {
				inFlight = append(inFlight, id)
			}
		}
		for _, id := range inFlight {
			if run := second.Wait(id); run.Status != "interrupted" {
				t.Errorf("a run that was in flight is %s", run.Status)
			}
		}
		if running := second.List("status=running"); len(running) > 0 {
			t.Errorf("still running: %v", running)
		}
		site.run("audit", "verify")
		site.must(second.stop(syscall.SIGTERM))
		owners, _ := filepath.Glob(filepath.Join(o.Home, "owners", "*"))
		if left := append(cgroups(first.cmd.Process.Pid), cgroups(second.cmd.Process.Pid)...); len(left) > 0 || len(owners) > 1 { // this test is an owner
			t.Errorf("leaked: %v %v", left, owners)
		}
	})
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "[server]\nmax_sandboxes = 2\ndrain = \"6s\"\n")
	srv := site.serve()
	if !strings.Contains(srv.log(), "glovebox token create") {
		t.Errorf("the first start does not show how to get in: %s", srv.log())
	}
	var short, long store.Run
	var both sync.WaitGroup
	both.Go(func() { long = srv.try(forever) })
	srv.awaitRunning(1)
	both.Go(func() { short = srv.try("import time; time.sleep(2)") })
	srv.awaitRunning(2)
	queued := srv.Start("pass")
	site.must(srv.stop(syscall.SIGTERM))
	both.Wait()
	if short.Status != "ok" || long.Status != "interrupted" || !strings.Contains(site.run("runs", "list", "--status", "queued"), queued) {
		t.Errorf("short: %q, long: %q, in the record: %s", short.Status, long.Status, site.run("runs", "list"))
	}
}

func TestFullDiskRefusesRuns(t *testing.T) {
	testenv.Root(t)
	t.Parallel()
	home := t.TempDir()
	if err := syscall.Mount("tmpfs", home, "tmpfs", 0, "size=8m"); err != nil {
		testenv.Missing(t, "cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(home, syscall.MNT_DETACH) })
	site := newSite(t, store.Options{Home: home}, "")
	srv, filler := site.serve("--pool", "0"), filepath.Join(home, "filler")
	if os.WriteFile(filler, make([]byte, 8<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	// The database's files may have some room left in them, but not this much.
	code := "print('it' + ' ran')#" + strings.Repeat("x", 100_000)
	answered := 0
	for srv.try(code).ID != "" {
		answered++
	}
	code += strings.Repeat("x", 2<<20)
	if text, _ := srv.Call(503, "POST /v1/runs", apitest.Code(code), "Accept", "text/event-stream"); !strings.Contains(text, "disk may be full") {
		t.Errorf("got %s", text)
	}
	local := site.command("run", "-")
	local.Stdin = strings.NewReader(code)
	if out, _ := local.CombinedOutput(); local.ProcessState.ExitCode() != 125 || bytes.Contains(out, []byte("it ran")) {
		t.Errorf("the command line gave %v: %s", local.ProcessState, out)
	}
	local = site.command("run", "-c", "pass", "--no-record", "--file", "/dev/stdin")
	local.Stdin = bytes.NewReader(make([]byte, 6<<20))
	if out, _ := local.CombinedOutput(); local.ProcessState.ExitCode() != 125 || !bytes.Contains(out, []byte(home+": no space left on device; make room")) {
		t.Errorf("a large input gave %v: %s", local.ProcessState, out)
	}
	site.must(os.Remove(filler))
	if srv.Run("pass").Status != "ok" || len(srv.List("status=ok")) != answered+1 {
		t.Errorf("the server did not recover, or lost an answered run: %s", site.run("runs", "list"))
	}
	site.run("audit", "verify")
}

func TestTelemetryJoinsTheCallersTraceAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	var exported bytes.Buffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&exported, r.Body) }))
	defer collector.Close()
	site := newSite(t, store.Options{Home: t.TempDir()}, fmt.Sprintf(
		"[telemetry]\notlp_endpoint = %q\n[profiles.standard]\nsecrets = [\"KEY@127.0.0.1:1\"]\n", collector.URL))
	site.env = append(site.env, "KEY=hush-value")
	srv := site.serve("--pool", "0")
	const trace = "0af7651916cd43dd8448eb211c80319c"
	body := `{"code": "def main(p): raise ValueError(p['a'] + 'hush-code')", "params": {"a": "hush-params"}, "env": {"E": "hush-env"}}`
	srv.Call(200, "POST /v1/runs", body, "traceparent", "00-"+trace+"-b7ad6b7169203331-01")
	srv.Wait(apitest.JSON[store.Run](srv.Client, 202, "POST /v1/runs?async=1", body, "traceparent", "00-"+trace+"-b7ad6b7169203331-01").ID)
	metrics, _ := srv.Call(200, "GET /metrics", "")
	site.must(srv.stop(syscall.SIGTERM))
	collector.Close()

	if all := exported.String() + metrics + srv.log(); strings.Contains(all, "hush") || strings.Contains(all, srv.Token) ||
		!strings.Contains(metrics, `glovebox_runs_total{status="error"`) || !strings.Contains(srv.log(), `"status":"error"`) {
		t.Errorf("a secret shows, or the run does not:\n%q", all)
	}
	stored, _ := os.ReadFile(filepath.Join(site.home, "glovebox.db"))
	if !bytes.Contains(stored, []byte("hush-params")) || bytes.Contains(stored, []byte("hush-value")) || bytes.Contains(stored, []byte(srv.Token)) {
		t.Error("the store holds a secret's value or a token, or lacks the run")
	}
	var traces otlp.TracesData
	site.must(proto.Unmarshal(exported.Bytes(), &traces))
	var names []string
	for _, batch := range traces.ResourceSpans {
		for _, span := range batch.ScopeSpans[0].Spans {
			if fmt.Sprintf("%x", span.TraceId) == trace {
				names = append(names, span.Name)
			}
		}
	}
	if got := strings.Join(names, " "); got != "queue start execute run queue start execute run" {
		t.Errorf("the caller's trace has the spans %q", got)
	}
}

func TestServeOverTLS(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "")
	lender := httptest.NewTLSServer(nil) // of a certificate, and a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	site.must(err)
	file := filepath.Join(site.home, "tls.pem")
	site.must(os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})...), 0o600))
	resp, err := lender.Client().Get(site.serve("--pool", "0", "--tls-cert", file, "--tls-key", file).URL + "/healthz")
	site.must(err)
	defer resp.Body.Close()
	if resp.StatusCode != 200 || resp.TLS == nil {
		t.Errorf("got %+v", resp)
	}
}
