package store

import (
	"context"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// Sandbox is the record of a kept sandbox. Its calls are runs whose Parent is its ID.
type Sandbox struct {
	ID           string      `json:"id"`
	Status       string      `json:"status" enum:"open,ended"`
	Caller       Caller      `json:"caller"`
	Profile      string      `json:"profile"`
	Policy       spec.Policy `json:"policy"`
	Requirements []string    `json:"requirements,omitempty"`
	CreatedAt    time.Time   `json:"created_at"`
	// It ends at ExpiresAt, or sooner after IdleMS without a call.
	ExpiresAt time.Time `json:"expires_at"`
	IdleMS    int64     `json:"idle_ms"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Reason says why it ended.
	Reason string `json:"reason,omitempty"`
	// Network holds the decisions that no call's run has, as about a process that the last one left running.
	Network []spec.Connection `json:"network,omitempty"`
	// Owner is the process that holds it.
	Owner string `json:"-"`
}

// The states of a kept sandbox.
const (
	SandboxOpen  = "open"
	SandboxEnded = "ended"
)

// SaveSandbox writes a sandbox and its entry in the audit chain. One that has ended stays as it is.
func (t *Tx) SaveSandbox(ctx context.Context, b *Sandbox, actor string) error {
	n, err := t.exec(ctx, "sandboxes.save", b.ID, b.Owner, micros{&b.ExpiresAt}, micros{&b.EndedAt}, asJSON{b})
	if err != nil || n == 0 {
		return err
	}
	event := Event{Kind: "sandbox.created", Actor: actor, Subject: b.ID, Detail: map[string]string{"profile": b.Profile, "policy": b.Policy.Digest()}}
	if b.Status == SandboxEnded {
		event.Kind, event.Detail = "sandbox.ended", map[string]string{"reason": b.Reason}
	}
	return t.Audit(ctx, event)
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
	b := &Sandbox{}
	return b, row.Scan(&b.Owner, asJSON{b})
}
