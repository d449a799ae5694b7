//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// host is an MCP session of the Go SDK, which speaks the newest protocol.
type host struct {
	t *testing.T
	*sdk.ClientSession
}

func connect(t *testing.T, transport sdk.Transport) host {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return host{t, session}
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(c apitest.Client, query string) sdk.Transport {
	return &sdk.StreamableClientTransport{Endpoint: c.URL + "/mcp" + query, HTTPClient: &http.Client{Transport: bearer(c.Token)}}
}

// call returns the text of a tool's result. Its arguments are names and values in turn.
func (h host) call(tool string, arguments ...any) string {
	h.t.Helper()
	text, _ := h.try(tool, arguments...)
	return text
}

func (h host) try(tool string, arguments ...any) (text string, isError bool) {
	h.t.Helper()
	given := map[string]any{}
	for pair := range slices.Chunk(arguments, 2) {
		given[pair[0].(string)] = pair[1]
	}
	result, err := h.CallTool(h.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: given})
	if err != nil {
		h.t.Fatal(err)
	}
	for _, block := range result.Content {
		text += block.(*sdk.TextContent).Text + "\n"
	}
	return text, result.IsError
}

func findID(prefix, text string) string {
	return regexp.MustCompile(prefix + `_[0-9a-f]{32}`).FindString(text)
}

// program runs another program in the site's environment. It must succeed.
func (s *site) program(name string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), testenv.Program(s.t, name), args...)
	cmd.Env = s.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v: %s", name, err, out)
	}
	return string(out)
}

func (s *site) typescript(args ...string) {
	s.t.Helper()
	sandboxtest.Need(s.t, sandbox.Standard(), "pandas", "matplotlib")
	s.env = append(s.env, "NODE_PATH="+testenv.Setting(s.t, "GLOVEBOX_TEST_NODE_MODULES", "the node_modules that `npm ci` makes of .ci/node"))
	s.program("node", append([]string{"testdata/mcp/client.cjs"}, args...)...)
}

func TestTheTypeScriptClientOverStdio(t *testing.T) {
	t.Parallel()
	s, top := newSite(t, store.Options{Home: t.TempDir()}, ""), t.TempDir()
	for name, content := range map[string]string{
		"data/sales é.csv": "\ufeffregion,amount,note\r\n" + strings.Repeat("north,2,"+strings.Repeat("x", 90)+"\r\n", 800_000),
		"data/sub/small":   "inside", "canary": "outside", "data-too/canary": "outside",
	} {
		s.must(os.MkdirAll(filepath.Dir(top+"/"+name), 0o700))
		s.must(os.WriteFile(top+"/"+name, []byte(content), 0o600))
	}
	s.must(os.Symlink("../canary", top+"/data/link"))
	s.must(syscall.Mkfifo(top+"/data/pipe", 0o600))
	s.typescript("stdio", top, "mcp", "--read", top+"/data", "--out", top+"/out", "--with", "greeting", "--index-url", depstest.Index(t).URL)
}

func TestAnInstallDoesNotHoldUpTheHandshake(t *testing.T) {
	t.Parallel()
	asked := make(chan struct{}, 100)
	index := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(index.Close)
	s := newSite(t, store.Options{Home: t.TempDir()}, "")
	h := connect(t, &sdk.CommandTransport{Command: s.command("mcp", "--with", "greeting", "--index-url", index.URL)})
	<-asked
	listed, err := h.ListTools(t.Context(), nil)
	s.must(err)
	run := listed.Tools[slices.IndexFunc(listed.Tools, func(tool *sdk.Tool) bool { return tool.Name == "run_code" })]
	if !strings.Contains(run.Description, "greeting") {
		t.Errorf("%s does not name the package: %s", run.Name, run.Description)
	}
}

func heldRunsComeBackPending(s *site, h host) {
	pending := h.call("run_code", "code", "print(6*7)")
	if !strings.Contains(pending, "pending") || !strings.Contains(pending, "get_run") || strings.Contains(pending, "gbl_") {
		s.t.Fatalf("got %s", pending)
	}
	if _, err := h.CallTool(s.t.Context(), &sdk.CallToolParams{Name: "create_sandbox"}); err == nil {
		s.t.Error("a kept sandbox is on offer")
	}
	s.run("approvals", "approve", findID("apr", pending))
	if text := h.call("get_run", "run", findID("run", pending)); !strings.HasPrefix(text, "42\n") {
		s.t.Errorf("got %s", text)
	}
	if text := h.call("get_run", "run", findID("run", s.run("run", "--json", "-c", "1"))); !strings.Contains(text, "not found") {
		s.t.Errorf("the model can read the user's own run: %s", text)
	}
}

const heldProfile = "[profiles.held]\nrequire_approval = true\n"

func TestAHeldRunOverStdio(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, heldProfile)
	heldRunsComeBackPending(s, connect(t, &sdk.CommandTransport{Command: s.command("mcp", "--profile", "held")}))
}

func mcpGuards(s *site, c apitest.Client) {
	const ping = `{"jsonrpc": "2.0", "id": 1, "method": "ping"}`
	send := func(status int, route, body string, headers ...string) string {
		s.t.Helper()
		text, _ := c.Call(status, route, body, append(headers, "Accept", "application/json, text/event-stream")...)
		return text
	}
	if _, headers := c.Call(200, "POST /mcp", ping, "Origin", c.URL, "Accept", "application/json, text/event-stream"); headers.Get("X-Accel-Buffering") != "no" {
		s.t.Errorf("a proxy would buffer the stream: %v", headers)
	}
	send(403, "POST /mcp", ping, "Origin", "http://elsewhere.invalid")
	send(401, "POST /mcp", ping, "Authorization", "")
	send(403, "POST /mcp", ping, "Authorization", "Bearer "+s.run("token", "create", "reviewer", "--role", "review"))
	send(403, "POST /mcp?profile=standard", ping, "Authorization", "Bearer "+s.run("token", "create", "narrow", "--role", "run", "--profile", "held"))
	for body, code := range map[string]int{`{"jsonrpc": `: -32700, `{"id": 1}`: -32600, strings.Repeat("[", 1<<20): -32700, strings.Repeat(" ", 32<<20) + "1": -32600} {
		if text := send(400, "POST /mcp", body); !strings.Contains(text, fmt.Sprint(code)) {
			s.t.Errorf("%.20s: got %s", body, text)
		}
	}
}
