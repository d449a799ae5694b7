//go:build linux

package main

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

func TestExecPublishesAPortWithoutOurCookies(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		cmd, line := engineSite(t, policy).started("exec", "--publish", "0:8000", "--", "python3", "-c", `import http.server as h
class Echo(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(self.headers["Cookie"].encode())
h.HTTPServer(("127.0.0.1", 8000), Echo).handle_request()`)
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, firstMatch(`http://127\.0\.0\.1:\d+`, line), nil)
		request.Header.Set("Cookie", "glovebox_session=canary; own=1; glovebox_preview=canary")
		var body []byte
		apitest.Until(t, "the server inside", func() bool {
			answer, err := http.DefaultClient.Do(request)
			if err == nil {
				defer answer.Body.Close()
				body, _ = io.ReadAll(answer.Body)
			}
			return err == nil
		})
		if err := cmd.Wait(); err != nil || string(body) != "glovebox_session=xxxxxx; own=1; glovebox_preview=xxxxxx" {
			t.Errorf("the server got %q: %v", body, err)
		}
	})
}

// Both ends are the official TypeScript SDK. The profile's limit is shorter than the session.
func TestExecWrapsAnMCPServerForAsLongAsItsHostKeepsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "[profiles.standard]\ntimeout = '2s'\nstdout = '10k'")
	sandboxtest.NeedNode(t, sandbox.Standard())
	modules := testenv.Setting(t, "GLOVEBOX_TEST_NODE_MODULES", "the node_modules that `npm ci` makes of .ci/node")
	script, err := filepath.Abs("testdata/mcp/wrapped.cjs")
	s.must(err)
	s.env = append(s.env, "NODE_PATH="+modules)
	s.program("node", script, "host", "exec", "--mount", modules+":/mnt/node_modules", "--env", "NODE_PATH=/mnt/node_modules", "--file", script, "--", "node", "wrapped.cjs", "server")
	if record := s.run("runs", "show", "--json", findID("run", s.run("runs", "list"))); len(record) > 30_000 || !strings.Contains(record, `"status":"ok"`) {
		t.Errorf("the record has %d bytes: %.300s", len(record), record)
	}
}

func TestAnOpenInputAloneDoesNotLiftTheTimeLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "profiles.standard.timeout = '300ms'")
	for input, flags := range map[string][]string{"hello\n": nil, `{"jsonrpc": "2.0"}` + "\n": {"--timeout", "300ms"}} {
		cmd := s.command(append(append([]string{"exec"}, flags...), "--", "cat")...)
		pipe, err := cmd.StdinPipe()
		s.must(err)
		_, err = io.WriteString(pipe, input)
		s.must(err)
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != 124 {
			t.Errorf("with %q and %q: %v", input, flags, cmd.ProcessState)
		}
	}
}
