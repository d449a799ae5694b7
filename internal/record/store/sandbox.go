package store

import (
	"context"
	"encoding/json"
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
	// Timeout, when set, takes the place of idleness.
	Timeout *Timeout `json:"timeout,omitempty"`
	// Restriction takes away from the network that Policy allows.
	Restriction *spec.Restriction `json:"restriction,omitempty"`
	// Settings are what the entrance that created it needs to remember. Nothing else reads them.
	Settings json.RawMessage `json:"settings,omitempty"`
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

// Timeout is the time that a sandbox's caller has given it, and what happens then.
type Timeout struct {
	At time.Time `json:"at"`
	// LengthMS is how far ahead At was when it was last set.
	LengthMS int64  `json:"length_ms"`
	Action   string `json:"action" enum:"delete,pause,stop"`
	// Lifted says that the sandbox has been paused, so that At does not count until it is resumed.
	Lifted bool `json:"lifted,omitempty"`
	// WakeOnUse lets a call resume the sandbox.
	WakeOnUse bool `json:"wake_on_use,omitempty"`
}

// The actions of a Timeout. Only a persistent sandbox can be stopped.
const (
	TimeoutDelete = "delete"
	TimeoutPause  = "pause"
	TimeoutStop   = "stop"
)

// Due says that there is a timeout, and that its time has come.
func (t *Timeout) Due() bool { return t != nil && !t.Lifted && !time.Now().Before(t.At) }

// Suspended says that a sandbox waits to be resumed: it was paused, or its timeout has stopped it.
// One that stopped for another reason, such as a restart of the server, only waits for the next call.
func (b *Sandbox) Suspended() bool {
	return b.State == SandboxPaused || b.Timeout != nil && b.Timeout.Lifted || b.State == SandboxStopped && b.Timeout.Due()
}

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
