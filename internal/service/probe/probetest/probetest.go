// Package probetest sends the probe through an entrance, in tests.
package probetest

import (
	"testing"

	"github.com/glovebox/glovebox/internal/service/probe"
)

// Pass fails the test unless every check passes. Only the CPU check may be
// unknown, which it rightly is on a busy machine. A CodeOnly target therefore
// needs a policy that the probe can test as it is, with a timeout of 20 s at most.
func Pass(t testing.TB, target probe.Target) probe.Report {
	t.Helper()
	report, err := probe.Run(t.Context(), target)
	if err != nil {
		t.Fatalf("the probe did not run: %v", err)
	}
	for _, check := range report.Checks {
		if check.Status == probe.Fail || check.Status == probe.Unknown && check.Name != "cpu" {
			t.Errorf("probe check %s: %s: %s", check.Name, check.Status, check.Observed)
		}
	}
	return report
}
