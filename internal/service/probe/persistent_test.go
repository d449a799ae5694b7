package probe_test

import (
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/probe/probetest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestProbePassesAsACommandInAPersistentSandbox(t *testing.T) {
	for _, engine := range []string{sandbox.Native, sandbox.GVisor} {
		t.Run(engine, func(t *testing.T) {
			policy := sandbox.Standard()
			policy.Engine = engine
			sandboxtest.Need(t, policy)
			policy.Limits.Memory, policy.Limits.Processes, policy.Limits.Scratch = 256<<20, 64, 16<<20
			if report := probetest.Pass(t, probetest.AsCommand(t, sandboxtest.Runner(t), policy)); len(report.Checks) < 23 {
				t.Errorf("there are only %d checks", len(report.Checks))
			}
		})
	}
}
