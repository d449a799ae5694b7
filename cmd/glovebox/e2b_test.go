//go:build linux

package main

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/e2b"
	"github.com/glovebox/glovebox/internal/testenv"
)

// e2bSite is a server with the entrance for E2B's SDKs.
type e2bSite struct {
	*site
	*server
	// url is both of the SDKs' URLs, and key a token with the role run.
	url, key string
}

func newE2BSite(t *testing.T, configuration string) *e2bSite {
	return serveE2B(newSite(t, store.Options{Home: t.TempDir()}, configuration))
}

func serveE2B(at *site) *e2bSite {
	s := &e2bSite{site: at}
	s.server = s.serve("--e2b-listen", "127.0.0.1:0", "--pool", "0")
	s.url = s.e2bURL()
	s.key = e2b.Key(s.run("token", "create", fmt.Sprint("sdk", s.cmd.Process.Pid), "--role", "run"))
	return s
}

func (s *server) e2bURL() string {
	return firstMatch(`http[^"]+`, firstMatch(`SDKs","url":".*`, s.log()))
}

// e2bSDKs are the packages of .ci/node that have each version of the SDK, and the code interpreter that goes with it.
var e2bSDKs = map[string][]string{
	"current": {"SDK=e2b", "INTERPRETER_SDK=@e2b/code-interpreter"},
	"2.45":    {"SDK=e2b-2.45", "INTERPRETER_SDK=e2b-code-interpreter-2.7"},
}

// node runs a file against this server, and returns its output. A relative name is in testdata/e2b.
// Both URLs are always set, or the SDKs would call E2B's cloud.
func (s *e2bSite) node(t *testing.T, file string, env ...string) string {
	t.Helper()
	node := testenv.Setting(t, "GLOVEBOX_TEST_NEW_NODE", "a folder whose bin/node is 24.5 or newer")
	modules := testenv.Setting(t, "GLOVEBOX_TEST_NODE_MODULES", "the node_modules that `npm ci` makes of .ci/node")
	if !filepath.IsAbs(file) {
		file = filepath.Join("testdata/e2b", file)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(node, "bin/node"), "--test-reporter=spec", file)
	cmd.Env = slices.Concat(s.env, env, []string{"NODE_PATH=" + modules, "GLOVEBOX_URL=" + s.URL, "GLOVEBOX_TOKEN=" + s.Token,
		"E2B_API_URL=" + s.url, "E2B_SANDBOX_URL=" + s.url, "E2B_API_KEY=" + s.key})
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Errorf("%s: %v; the server's log:\n%s", file, err, s.log())
	}
	return string(out)
}

// withEachSDK runs a file of Node's tests with each version, against a server of its own.
func withEachSDK(t *testing.T, file, configuration string) {
	forEachSDK(t, func(t *testing.T, sdk []string) { newE2BSite(t, configuration).node(t, file, sdk...) })
}

func forEachSDK(t *testing.T, test func(t *testing.T, sdk []string)) {
	t.Parallel()
	for _, version := range slices.Sorted(maps.Keys(e2bSDKs)) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, e2bSDKs[version])
		})
	}
}
