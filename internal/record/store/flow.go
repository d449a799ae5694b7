package store

import (
	"context"
	"time"
)

// Flow is one version of a saved workflow.
type Flow struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	// Alias is the id in the file, by which other imported files may call it.
	Alias   string `json:"-"`
	Profile string `json:"profile"`
	// Source is the digest of the file.
	Source    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
}

// AddFlow stores a version of a workflow with its file.
func (t *Tx) AddFlow(ctx context.Context, f Flow, source []byte) error {
	digest, err := t.PutBlob(ctx, "flow:"+f.Name, source)
	if err == nil {
		_, err = t.exec(ctx, "flows.add", f.Name, f.Version, f.Alias, f.Profile, digest, micros{&f.CreatedAt}, asJSON{f.CreatedBy})
	}
	return err
}

// RemoveFlow forgets every version of a workflow, and its schedule. Runs keep their own file.
func (t *Tx) RemoveFlow(ctx context.Context, name string) error {
	if _, err := t.exec(ctx, "flows.remove", name); err != nil {
		return err
	}
	if _, err := t.exec(ctx, "flows.trim_lapses", name, 0); err != nil {
		return err
	}
	if err := t.UnscheduleFlow(ctx, name); err != nil {
		return err
	}
	return t.DropBlobs(ctx, "flow:"+name)
}

// Flow finds a workflow by name, or else by alias. Version 0 is the latest.
func (r Reader) Flow(ctx context.Context, name string, version int) (Flow, error) {
	return scanFlow(r.row(ctx, "flows.find", name, version))
}

// Flows returns the latest version of each workflow, by name.
func (r Reader) Flows(ctx context.Context) ([]Flow, error) {
	return list(ctx, r, scanFlow, "flows.latest")
}

// FlowVersions returns up to limit versions of a workflow, newest first.
func (r Reader) FlowVersions(ctx context.Context, name string, limit int) ([]Flow, error) {
	return list(ctx, r, scanFlow, "flows.versions", name, limit)
}

func scanFlow(row scanner) (f Flow, err error) {
	err = row.Scan(&f.Name, &f.Version, &f.Alias, &f.Profile, &f.Source, micros{&f.CreatedAt}, asJSON{&f.CreatedBy})
	return f, err
}

// FlowTick is the next tick of a cron node, which Node names by its place in the file.
type FlowTick struct {
	Flow string    `json:"flow"`
	Node int       `json:"node"`
	Due  time.Time `json:"due"`
}

// ScheduleFlow replaces the next tick of a cron node.
func (t *Tx) ScheduleFlow(ctx context.Context, tick FlowTick) error {
	_, err := t.exec(ctx, "flows.schedule", tick.Flow, tick.Node, micros{&tick.Due})
	return err
}

// UnscheduleFlow forgets a workflow's next ticks.
func (t *Tx) UnscheduleFlow(ctx context.Context, name string) error {
	_, err := t.exec(ctx, "flows.unschedule", name)
	return err
}

// FlowTicks returns the next ticks of a workflow, or of all, soonest first.
func (r Reader) FlowTicks(ctx context.Context, name string) ([]FlowTick, error) {
	return list(ctx, r, func(row scanner) (t FlowTick, err error) {
		err = row.Scan(&t.Flow, &t.Node, micros{&t.Due})
		return t, err
	}, "flows.schedules", name)
}

// FlowLapse is a stretch of ticks that started no run.
type FlowLapse struct {
	// Reason is "missed" when no server was running, and "skipped" when the last
	// run was still open.
	Reason string    `json:"reason"`
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`
	Ticks  int       `json:"ticks"`
}

// AddFlowLapse records a lapse. A workflow keeps its latest hundred.
func (t *Tx) AddFlowLapse(ctx context.Context, name string, l FlowLapse) error {
	_, err := t.exec(ctx, "flows.add_lapse", NewID("lapse"), name, l.Reason, micros{&l.First}, micros{&l.Last}, l.Ticks)
	if err == nil {
		_, err = t.exec(ctx, "flows.trim_lapses", name, 100)
	}
	return err
}

// FlowLapses returns a workflow's lapses, newest first.
func (r Reader) FlowLapses(ctx context.Context, name string) ([]FlowLapse, error) {
	return list(ctx, r, func(row scanner) (l FlowLapse, err error) {
		err = row.Scan(&l.Reason, micros{&l.First}, micros{&l.Last}, &l.Ticks)
		return l, err
	}, "flows.lapses", name)
}

// FlowGlobal is a variable that outlives its run. Its value is JSON.
type FlowGlobal struct{ Name, Value []byte }

// SetFlowGlobal adds or replaces a variable.
func (t *Tx) SetFlowGlobal(ctx context.Context, g FlowGlobal) error {
	_, err := t.exec(ctx, "flows.set_global", g.Name, g.Value)
	return err
}

// FlowGlobals returns every variable, by name.
func (r Reader) FlowGlobals(ctx context.Context) ([]FlowGlobal, error) {
	return list(ctx, r, func(row scanner) (g FlowGlobal, err error) {
		err = row.Scan(&g.Name, &g.Value)
		return g, err
	}, "flows.globals")
}
