//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/glovebox/glovebox/internal/automation/flow"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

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
		!strings.Contains(metrics, `profile="standard",status="error"} 2`) || !strings.Contains(srv.log(), `"status":"error"`) {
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

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// The collector is otel-tui, which is OpenTelemetry's collector with a screen as its exporter.
func TestARealPrometheusAndCollectorSeeEachKindOfWork(t *testing.T) {
	t.Parallel()
	prometheus, viewer, tmux := testenv.Program(t, "prometheus"), testenv.Program(t, "otel-tui"), testenv.Program(t, "tmux")
	folder, collectorPort, prometheusPort := t.TempDir(), freePort(t), freePort(t)
	screen := func(args ...string) string {
		cmd := exec.Command(tmux, append([]string{"-S", filepath.Join(folder, "tmux")}, args...)...)
		cmd.Env = []string{"HOME=" + folder, "TERM=xterm", "LANG=C.UTF-8"}
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	screen("new-session", "-d", "-x", "250", "-y", "100", viewer, "--host", "127.0.0.1", "--http", collectorPort, "--grpc", freePort(t), "--disable-internal-metrics")
	collector, err := strconv.Atoi(strings.TrimSpace(screen("display-message", "-p", "#{pane_pid}")))
	if err != nil {
		t.Fatalf("the collector did not start: %v", err)
	}
	defer func() { _, _ = syscall.Kill(collector, syscall.SIGKILL), screen("kill-server") }() // a hang-up only makes it reload
	site := newSite(t, store.Options{Home: t.TempDir()}, "[telemetry]\notlp_endpoint = \"http://127.0.0.1:"+collectorPort+"\"\n"+quickProbe)
	site.env = append(site.env, "OTEL_BSP_SCHEDULE_DELAY=200")
	srv := site.serve("--pool", "0")

	app := site.client(srv, "app")
	kept := "/v1/sandboxes/" + apitest.JSON[store.Sandbox](app, 201, "POST /v1/sandboxes", "").ID
	app.Call(200, "POST "+kept+"/commands", `{"command": "echo hush"}`)
	app.Call(204, "DELETE "+kept, "")
	srv.Call(201, "POST /v1/flows?name=gated", `{"nodes": [{"id": "ok", "type": "approval", "data": {"text": "hush"}}]}`)
	srv.Call(200, "POST /v1/approvals/"+apitest.JSON[flow.Result](app, 202, "POST /v1/flows/gated/runs", "").Approvals[0]+"/refuse", `{"reason": "hush"}`)

	settings := filepath.Join(folder, "prometheus.yml")
	site.must(os.WriteFile(settings, fmt.Appendf(nil, `{scrape_configs: [{job_name: glovebox, scrape_interval: 1s, authorization: {credentials: %q}, static_configs: [{targets: [%q]}]}]}`,
		site.client(srv, "prometheus", "--role", "review").Token, strings.TrimPrefix(srv.URL, "http://")), 0o600))
	scraper := exec.Command(prometheus, "--config.file", settings, "--storage.tsdb.path", filepath.Join(folder, "data"), "--web.listen-address", "127.0.0.1:"+prometheusPort)
	scraper.Env = []string{}
	site.must(scraper.Start())
	defer func() { _, _ = scraper.Process.Kill(), scraper.Wait() }()
	for _, query := range []string{
		// These are the names of the first release.
		`glovebox_runs_total{status="ok",profile="standard",entrance="http",pooled="false"} == 1`, `glovebox_run_duration_seconds_bucket{le="300"} == 1`,
		`glovebox_queue_wait_seconds_count`, `glovebox_queue_length == 0`, `glovebox_sandboxes_running == 0`, `glovebox_memory_reserved_bytes == 0`, `glovebox_pool_idle == 0`,
		`glovebox_probe_failing_profiles == 0`, `glovebox_http_requests_total{route="POST /v1/sandboxes",code="201"} == 1`, `go_goroutines`, `go_memstats_heap_alloc_bytes`,

		`glovebox_sandbox_events_total{event="ended"} == 1`, `glovebox_commands_total{status="ok"} == 1`, `glovebox_approvals_total{status="refused",kind="text"} == 1`,
		`glovebox_approvals_pending == 0`, `glovebox_approval_wait_seconds_count == 1`, `glovebox_workflow_runs_total{status="refused"} == 1`, `glovebox_store_room_bytes > 0`,
	} {
		apitest.Until(t, query, func() bool {
			resp, err := http.Get("http://127.0.0.1:" + prometheusPort + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			answer, _ := io.ReadAll(resp.Body)
			return bytes.Contains(answer, []byte(`"value":`))
		})
	}
	for _, span := range []string{"sandbox", "run", "approval", "flow.run"} {
		apitest.Until(t, "the span "+span, func() bool {
			return regexp.MustCompile(`glovebox .* ` + span + ` `).MatchString(screen("capture-pane", "-p"))
		})
	}
	site.wantText(srv.log(), `"event":"created"`, `"event":"ended"`, `"language":"command"`, `"status":"pending","by":"app"`, `"msg":"workflow run"`, `"status":"refused","flow":"gated"`)
	if strings.Contains(srv.log(), "hush") || strings.Contains(srv.log(), "send traces") {
		t.Errorf("the log: %s", srv.log())
	}
}
