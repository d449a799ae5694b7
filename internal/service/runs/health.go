package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/sandbox"
)

// Probed is a probe's report, as the record keeps it.
type Probed struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Profile string    `json:"profile"`
	// Host is the name of the machine that was probed.
	Host string `json:"host"`
	// Policy is the digest of the policy that was probed.
	Policy string `json:"policy"`
	probe.Report
}

// ground is what a probe's verdict holds for. Limits are left out, so that a
// caller cannot step round a failure by tightening one.
type ground struct{ engine, runtime, image string }

func groundOf(p sandbox.Policy) ground { return ground{p.EngineName(), p.Runtime, p.Image} }

type subject struct {
	profile string
	ground  ground
}

// verdict is what this process knows of a subject.
type verdict struct {
	profile Profile
	time    time.Time
	// failing holds the checks that have failed and not passed since.
	failing []string
	// doubts counts the probes in a row that failed a check or left one unknown.
	doubts int
	// cold has the next probe pass the pool by. Probes take the two ways in
	// turn, and stay on one for as long as it fails.
	cold bool
}

type health struct {
	// turn lets one probe run at a time, since two would spoil each other's measurements.
	turn     chan struct{}
	mu       sync.Mutex
	verdicts map[subject]verdict
	// recorded maps a policy's digest to this process's latest *store.Probe of it.
	recorded sync.Map
}

func (h *health) all() map[subject]verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.verdicts)
}

// note takes a report in. Unknown changes nothing: it neither fails a check nor clears one.
func (h *health) note(profile Profile, report probe.Report) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := subject{profile.Name, groundOf(profile.Policy)}
	was, v := h.verdicts[key], verdict{profile: profile, time: time.Now()}
	for _, check := range report.Checks {
		if check.Status == probe.Fail || (check.Status == probe.Unknown && slices.Contains(was.failing, check.Name)) {
			v.failing = append(v.failing, check.Name)
		}
		if check.Status != probe.Pass {
			v.doubts = was.doubts + 1
		}
	}
	v.cold = was.cold == (len(v.failing) > 0)
	h.verdicts[key] = v
}

// unsafeError is a refusal that holds on this machine alone, and only until its probe passes.
type unsafeError struct{ *sandbox.RefusedError }

func (e unsafeError) Unwrap() error { return e.RefusedError }

// refusal says whether a ground has been probed, and why nothing may run on it.
func (h *health) refusal(g ground) (known bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, v := range h.verdicts {
		if key.ground != g {
			continue
		}
		if known = true; len(v.failing) > 0 {
			return true, unsafeError{&sandbox.RefusedError{
				Cause: fmt.Sprintf("the probe of profile %s fails (%s), so nothing runs on its engine and image", key.profile, strings.Join(v.failing, ", ")),
				Fix:   "GET /v1/probe says what it observed",
			}}
		}
	}
	return known, nil
}

// checkSafe refuses a run while the probe of its ground fails. With
// RequireProbe, the first run on a ground waits for that probe.
func (s *Service) checkSafe(ctx context.Context, p *plan) error {
	g := groundOf(p.request.Policy)
	if known, err := s.health.refusal(g); known || !s.requireProbe {
		return err
	}
	profile, err := s.profile(p.run.Profile)
	if err != nil {
		return &sandbox.RequestError{Field: "profile", Reason: err.Error()}
	}
	profile.Policy.Engine, profile.Policy.Runtime, profile.Policy.Image = g.engine, g.runtime, g.image
	err = s.inTurn(ctx, func() error {
		if known, _ := s.health.refusal(g); known {
			return nil
		}
		_, err := s.probe(ctx, System(), profile)
		return err
	})
	if err == nil {
		_, err = s.health.refusal(g)
	}
	return err
}

// Safe says why the default profile's runs are refused, if its probe fails.
func (s *Service) Safe() error {
	profile, err := s.profile("")
	if err == nil {
		_, err = s.health.refusal(groundOf(profile.Policy))
	}
	return err
}

