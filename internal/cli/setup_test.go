package cli

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/sandbox"
)

func TestSetupGivesTheFixThatFitsTheRefusal(t *testing.T) {
	host := &sandbox.RefusedError{Cause: "no cgroup", Fix: engine.FixSetup}
	other := &sandbox.RefusedError{Cause: "no runsc", Fix: "install runsc"}
	linger := []engine.Advice{{Lack: "a session", Commands: "loginctl enable-linger"}}
	for _, c := range []struct {
		refusal *sandbox.RefusedError
		advice  []engine.Advice
		want    string
	}{
		{host, linger, "loginctl enable-linger"},
		{host, nil, "The fix: none that Glovebox knows"},
		{other, advise(other, sandbox.GVisor, sandbox.MicroVMSettings{}), "The fix: install runsc."},
	} {
		var out strings.Builder
		if printAdvice(&out, c.refusal, sandbox.GVisor, c.advice); !strings.Contains(out.String(), c.want) {
			t.Errorf("got %q, want %q in it", out.String(), c.want)
		}
	}
}
