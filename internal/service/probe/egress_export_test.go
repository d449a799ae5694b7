package probe

import (
	"testing"

	"github.com/glovebox/glovebox/sandbox"
)

// CheckReach makes only the checks of hosts, secrets, rules and packages.
func CheckReach(t *testing.T, policy sandbox.Policy, run IndexedRun) Report {
	return checkOnly(t, policy, run, (*prober).checkReach)
}

// CheckFolders makes only the checks of a mounted folder and a project's.
func CheckFolders(t *testing.T, policy sandbox.Policy, run IndexedRun) Report {
	return checkOnly(t, policy, run, (*prober).checkFolders)
}

func checkOnly(t *testing.T, policy sandbox.Policy, run IndexedRun, check func(*prober, *canaries)) Report {
	planted, err := plant()
	if err != nil {
		t.Fatal(err)
	}
	defer planted.remove()
	prober := &prober{Target: Target{Policy: policy, RunIndexed: run}, ctx: t.Context()}
	check(prober, planted)
	return prober.report
}
