package store

import (
	"context"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// Sandbox is the record of a kept sandbox. Its calls are runs whose Parent is its ID.
type Sandbox struct {
	ID           string            `json:"id"`
	Status       string            `json:"status" enum:"open,ended"`
	State        string            `json:"state" enum:"running,paused,stopped"`
	Persistent   bool              `json:"persistent"`
	From         string            `json:"from,omitempty" doc:"The snapshot that it started from."`
	User         string            `json:"user,omitempty" doc:"The name of its user, whose home is /home/NAME, if that is not sandbox."`
	Metadata     map[string]string `json:"metadata,omitempty"`
	Disk         *DiskQuota        `json:"disk,omitempty"`
	Caller       Caller            `json:"caller"`
	Profile      string            `json:"profile"`
	Policy       spec.Policy       `json:"policy"`
	Requirements []string          `json:"requirements,omitempty"`
	CreatedAt    time.Time         `json:"created_at"`
	// It ends at ExpiresAt, or sooner after IdleMS without a call. Idleness only stops a persistent one.
	ExpiresAt time.Time `json:"expires_at"`
	IdleMS    int64     `json:"idle_ms"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Reason says why it ended or stopped.
	Reason string `json:"reason,omitempty"`
	// Network holds the decisions that no call's run has, as about a process that the last one left running.
	Network []spec.Connection `json:"network,omitempty"`
	// Owner is the process that runs it, or last did.
	Owner string `json:"-"`
	// Stored is set for a persistent sandbox, until its files have been removed.
	Stored *Disk `json:"-"`
}

// The statuses of a kept sandbox.
const (
	SandboxOpen  = "open"
	SandboxEnded = "ended"
)

// The states of a kept sandbox. Only a persistent one can be stopped and still be open.
const (
	SandboxRunning = "running"
	SandboxPaused  = "paused"
	SandboxStopped = "stopped"
)

// SaveSandbox writes a sandbox and its disk. One that has ended stays as it is.
func (t *Tx) SaveSandbox(ctx context.Context, b *Sandbox) error {
	n, err := t.exec(ctx, "sandboxes.save", b.ID, b.Owner, micros{&b.ExpiresAt}, micros{&b.EndedAt}, asJSON{b})
	if err == nil && n > 0 && b.Stored != nil {
		_, err = t.exec(ctx, "disks.save", b.ID, b.Caller.ID, b.Stored.Bytes, b.Stored.Files, asJSON{b.Stored})
	}
	return err
}

// Sandbox returns a kept sandbox.
func (r Reader) Sandbox(ctx context.Context, id string) (*Sandbox, error) {
	return scanSandbox(r.row(ctx, "sandboxes.get", id))
}

// OpenSandboxes returns the kept sandboxes that are not known to have ended, oldest first.
func (r Reader) OpenSandboxes(ctx context.Context) ([]*Sandbox, error) {
	return list(ctx, r, scanSandbox, "sandboxes.open")
}

func scanSandbox(row scanner) (*Sandbox, error) {
	b := &Sandbox{State: SandboxRunning} // the first release wrote no state
	err := row.Scan(&b.Owner, asJSON{b}, asJSON{&b.Stored})
	if b.Status == SandboxEnded {
		b.State = SandboxStopped
	}
	return b, err
}
