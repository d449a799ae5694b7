package probe

import (
	"testing"

	"github.com/glovebox/glovebox/sandbox"
)

// CheckReach makes only the checks of hosts, secrets and packages.
func CheckReach(t *testing.T, policy sandbox.Policy, run IndexedRun) Report {
	planted, err := plant()
	if err != nil {
		t.Fatal(err)
	}
	defer planted.remove()
	prober := &prober{Target: Target{Policy: policy, RunIndexed: run}, ctx: t.Context()}
	prober.checkReach(planted)
	return prober.report
}
