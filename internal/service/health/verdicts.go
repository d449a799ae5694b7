package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/sandbox"
)

// platform is the engine and image that a probe's verdict holds for. Limits are left out, so that a
// caller cannot step round a failure by tightening one.
type platform struct{ engine, runtime, image string }

func platformOf(p sandbox.Policy) platform { return platform{p.EngineName(), p.Runtime, p.Image} }

type subject struct {
	profile  string
	platform platform
}

// verdict is what this process knows of a subject.
type verdict struct {
	profile config.Profile
	time    time.Time
	// failing holds the checks that have failed and not passed since.
	failing []string
	// doubts counts the probes in a row that failed a check or left one unknown.
	doubts int
	// cold has the next probe bypass the pool. Probes alternate between pooled
	// and cold sandboxes, and stay with one kind for as long as it fails.
	cold bool
}

// verdicts holds the latest verdict on each subject.
type verdicts struct {
	mu     sync.Mutex
	latest map[subject]verdict
}

func (h *verdicts) all() map[subject]verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.latest)
}

// note takes a report in. Unknown changes nothing: it neither fails a check nor clears one.
func (h *verdicts) note(profile config.Profile, report probe.Report) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := subject{profile.Name, platformOf(profile.Policy)}
	was, v := h.latest[key], verdict{profile: profile, time: time.Now()}
	for _, check := range report.Checks {
		if check.Status == probe.Fail || (check.Status == probe.Unknown && slices.Contains(was.failing, check.Name)) {
			v.failing = append(v.failing, check.Name)
		}
		if check.Status != probe.Pass {
			v.doubts = was.doubts + 1
		}
	}
	v.cold = was.cold == (len(v.failing) > 0)
	h.latest[key] = v
}

// UnsafeError is a refusal that holds on this machine alone, and only until its probe passes.
type UnsafeError struct{ *sandbox.RefusedError }

func (e UnsafeError) Unwrap() error { return e.RefusedError }

// refusal says whether a platform has been probed, and why nothing may run on it.
func (h *verdicts) refusal(on platform) (known bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, v := range h.latest {
		if key.platform != on {
			continue
		}
		if known = true; len(v.failing) > 0 {
			return true, UnsafeError{&sandbox.RefusedError{
				Cause: fmt.Sprintf("the probe of profile %s fails (%s), so nothing runs on its engine and image", key.profile, strings.Join(v.failing, ", ")),
				Fix:   "GET /v1/probe says what it observed",
			}}
		}
	}
	return known, nil
}
