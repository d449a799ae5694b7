//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func interpreterProfiles(t *testing.T, engine string) string {
	policy := sandbox.Standard()
	policy.Engine = engine
	sandboxtest.NeedNode(t, policy)
	index := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the index was asked for %s", r.URL) }))
	t.Cleanup(index.Close)
	return fmt.Sprintf("[index]\nurl = %[2]q\n[profiles.standard]\nengine = %[1]q\n[profiles.brief]\nengine = %[1]q\ntimeout = \"2s\"\n", engine, index.URL)
}

func TestE2BInterpreter(t *testing.T) {
	withEachSDK(t, "interpreter.cjs", interpreterProfiles(t, sandbox.Native))
}

func TestE2BInterpreterOnGVisor(t *testing.T) {
	newE2BSite(t, interpreterProfiles(t, sandbox.GVisor)).node(t, "interpreter.cjs", append([]string{"ENGINE=gvisor"}, e2bSDKs["current"]...)...)
}

func TestE2BRichResults(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard(), "matplotlib", "pandas", "PIL")
	withEachSDK(t, "results.cjs", "")
}
