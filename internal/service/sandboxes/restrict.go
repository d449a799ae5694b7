package sandboxes

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Restrict replaces a sandbox's restriction, and with it the settings by which its entrance
// describes that. It holds at once, also for open connections, and after each later start.
func (s *Service) Restrict(ctx context.Context, caller store.Caller, id string, r *sandbox.Restriction, settings json.RawMessage) error {
	_, b, err := s.find(ctx, caller, id, false)
	if err != nil {
		return err
	} else if err := sandbox.CheckRestriction(b.Policy, r); err != nil {
		return err
	}
	err = s.update(ctx, id, func(tx *store.Tx, b *store.Sandbox) error {
		b.Restriction, b.Settings = r, settings
		text, _ := json.Marshal(r) // it is only strings
		return s.audit(ctx, tx, "sandbox.restricted", caller, id, "restriction", string(text))
	})
	// An instance that appears after this reads the record for itself.
	k := s.local(id)
	if err != nil || k == nil || k.awaitStart(context.WithoutCancel(ctx)) != nil {
		return err
	}
	return s.applyRestriction(k)
}

// applyRestriction gives a sandbox the restriction that is now in the record. One that cannot have it ends.
func (s *Service) applyRestriction(k *instance) error {
	if !k.policy.HasNetwork() {
		return nil
	}
	k.pausing.Lock()
	defer k.pausing.Unlock()
	b, err := s.store.Sandbox(context.Background(), k.record.ID)
	if err == nil {
		err = k.box.Sandbox().Restrict(b.Restriction)
	}
	if err != nil {
		k.end(errors.New("its network could not be restricted"))
		return errors.Join(err, k.box.Close())
	}
	return nil
}
