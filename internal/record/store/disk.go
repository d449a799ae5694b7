package store

import (
	"context"
	"time"
)

// Disk says where a persistent sandbox's files are, and what it is started with.
type Disk struct {
	// Home names the GLOVEBOX_HOME that has the folder. It is empty after a restore, until one starts the sandbox.
	Home string `json:"home"`
	// Ready says that the folder has the files. Until then they are in the blob
	// Seed, which the sandbox's ID holds, or there are none.
	Ready bool   `json:"ready"`
	Seed  string `json:"seed,omitempty"`
	// Bytes and Files are the last measurement that was saved.
	Bytes    int64             `json:"bytes"`
	Files    int64             `json:"files"`
	Language string            `json:"language,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
}

// DiskQuota is what a persistent sandbox's disk holds, and the most that it may.
type DiskQuota struct {
	Bytes    int64 `json:"bytes"`
	Files    int64 `json:"files"`
	MaxBytes int64 `json:"max_bytes"`
	MaxFiles int64 `json:"max_files"`
}

// Usage is what one token keeps: its open persistent sandboxes and its snapshots together.
type Usage struct {
	Bytes, Files     int64
	Disks, Snapshots int
}

// Usage returns what a token keeps.
func (r Reader) Usage(ctx context.Context, callerID string) (u Usage, err error) {
	err = r.row(ctx, "disks.usage", callerID).Scan(&u.Bytes, &u.Files, &u.Disks, &u.Snapshots)
	return u, err
}

// DisksDue returns the sandboxes that still have a disk, though they have ended or expired.
func (r Reader) DisksDue(ctx context.Context, now time.Time) ([]*Sandbox, error) {
	return list(ctx, r, scanSandbox, "sandboxes.disks_due", micros{&now})
}

// DropDisk forgets a disk whose folder has been removed.
func (t *Tx) DropDisk(ctx context.Context, sandboxID string) error {
	if _, err := t.exec(ctx, "disks.drop", sandboxID); err != nil {
		return err
	}
	return t.DropBlobs(ctx, sandboxID)
}

// PackRequest asks another server for a disk's files. The answer is the Digest of a blob that ID holds, or a Failure.
type PackRequest struct{ ID, Sandbox, Digest, Failure string }

// AskPack leaves a request for the servers of a home, and returns its ID.
func (t *Tx) AskPack(ctx context.Context, sandboxID, home string) (string, error) {
	id := NewID("pack")
	_, err := t.exec(ctx, "disks.ask_pack", id, sandboxID, home)
	return id, err
}

// PackRequest returns a request, answered or not.
func (r Reader) PackRequest(ctx context.Context, id string) (PackRequest, error) {
	return scanPackRequest(r.row(ctx, "disks.pack_request", id))
}

// UnansweredPacks returns the requests that wait for a home.
func (r Reader) UnansweredPacks(ctx context.Context, home string) ([]PackRequest, error) {
	return list(ctx, r, scanPackRequest, "disks.unanswered_packs", home)
}

// AnswerPack saves a request's answer, or drops its blob if whoever asked has given up.
func (t *Tx) AnswerPack(ctx context.Context, p PackRequest) error {
	n, err := t.exec(ctx, "disks.answer_pack", p.ID, p.Digest, p.Failure)
	if err == nil && n == 0 {
		return t.DropBlobs(ctx, p.ID)
	}
	return err
}

// DropPack deletes a request and its blob.
func (t *Tx) DropPack(ctx context.Context, id string) error {
	if _, err := t.exec(ctx, "disks.drop_pack", id); err != nil {
		return err
	}
	return t.DropBlobs(ctx, id)
}

func scanPackRequest(row scanner) (p PackRequest, err error) {
	err = row.Scan(&p.ID, &p.Sandbox, &p.Digest, &p.Failure)
	return p, err
}