func (s *Service) inTurn(ctx context.Context, f func() error) error {
	select {
	case s.health.turn <- struct{}{}:
		defer func() { <-s.health.turn }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Probe probes a profile now, and records the report. Its programs are not
// recorded as runs, and wait neither for room nor for approval.
func (s *Service) Probe(ctx context.Context, caller Caller, profile Profile) (probed *Probed, err error) {
	err = s.inTurn(ctx, func() error {
		probed, err = s.probe(ctx, caller, profile)
		return err
	})
	return probed, err
}

func (s *Service) probe(ctx context.Context, caller Caller, profile Profile) (*Probed, error) {
	cold := s.health.all()[subject{profile.Name, groundOf(profile.Policy)}].cold
	through := func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		req.Cold = cold
		return s.runner.Run(ctx, req)
	}
	report, err := probe.Run(ctx, probe.Target{Run: through, RunIndexed: s.probeRun, Policy: profile.Policy})
	if err != nil {
		return nil, err
	}
	s.health.note(profile, report)
	probed := &Probed{Time: store.Now(), Profile: profile.Name, Policy: profile.Policy.Digest(), Report: report}
	s.log.Info("probe", "profile", profile.Name, "ok", report.OK, "failed", report.Failed())
	if s.store == nil {
		return probed, nil
	}
	probed.ID = store.NewID("probe")
	probed.Host, _ = os.Hostname() // only a label
	text, err := json.Marshal(probed)
	if err != nil {
		return nil, err
	}
	kept := store.Probe{ID: probed.ID, OK: report.OK, Time: probed.Time}
	err = s.store.Write(ctx, func(tx *store.Tx) error { return tx.AddProbe(ctx, kept, probed.Policy, text, caller.String()) })
	if err == nil {
		s.health.recorded.Store(probed.Policy, &kept)
	}
	return probed, err
}

// latestProbe prefers this process's own, since another's may be of another machine.
func (s *Service) latestProbe(ctx context.Context, r store.Reader, policy string) (*store.Probe, error) {
	if own, found := s.health.recorded.Load(policy); found {
		return own.(*store.Probe), nil
	}
	return r.LatestProbe(ctx, policy)
}

// firstRetry is how soon a probe that was in doubt is tried again. It then
// doubles, since some checks are unknown for good on some hosts.
const firstRetry = 30 * time.Second

// ProbeDue probes again each profile whose last probe is an interval old, or
// sooner if that one failed a check or left one unknown.
func (s *Service) ProbeDue(ctx context.Context, interval time.Duration) (failures error) {
	for key, v := range s.health.all() {
		wait := interval
		if v.doubts > 0 {
			wait = min(interval, firstRetry<<min(v.doubts-1, 16))
		}
		if time.Since(v.time) < wait {
			continue
		}
		if _, err := s.Probe(ctx, System(), v.profile); err != nil {
			failures = errors.Join(failures, fmt.Errorf("probe profile %s: %w", key.profile, err))
		}
	}
	return failures
}

// LatestProbe returns the latest recorded probe of a policy, by this process or else by any.
func (s *Service) LatestProbe(ctx context.Context, policy sandbox.Policy) (*Probed, error) {
	latest, err := s.latestProbe(ctx, s.store.Reader, policy.Digest())
	if err != nil {
		return nil, err
	} else if latest == nil {
		return nil, fmt.Errorf("a probe of this profile: %w; a reviewer can run one with POST /v1/probe?profile=NAME", store.ErrNotFound)
	}
	return s.RecordedProbe(ctx, latest.ID)
}

// RecordedProbe returns the probe that a run's record names.
func (s *Service) RecordedProbe(ctx context.Context, id string) (probed *Probed, err error) {
	var text []byte
	if err = store.ErrNotFound; store.IsID("probe", id) {
		text, err = s.store.ProbeReport(ctx, id)
	}
	if err != nil {
		return nil, fmt.Errorf("probe %.80q: %w", id, err)
	}
	err = json.Unmarshal(text, &probed)
	return probed, err
}

// Inspect returns a profile that the caller may run under or, as a reviewer, look at.
func (s *Service) Inspect(caller Caller, name string) (Profile, error) {
	if caller.Can(store.RoleReview) {
		caller = System()
	}
	return s.Profile(caller, name)
}
