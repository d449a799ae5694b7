package sandboxes

import (
	"context"

	"github.com/glovebox/glovebox/internal/record/store"
)

// changeSandbox returns a write that changes a sandbox's row, unless the sandbox has ended.
func changeSandbox(ctx context.Context, id string, change func(*store.Tx, *store.Sandbox) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		b, err := tx.Sandbox(ctx, id)
		if err != nil || b.Status == store.SandboxEnded {
			return err
		}
		if err := change(tx, b); err != nil {
			return err
		}
		return tx.SaveSandbox(ctx, b)
	}
}

func (s *Service) update(ctx context.Context, id string, change func(*store.Tx, *store.Sandbox) error) error {
	return s.store.Write(ctx, changeSandbox(ctx, id, change))
}

func endSandbox(ctx context.Context, tx *store.Tx, b *store.Sandbox, why string) error {
	b.Status, b.State, b.EndedAt, b.Reason = store.SandboxEnded, store.SandboxStopped, store.Now(), why
	return audit(ctx, tx, "sandbox.ended", store.System(), b.ID, "reason", why)
}

// audit adds an entry about a sandbox to the chain. Its details are names and values in turn, and empty ones are left out.
func audit(ctx context.Context, tx *store.Tx, kind string, by store.Caller, id string, details ...string) error {
	event := store.Event{Kind: kind, Actor: by.String(), Subject: id, Detail: map[string]string{}}
	for i := 0; i < len(details); i += 2 {
		if details[i+1] != "" {
			event.Detail[details[i]] = details[i+1]
		}
	}
	return tx.Audit(ctx, event)
}
