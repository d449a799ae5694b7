//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/service/probe/probetest"
	"github.com/glovebox/glovebox/sandbox"
)

// The probe uses each limit up, so small ones keep it quick.
const probedProfiles = `
[profiles.standard]
memory = "128m"
scratch = "8m"
pids = 32
timeout = "5s"
[profiles.held]
extends = "standard"
require_approval = true
`

// way is one entrance under test. Its commands have a store of their own.
type way struct {
	*site
	apitest.Client
	model    *modeltest.Server
	reviewer string
	e2b      apitest.Client
}

// entrances lists every way in which someone else's code reaches a sandbox. Each
// sends the code in, and returns the run. A new entrance belongs here. The last
// way in, a package's build step, has its own checks in `glovebox probe`.
var entrances = map[string]func(w way, code string) store.Run{
	"glovebox run": func(w way, code string) store.Run { return w.last("run", "-c", code) },
	"glovebox ask": func(w way, code string) store.Run {
		w.modelCalls("run_code", "code", code)
		return w.last("ask", "go")
	},
	"HTTP, from the pool": func(w way, code string) (run store.Run) {
		apitest.Until(w.t, "a pooled run", func() bool { run = w.Run(code); return run.Sandbox.Pooled })
		return run
	},
	"HTTP, queued": func(w way, code string) store.Run { return w.Wait(w.Start(code)) },
	"HTTP, once approved": func(w way, code string) store.Run {
		held := apitest.JSON[store.Run](w.Client, 202, "POST /v1/runs", encode("code", code, "profile", "held"))
		w.Call(200, "POST /v1/approvals/"+held.Approval+"/approve", "{}", "Authorization", "Bearer "+w.reviewer)
		return w.Wait(held.ID)
	},
	"a kept sandbox": func(w way, code string) store.Run {
		route := " /v1/sandboxes/" + apitest.JSON[store.Sandbox](w.Client, 201, "POST /v1/sandboxes", "").ID
		defer w.Call(204, "DELETE"+route, "")
		return apitest.JSON[store.Run](w.Client, 200, "POST"+route+"/runs", apitest.Code(code))
	},
	"Dify": func(w way, code string) store.Run {
		w.Call(200, "POST /v1/sandbox/run", encode("language", "python3", "code", code), "X-Api-Key", w.Token)
		return w.Wait(w.List("entrance=dify")[0].ID)
	},
	"an E2B cell": func(w way, code string) store.Run {
		return w.inE2BSandbox("POST /execute", encode("code", code), "application/json")
	},
	"an E2B command": func(w way, code string) store.Run {
		start, _ := json.Marshal(map[string]any{"process": map[string]any{"cmd": "/bin/bash", "args": []string{"-l", "-c", `exec python3 -c "$0"`, code}}})
		return w.inE2BSandbox("POST /process.Process/Start", string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(start))))+string(start), "application/connect+json")
	},
	"MCP over HTTP": func(w way, code string) store.Run {
		return w.Wait(findID("run", connect(w.t, overHTTP(w.Client, "")).call("run_code", "code", code)))
	},
	"MCP over stdio": func(w way, code string) store.Run {
		connect(w.t, &sdk.CommandTransport{Command: w.command("mcp")}).call("run_code", "code", code)
		return w.last()
	},
	"a Code node": func(w way, code string) store.Run {
		return w.node("code", encode("label", "n", "codeSource", fmt.Sprintf("def main(p): "+asScript, fmt.Sprintf("bytes.fromhex('%x')", code))))
	},
	"an agent's own code": func(w way, code string) store.Run {
		return w.agent(`"runCode": true`, "run_code", "code", code)
	},
	"an agent's tool": func(w way, code string) store.Run {
		return w.agent(`"tools": [`+encode("name", "probe", "code", fmt.Sprintf("def probe(code): "+asScript, "code"))+`]`, "probe", "code", code)
	},
	"an agent's skill": func(w way, code string) store.Run {
		file := encode("path", "main.py", "content", fmt.Sprintf("import sys; "+asScript, "sys.stdin.read()"))
		return w.agent(`"skills": [{"name": "probe", "content": "Use it.", "files": [`+file+`]}]`, "skill_probe", "input", code)
	},
}

const asScript = "exec(%s, {'__name__': '__main__'})"

func TestTheProbePassesThroughEveryEntrance(t *testing.T) {
	top := newSite(t, store.Options{Home: t.TempDir()}, probedProfiles)
	srv := top.serve("--pool", "4", "--e2b-listen", "127.0.0.1:0")
	reviewer := top.run("token", "create", "reviewer", "--role", "review")
	cfg, err := config.Load(top.home + "/glovebox.toml")
	top.must(err)
	profile, err := cfg.Profile("")
	top.must(err)

	var all errgroup.Group
	all.SetLimit(4) // more than t.Parallel gives on two cores, since a probe mostly waits for its timeout
	for name, enter := range entrances {
		all.Go(func() error {
			t.Run(name, func(t *testing.T) {
				w := way{newSite(t, store.Options{Home: t.TempDir()}, probedProfiles), apitest.Client{T: t, URL: srv.URL, Token: srv.Token}, modeltest.New(t), reviewer, apitest.Client{T: t, URL: srv.e2bURL()}}
				w.env = append(w.env, "GLOVEBOX_MODEL=m", "GLOVEBOX_MODEL_URL="+w.model.URL, "GLOVEBOX_MODEL_KEY="+modeltest.Key)
				probetest.Pass(t, probe.Target{Policy: profile.Policy, CodeOnly: true, Persistent: strings.Contains(name, "E2B"), Run: func(_ context.Context, req sandbox.Request) (*sandbox.Result, error) {
					return new(enter(w, req.Code).Result), nil
				}})
			})
			return nil
		})
	}
	_ = all.Wait()
}

// encode makes a JSON object of names and values in turn.
func encode(pairs ...string) string {
	object := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		object[pairs[i]] = pairs[i+1]
	}
	text, _ := json.Marshal(object)
	return string(text)
}

// last runs a command, which fails whenever the probe's program does, and returns the newest run in the record.
func (w way) last(args ...string) (run store.Run) {
	_ = w.command(args...).Run()
	w.must(json.Unmarshal([]byte(w.run("runs", "show", findID("run", w.run("runs", "list", "--json")), "--json")), &run))
	return run
}

func (w way) inE2BSandbox(route, body, contentType string) store.Run {
	access := apitest.JSON[e2bAccess](w.e2b, 201, "POST /sandboxes", "", "X-API-Key", w.Token)
	defer w.e2b.Call(204, "DELETE /sandboxes/"+access.SandboxID, "", "X-API-Key", w.Token)
	w.e2b.Call(200, route, body, access.headers("Content-Type", contentType)...)
	return w.Wait(w.List("parent=" + access.SandboxID)[0].ID)
}

func (w way) node(kind, data string) store.Run {
	file := w.home + "/flow.json"
	w.must(os.WriteFile(file, fmt.Appendf(nil, `{"nodes": [{"id": "n", "type": %q, "data": %s}], "edges": []}`, kind, data), 0o600))
	return w.last("flow", "run", file)
}

func (w way) modelCalls(tool, argument, code string) {
	w.model.Then(modeltest.Call(tool, encode(argument, code)), modeltest.Say("done"))
}

func (w way) agent(settings, tool, argument, code string) store.Run {
	w.modelCalls(tool, argument, code)
	return w.node("agent", `{"label": "n", "model": "m", "userMessage": "go", `+settings+`}`)
}
