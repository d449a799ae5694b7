package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
)

// Probe is the verdict of one probe. Its report is kept under its ID.
type Probe struct {
	ID   string    `json:"id"`
	OK   bool      `json:"ok"`
	Time time.Time `json:"time"`
}

// AddProbe keeps a probe's report under the digest of the policy that it tried.
func (t *Tx) AddProbe(ctx context.Context, p Probe, policy string, report json.RawMessage, actor string) error {
	if _, err := t.exec(ctx, "runs.add_probe", policy, p.ID, p.OK, micros{&p.Time}, string(report)); err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: "probe.finished", Actor: actor, Subject: p.ID,
		Detail: map[string]string{"ok": strconv.FormatBool(p.OK), "policy": policy, "report": Digest(report)}})
}

// LatestProbe returns the latest probe of a policy, or nil if there is none.
func (r Reader) LatestProbe(ctx context.Context, policy string) (*Probe, error) {
	var p Probe
	err := r.row(ctx, "runs.latest_probe", policy).Scan(&p.ID, &p.OK, micros{&p.Time})
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return &p, err
}

// ProbeReport returns what AddProbe was given.
func (r Reader) ProbeReport(ctx context.Context, id string) (json.RawMessage, error) {
	return column[[]byte](r.row(ctx, "runs.probe_report", id))
}
