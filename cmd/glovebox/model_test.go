package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/automation/agent/modeltest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// stage is what one transcript talks to.
type stage struct {
	model *modeltest.Server
	mu    sync.Mutex
	heard []string
}

// TestModelTranscripts runs testdata/model/*.txtar, each with a scripted model
// and a canary listener at $CANARY.
func TestModelTranscripts(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	testscript.Run(t, testscript.Params{
		Dir: "testdata/model",
		Setup: func(env *testscript.Env) error {
			s := &stage{model: modeltest.New(t)}
			canary := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.heard = append(s.heard, r.RequestURI)
			}))
			env.Defer(canary.Close)
			env.Values["stage"] = s
			env.Vars = append(env.Vars, "GLOVEBOX_HOME="+env.WorkDir+"/.home", "CANARY="+canary.URL,
				"GLOVEBOX_MODEL_URL="+s.model.URL, "GLOVEBOX_MODEL_KEY="+modeltest.Key)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "capture": capture, "model": model, "heard": heard, "expand": expand},
	})
}

// model says TEXT | calls TOOL JSON | runs FILE | fails STATUS TEXT adds a reply to the script.
func model(ts *testscript.TestScript, _ bool, args []string) {
	server := ts.Value("stage").(*stage).model
	switch args[0] {
	case "says":
		server.Then(modeltest.Say(strings.ReplaceAll(args[1], `\n`, "\n")))
	case "calls":
		server.Then(modeltest.Call(args[1], args[2]))
	case "runs":
		server.Then(modeltest.Call("run_code", map[string]string{"code": ts.ReadFile(args[1])}))
	case "fails":
		status, err := strconv.Atoi(args[1])
		ts.Check(err)
		server.Then(modeltest.Fail(status, args[2]))
	default:
		ts.Fatalf("a model cannot %s", args[0])
	}
}

// heard model | canary prints a line for each request that it has had.
func heard(ts *testscript.TestScript, _ bool, args []string) {
	s := ts.Value("stage").(*stage)
	s.mu.Lock()
	defer s.mu.Unlock()
	out := ts.Stdout()
	if args[0] == "canary" {
		fmt.Fprint(out, strings.Join(s.heard, "\n"))
		return
	}
	for _, r := range s.model.Requests() {
		fmt.Fprintln(out, r.Model, r.ToolNames(), strings.ReplaceAll(r.Last(), "\n", " "))
	}
}

// expand FILE fills in the variables in a file.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}
