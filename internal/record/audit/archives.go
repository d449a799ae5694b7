package audit

import (
	"context"
	"errors"

	"github.com/glovebox/glovebox/internal/record/store"
)

// accountForSnapshot remembers the entry of each snapshot that the chain has not yet seen deleted.
func (v *verifier) accountForSnapshot(entry store.Entry) {
	switch entry.Kind {
	case store.SnapshotCreated:
		v.snapshots[entry.Subject] = entry
	case store.SnapshotDeleted:
		delete(v.snapshots, entry.Subject)
	}
}

// archives checks the snapshots against their entries, and the blobs that sandboxes have yet to be filled from against their digests.
func (v *verifier) archives(ctx context.Context) error {
	for id, entry := range v.snapshots {
		whole, err := v.store.BlobIntact(ctx, entry.Detail["sha256"])
		if err != nil {
			return err
		}
		switch snapshot, err := v.store.Snapshot(ctx, id); {
		case errors.Is(err, store.ErrNotFound): // its owner may have deleted it just now
		case err != nil:
			return err
		case !whole || snapshot.SHA256 != entry.Detail["sha256"] || snapshot.Caller.String() != entry.Actor:
			return damaged(entry.Seq, "the snapshot %s was changed: it does not match entry %d", id, entry.Seq)
		}
	}
	open, err := v.store.OpenSandboxes(ctx)
	for _, b := range open {
		if b.Stored == nil || b.Stored.Seed == "" {
			continue
		}
		if whole, err := v.store.BlobIntact(ctx, b.Stored.Seed); err != nil {
			return err
		} else if whole {
			continue
		}
		if now, err := v.store.Sandbox(ctx, b.ID); err == nil && now.Stored != nil && now.Stored.Seed != "" { // or else it was filled just now
			return damaged(0, "the files of sandbox %s were changed or removed", b.ID)
		}
	}
	return err
}
