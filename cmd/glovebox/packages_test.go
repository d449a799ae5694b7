package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// TestReachTranscripts runs the transcripts that need hosts: an index at $INDEX, a
// private one at $PRIVATE, and at $ECHO a site that repeats the Authorization header.
func TestReachTranscripts(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	index, private := depstest.Index(t), depstest.Index(t)
	private.Protect("open sesame")
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, len(req.Header.Get("Authorization")), " ", req.Header.Get("Authorization"))
	}))
	t.Cleanup(echo.Close)
	examples, _ := filepath.Abs("../../examples")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/reach",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "GLOVEBOX_HOME="+filepath.Join(env.WorkDir, ".home"), "EXAMPLES="+examples,
				"INDEX="+index.URL, "PRIVATE="+private.URL, "ECHO="+echo.Listener.Addr().String())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
