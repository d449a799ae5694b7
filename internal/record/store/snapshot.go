package store

import (
	"context"
	"time"
)

// The kinds of entry that tie the snapshots to the chain.
const (
	SnapshotCreated = "snapshot.created"
	SnapshotDeleted = "snapshot.deleted"
)

// Snapshot is a sandbox's workspace and home, as a tar archive in a blob that its ID holds.
type Snapshot struct {
	ID        string    `json:"id"`
	Sandbox   string    `json:"sandbox"`
	Caller    Caller    `json:"caller"`
	Size      int64     `json:"size"`
	Files     int64     `json:"files"`
	SHA256    string    `json:"sha256"`
	CreatedAt time.Time `json:"created_at"`
	// Template is set if the snapshot was made to be started with its sandbox's settings.
	Template *Template `json:"template,omitempty"`
}

// Template is what a snapshot remembers of its sandbox, beside the files.
type Template struct {
	Name    string            `json:"name,omitempty"`
	Profile string            `json:"profile"`
	Env     map[string]string `json:"env,omitempty"`
}

// AddSnapshot writes a snapshot whose blob is stored, and its entry in the audit chain.
func (t *Tx) AddSnapshot(ctx context.Context, s *Snapshot) error {
	if _, err := t.exec(ctx, "snapshots.add", s.ID, s.Caller.ID, s.Size, s.Files, asJSON{s}); err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: SnapshotCreated, Actor: s.Caller.String(), Subject: s.ID, Detail: map[string]string{"sandbox": s.Sandbox, "sha256": s.SHA256}})
}

// DropSnapshot deletes a snapshot, if it is there.
func (t *Tx) DropSnapshot(ctx context.Context, id, actor string) error {
	if n, err := t.exec(ctx, "snapshots.drop", id); err != nil || n == 0 {
		return err
	}
	if err := t.DropBlobs(ctx, id); err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: SnapshotDeleted, Actor: actor, Subject: id})
}

// Snapshot returns a snapshot.
func (r Reader) Snapshot(ctx context.Context, id string) (*Snapshot, error) {
	return scanJSON[*Snapshot](r.row(ctx, "snapshots.get", id))
}

// Snapshots returns a token's snapshots, or everyone's for an empty ID, newest first.
func (r Reader) Snapshots(ctx context.Context, callerID string) ([]*Snapshot, error) {
	return list(ctx, r, scanJSON[*Snapshot], "snapshots.list", callerID)
}

// dropStrayArchives deletes what a crash left of the snapshots and backups that began before a time.
func (t *Tx) dropStrayArchives(ctx context.Context, before time.Time) error {
	snapshots, err := list(ctx, t.Reader, column[string], "snapshots.stray_holders", firstID("snap", before))
	if err != nil {
		return err
	}
	for _, id := range snapshots {
		if err := t.DropBlobs(ctx, id); err != nil {
			return err
		}
	}
	packs, err := list(ctx, t.Reader, column[string], "disks.old_packs", firstID("pack", before))
	for _, id := range packs {
		if err := t.DropPack(ctx, id); err != nil {
			return err
		}
	}
	return err
}
