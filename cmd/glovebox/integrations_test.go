//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

// python has Debian's setuptools and wheel, so that pip needs no index.
const python = "/usr/bin/python3"

// TestIntegrations has one server for all that a user plugs in to it.
func TestIntegrations(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t, sandbox.Standard(), "pandas", "matplotlib", "pip", "setuptools", "wheel")
	top := newSite(t, store.Options{Home: t.TempDir()}, heldProfile)
	srv := top.serve("--pool", "0")
	source, installed := t.TempDir(), t.TempDir() // pip builds in the folder that it is given
	top.must(os.CopyFS(source, os.DirFS("../../clients/python")))
	top.program(python, "-m", "pip", "install", "--isolated", "--no-index", "--no-build-isolation", "--disable-pip-version-check", "--target", installed, source)
	_, err := os.Stat(installed + "/glovebox/py.typed")
	top.must(err)
	top.env = append(top.env, "GLOVEBOX_URL="+srv.URL, "GLOVEBOX_TOKEN="+srv.Token, "PYTHONPATH="+installed)

	for name, test := range map[string]func(*site, apitest.Client){
		"python": func(s *site, _ apitest.Client) {
			if out := s.program(python, "-m", "unittest", "discover", source+"/tests"); strings.Contains(out, "Ran 0 ") {
				s.t.Error(out)
			}
		},
		"typescript": func(s *site, _ apitest.Client) { s.typescript("http") },
		"mcp guards": mcpGuards,
		"mcp held": func(s *site, c apitest.Client) {
			heldRunsComeBackPending(s, connect(s.t, overHTTP(c, "?profile=held")))
		},
		"snippets": snippetsRun,
	} {
		t.Run(name, func(t *testing.T) {
			test(&site{t: t, home: top.home, env: slices.Clip(top.env)}, apitest.Client{T: t, URL: srv.URL, Token: srv.Token})
		})
	}
}

// snippetsRun runs the code blocks of the pages. Each works something out, and must print it.
func snippetsRun(s *site, _ apitest.Client) {
	model := modeltest.New(s.t, modeltest.Call("run_code", `{"code": "print(6*7)"}`),
		func(w http.ResponseWriter, r *modeltest.Request) { modeltest.Say(r.Last())(w, r) })
	s.env = append(s.env, "MODEL=m", "MODEL_URL="+model.URL, "MODEL_KEY="+modeltest.Key)
	for page, wants := range map[string][]string{
		"docs/integrations.md":     {"", "3 numbers", "42\n", `"stdout": "42\n"`, "ok 42\n", "gbx_", "", `"stdout":"42\n"`},
		"docs/mcp.md":              {"42\n"},
		"clients/python/README.md": {"42\n3", "42"},
	} {
		text, err := os.ReadFile("../../" + page)
		s.must(err)
		blocks := regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		if len(blocks) != len(wants) {
			s.t.Fatalf("%s has %d blocks, and this test knows %d", page, len(blocks), len(wants))
		}
		for i, block := range blocks {
			if got := s.snippet(block[1], block[2]); !strings.Contains(got, wants[i]) {
				s.t.Errorf("%s: no %q in %s from\n%s", page, wants[i], got, block[2])
			}
		}
	}
}

func (s *site) snippet(language, code string) string {
	folder := s.t.TempDir()
	file := filepath.Join(folder, "snippet."+language)
	s.must(os.WriteFile(file, []byte(code), 0o600))
	switch language {
	case "console", "ini": // the start of the server, and Dify's own settings
		return ""
	case "python":
		return s.program(python, file)
	case "toml":
		return s.run("--config", file, "token", "create", "dify", "--role", "run", "--profile", "dify")
	case "go":
		(&site{t: s.t, env: os.Environ()}).program("go", "build", "-o", folder+"/snippet", file)
		return (&site{t: s.t, env: []string{"HOME=" + folder}}).program(folder + "/snippet")
	case "json":
		var settings struct {
			MCPServers map[string]struct{ Args []string }
		}
		s.must(json.Unmarshal([]byte(code), &settings))
		s.must(os.Mkdir(folder+"/data", 0o700))
		cmd := s.command(settings.MCPServers["glovebox"].Args...)
		cmd.Env = append(slices.Clip(cmd.Env), "HOME="+folder)
		return connect(s.t, &sdk.CommandTransport{Command: cmd}).call("run_code", "code", "print(6*7)")
	}
	return s.program(language, "-e", file)
}
