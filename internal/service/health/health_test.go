package health

import (
	"testing"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/service/probe"
)

func TestUnknownNeitherStopsRunsNorClearsAFailure(t *testing.T) {
	h, profile := &New(Options{}).verdicts, config.Profile{Name: "standard"}
	for i, step := range []struct {
		status  string
		refused bool
		doubts  int
		// nextCold says that the next probe passes the pool by.
		nextCold bool
	}{
		{probe.Unknown, false, 1, true},
		{probe.Fail, true, 2, true},
		{probe.Unknown, true, 3, true},
		{probe.Pass, false, 0, false},
	} {
		h.note(profile, probe.Report{Checks: []probe.Check{{Name: "cpu", Status: step.status}}})
		_, err := h.refusal(platformOf(profile.Policy))
		if v := h.all()[subject{"standard", platformOf(profile.Policy)}]; (err != nil) != step.refused || v.doubts != step.doubts || v.cold != step.nextCold {
			t.Errorf("step %d: %v, %+v", i, err, v)
		}
	}
}
