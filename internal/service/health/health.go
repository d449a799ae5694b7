// Package health decides when to probe, keeps the reports, and refuses runs on an
// engine and image whose probe fails.
package health

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/glovebox/glovebox/internal/config"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/internal/telemetry"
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

// Runner is the part of *sandbox.Runner that a probe needs.
type Runner interface {
	Run(context.Context, sandbox.Request) (*sandbox.Result, error)
}

// Options are a Monitor's parts.
type Options struct {
	// Store keeps the reports. Without one, a report is only returned.
	Store  *store.Store
	Runner Runner
	// Profile looks a profile up. The empty name is the default one.
	Profile func(name string) (config.Profile, error)
	// RequireProbe lets nothing run on an engine and image until they have been probed.
	RequireProbe bool
	// ProbeRun, when set, lets probes check hosts, secrets and packages.
	ProbeRun probe.IndexedRun
	Log      *slog.Logger
}

// Monitor knows what this process's probes have found. It is safe for concurrent use.
type Monitor struct {
	store        *store.Store
	runner       Runner
	profile      func(string) (config.Profile, error)
	requireProbe bool
	probeRun     probe.IndexedRun
	log          *slog.Logger

	verdicts verdicts
	// turn lets one probe run at a time, since two would spoil each other's measurements.
	turn chan struct{}
	// recorded maps a policy's digest to this process's latest *store.Probe of it.
	recorded sync.Map
}

// New returns a monitor that has probed nothing.
func New(o Options) *Monitor {
	return &Monitor{
		store: o.Store, runner: o.Runner, profile: o.Profile, requireProbe: o.RequireProbe, probeRun: o.ProbeRun,
		log:      cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		verdicts: verdicts{latest: map[subject]verdict{}},
		turn:     make(chan struct{}, 1),
	}
}

// Check returns an UnsafeError while the probe of a policy's engine and image fails. With
// RequireProbe, the first check of those waits for a probe, under the limits of the named profile.
func (m *Monitor) Check(ctx context.Context, profileName string, policy sandbox.Policy) error {
	on := platformOf(policy)
	if known, err := m.verdicts.refusal(on); known || !m.requireProbe {
		return err
	}
	profile, err := m.profile(profileName)
	if err != nil {
		return &sandbox.RequestError{Field: "profile", Reason: err.Error()}
	}
	profile.Policy.Engine, profile.Policy.Runtime, profile.Policy.Image = on.engine, on.runtime, on.image
	err = m.inTurn(ctx, func() error {
		if known, _ := m.verdicts.refusal(on); known {
			return nil
		}
		_, err := m.probe(ctx, store.System(), profile)
		return err
	})
	if err == nil {
		_, err = m.verdicts.refusal(on)
	}
	return err
}

// Safe says why the default profile's runs are refused, if its probe fails.
func (m *Monitor) Safe() error {
	profile, err := m.profile("")
	if err == nil {
		_, err = m.verdicts.refusal(platformOf(profile.Policy))
	}
	return err
}

func (m *Monitor) inTurn(ctx context.Context, f func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Probe probes a profile now, and records the report. Its programs are not
// recorded as runs, and wait neither for room nor for approval.
func (m *Monitor) Probe(ctx context.Context, caller store.Caller, profile config.Profile) (probed *Probed, err error) {
	err = m.inTurn(ctx, func() error {
		probed, err = m.probe(ctx, caller, profile)
		return err
	})
	return probed, err
}

func (m *Monitor) probe(ctx context.Context, caller store.Caller, profile config.Profile) (*Probed, error) {
	cold := m.verdicts.all()[subject{profile.Name, platformOf(profile.Policy)}].cold
	through := func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		req.Cold = cold
		return m.runner.Run(ctx, req)
	}
	report, err := probe.Run(ctx, probe.Target{Run: through, RunIndexed: m.probeRun, Policy: profile.Policy})
	if err != nil {
		return nil, err
	}
	m.verdicts.note(profile, report)
	probed := &Probed{Time: store.Now(), Profile: profile.Name, Policy: profile.Policy.Digest(), Report: report}
	m.log.Info("probe", "profile", profile.Name, "ok", report.OK, "failed", report.Failed())
	if m.store == nil {
		return probed, nil
	}
	probed.ID = store.NewID("probe")
	probed.Host, _ = os.Hostname() // only a label
	text, err := json.Marshal(probed)
	if err != nil {
		return nil, err
	}
	kept := store.Probe{ID: probed.ID, OK: report.OK, Time: probed.Time}
	err = m.store.Write(ctx, func(tx *store.Tx) error { return tx.AddProbe(ctx, kept, probed.Policy, text, caller.String()) })
	if err == nil {
		m.recorded.Store(probed.Policy, &kept)
	}
	return probed, err
}

