package probe_test

import (
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/service/probe/probetest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestProbePassesOnEveryEngine(t *testing.T) {
	sandboxtest.EachAndMicroVM(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.Memory, policy.Limits.Processes, policy.Limits.Scratch = 256<<20, 64, 16<<20
		// The policy's own rules must not get in the way of the probe's, whose hosts are on loopback.
		policy.Ask, policy.Deny = []string{"*"}, []string{"127.0.0.1"}
		report := probetest.Pass(t, probe.Target{Run: runner.Run, Policy: policy, RunIndexed: probe.OwnRunner(sandboxtest.Config(t))})
		if !report.OK || len(report.Checks) < 29 || len(report.Checklist) != 18 {
			t.Errorf("ok is %v, with %d checks and %d classes", report.OK, len(report.Checks), len(report.Checklist))
		}
		notes := strings.Join(report.Notes, "\n")
		for words, want := range map[string]bool{
			"scratch limit to itself": policy.Engine == sandbox.GVisor || policy.Engine == sandbox.Docker,
			"was emulated":            report.Emulated,
			"--dir was not checked":   policy.Engine == sandbox.Docker || policy.Engine == sandbox.MicroVM,
			"ends the whole sandbox":  policy.Engine == sandbox.GVisor,
			"The image's age is":      policy.Engine == sandbox.Docker,
		} {
			if strings.Contains(notes, words) != want {
				t.Errorf("notes should say %q: %t; they say:\n%s", words, want, notes)
			}
		}
		for _, class := range report.Checklist {
			if class.Status == "open" {
				t.Errorf("%s is open", class.Name)
			}
		}
	})
}
