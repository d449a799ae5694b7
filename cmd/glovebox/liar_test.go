package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// recorded runs testdata/liar.py with a request to a site of the test's own, and returns what `runs show` has of it.
func recorded(t *testing.T, policy sandbox.Policy, flags ...string) (run sandbox.Result) {
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	home := t.TempDir()
	glovebox := func(args ...string) {
		t.Helper()
		var complaint strings.Builder
		cmd := exec.CommandContext(t.Context(), "glovebox", args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "GLOVEBOX_HOME="+home), &complaint
		document, _ := cmd.Output()
		run = sandbox.Result{}
		if err := json.Unmarshal(document, &run); err != nil || run.ID == "" || strings.Contains(string(document)+complaint.String(), "%!") {
			t.Fatalf("%q: %v: %.500s %s", args[:2], err, document, &complaint)
		}
	}
	for flag, value := range map[string]string{"--engine": policy.Engine, "--image": policy.Image, "--runtime": policy.Runtime} {
		if value != "" {
			flags = append(flags, flag, value)
		}
	}
	glovebox(append([]string{"run", "testdata/liar.py", "--json", "--allow", site.Listener.Addr().String(), "--env", "SITE=" + site.URL}, flags...)...)
	glovebox("runs", "show", run.ID, "--json")
	if !strings.HasPrefix(run.Stdout, "before\n") || len(run.Network) != 1 || !run.Network[0].Allowed {
		t.Errorf("the record lacks the output or the connection: %+v", run)
	}
	return run
}

// Only on gVisor's kernel can code reach its init: with a signal, and through /proc where the stream is a pipe.
func TestTheRecordOutlastsAnAttackOnTheInit(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		lies := []string{"old_end", "old_exit", "exit", "junk", "stop", "kill"}
		switch policy.Engine {
		case sandbox.Native:
			lies = []string{"exit"}
		case sandbox.GVisor: // one forgery shows that the stream cannot be opened
			lies = []string{"exit", "stop", "kill"}
		case sandbox.Docker:
			policy.Runtime = "runsc"
		}
		for _, lie := range lies {
			t.Run(lie, func(t *testing.T) {
				t.Parallel()
				run := recorded(t, policy, "--timeout", "4s", "--env", "LIE="+lie)
				t.Logf("%s, after %d ms: %q %q", run.Status, run.Usage.WallMS, run.Stdout, run.Stderr)
				// The init still obeys after a forged exit, so such a run is ok only because the code was killed there and then.
				ended := run.Status == sandbox.StatusTimeout || run.Status == sandbox.StatusError || run.Status == sandbox.StatusOK && lie == "exit"
				if !ended || strings.Contains(run.Stdout, "outlived") || run.Stderr != "" {
					t.Errorf("got %+v", run)
				}
			})
		}
	})
}