// Reference returns the latest probe of the policy with this digest, for a run's record to
// name. It prefers this process's own, since another's may be of another machine.
func (m *Monitor) Reference(ctx context.Context, r store.Reader, policy string) (*store.Probe, error) {
	if own, found := m.recorded.Load(policy); found {
		return own.(*store.Probe), nil
	}
	return r.LatestProbe(ctx, policy)
}

// firstRetry is how soon a probe that was in doubt is tried again. It then
// doubles, since some checks are unknown for good on some hosts.
const firstRetry = 30 * time.Second

// ProbeDue probes again each profile whose last probe is an interval old, or
// sooner if that one failed a check or left one unknown.
func (m *Monitor) ProbeDue(ctx context.Context, interval time.Duration) (failures error) {
	for key, v := range m.verdicts.all() {
		wait := interval
		if v.doubts > 0 {
			wait = min(interval, firstRetry<<min(v.doubts-1, 16))
		}
		if time.Since(v.time) < wait {
			continue
		}
		if _, err := m.Probe(ctx, store.System(), v.profile); err != nil {
			failures = errors.Join(failures, fmt.Errorf("probe profile %s: %w", key.profile, err))
		}
	}
	return failures
}

// Latest returns the latest recorded probe of a policy, by this process or else by any.
func (m *Monitor) Latest(ctx context.Context, policy sandbox.Policy) (*Probed, error) {
	latest, err := m.Reference(ctx, m.store.Reader, policy.Digest())
	if err != nil {
		return nil, err
	} else if latest == nil {
		return nil, fmt.Errorf("a probe of this profile: %w; a reviewer can run one with POST /v1/probe?profile=NAME", store.ErrNotFound)
	}
	return m.Recorded(ctx, latest.ID)
}

// Recorded returns the probe that a run's record names.
func (m *Monitor) Recorded(ctx context.Context, id string) (probed *Probed, err error) {
	var text []byte
	if err = store.ErrNotFound; store.IsID("probe", id) {
		text, err = m.store.ProbeReport(ctx, id)
	}
	if err != nil {
		return nil, fmt.Errorf("probe %.80q: %w", id, err)
	}
	err = json.Unmarshal(text, &probed)
	return probed, err
}

// Metrics returns the verdicts, for Prometheus.
func (m *Monitor) Metrics() []prometheus.Collector {
	return []prometheus.Collector{telemetry.Gauge("probe_failing_profiles", "Profiles whose probe fails.", func() (failing int64) {
		for _, v := range m.verdicts.all() {
			failing += int64(min(len(v.failing), 1))
		}
		return failing
	})}
}

// Reload has later probes use the profiles as they now are. A verdict on an engine and image that its profile no
// longer uses is dropped: a sandbox that still does gets a probe of its own.
func (m *Monitor) Reload() {
	m.verdicts.mu.Lock()
	defer m.verdicts.mu.Unlock()
	for key, v := range m.verdicts.latest {
		var err error
		if v.profile, err = m.profile(key.profile); err == nil && platformOf(v.profile.Policy) == key.platform {
			m.verdicts.latest[key] = v
		} else {
			delete(m.verdicts.latest, key)
		}
	}
}
