package sandboxes

import (
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// ErrAway says that a persistent sandbox's files are on a server that cannot be reached.
var ErrAway = errors.New("the server that has its files is away, or has given no server.peer_url; nothing was changed or deleted, so try again when it is back")

// Get returns a kept sandbox, open or ended. One that the caller may not see does not exist.
func (s *Service) Get(ctx context.Context, caller store.Caller, id string) (*store.Sandbox, error) {
	b, err := s.get(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return b, s.describeDisk(ctx, b, map[string]tokenUsage{})
}

func (s *Service) get(ctx context.Context, caller store.Caller, id string) (*store.Sandbox, error) {
	missing := fmt.Errorf("sandbox %.80q: %w", id, store.ErrNotFound)
	if !store.IsID("sbx", id) {
		return nil, missing
	}
	b, err := s.store.Sandbox(ctx, id)
	if errors.Is(err, store.ErrNotFound) || (err == nil && !caller.Sees(b.Caller.ID)) {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	return s.reconcile(ctx, b)
}

// describeDisk sets an open persistent sandbox's Disk. Totals remembers the tokens' usage from one sandbox to the next.
func (s *Service) describeDisk(ctx context.Context, b *store.Sandbox, totals map[string]tokenUsage) (err error) {
	if !b.Persistent || b.Status == store.SandboxEnded {
		return nil
	}
	if _, known := totals[b.Caller.ID]; !known {
		if totals[b.Caller.ID], err = s.usage(ctx, s.store.Reader, b.Caller); err != nil {
			return err
		}
	}
	used := sandbox.DiskUsage{Bytes: b.Stored.Bytes, Files: b.Stored.Files}
	limit := s.diskLimit(totals[b.Caller.ID], used)
	if k := s.local(b.ID); k != nil && k.running() != nil {
		used = k.box.Sandbox().DiskUsage()
	}
	b.Disk = &store.DiskQuota{Bytes: used.Bytes, Files: used.Files, MaxBytes: limit.Bytes, MaxFiles: limit.Files}
	return nil
}

// Filter chooses the sandboxes that match all of its fields that are set.
type Filter struct {
	Metadata       map[string]string
	State, Profile string
}

func (f Filter) matches(b *store.Sandbox) bool {
	for key, want := range f.Metadata {
		if value, has := b.Metadata[key]; !has || value != want {
			return false
		}
	}
	return (f.State == "" || f.State == b.State) && (f.Profile == "" || f.Profile == b.Profile)
}

// List returns the open kept sandboxes that the caller may see, stopped ones included, oldest first.
func (s *Service) List(ctx context.Context, caller store.Caller, filter Filter) ([]*store.Sandbox, error) {
	all, err := s.store.OpenSandboxes(ctx)
	open, totals := []*store.Sandbox{}, map[string]tokenUsage{}
	for _, b := range all {
		if !caller.Sees(b.Caller.ID) {
			continue
		}
		if b, err = s.reconcile(ctx, b); err == nil && b.Status == store.SandboxOpen && filter.matches(b) {
			open, err = append(open, b), s.describeDisk(ctx, b, totals)
		}
		if err != nil {
			return nil, err
		}
	}
	return open, err
}

// reconcile brings a row up to date with what has happened while no process ran the sandbox.
func (s *Service) reconcile(ctx context.Context, seen *store.Sandbox) (*store.Sandbox, error) {
	b, err := s.reconcileOwner(ctx, seen)
	if err != nil || !awaitsDeletion(b) {
		return b, err
	}
	if err := s.discard(ctx, b.ID, errTimedOut.Error(), awaitsDeletion); err != nil {
		return nil, err
	}
	return s.store.Sandbox(ctx, b.ID)
}

// reconcileOwner corrects the row of a sandbox that no process runs any longer: it has ended or, if persistent, stopped.
func (s *Service) reconcileOwner(ctx context.Context, seen *store.Sandbox) (*store.Sandbox, error) {
	if seen.State == store.SandboxStopped || s.local(seen.ID) != nil {
		return seen, nil
	}
	why := "its end could not be recorded"
	if seen.Owner != s.store.Owner() {
		if alive, err := s.store.Alive(ctx, seen.Owner); err != nil || alive {
			return seen, err
		}
		why = "the process that held it died"
	}
	err := s.update(ctx, seen.ID, func(tx *store.Tx, b *store.Sandbox) error {
		switch {
		case b.Owner != seen.Owner || b.State == store.SandboxStopped: // it has been stopped or started since it was read
			return nil
		case b.Owner == s.store.Owner() && s.local(b.ID) != nil:
			return nil
		case !b.Persistent:
			return s.endSandbox(ctx, tx, b, why)
		}
		b.State, b.Reason = store.SandboxStopped, why
		s.renew(b)
		return s.audit(ctx, tx, "sandbox.stopped", store.System(), b.ID, "reason", why)
	})
	if err != nil {
		return nil, err
	}
	return s.store.Sandbox(ctx, seen.ID)
}

// find returns an open sandbox that this process can serve, if it is the caller's or anyone's
// will do. The instance is nil if it is stopped; if not, the record is as at its start.
func (s *Service) find(ctx context.Context, caller store.Caller, id string, anyones bool) (*instance, *store.Sandbox, error) {
	if k := s.local(id); k != nil && (anyones || k.record.Caller.ID == caller.ID) {
		return k, &k.record, nil
	}
	b, err := s.get(ctx, caller, id)
	if err == nil && !anyones && b.Caller.ID != caller.ID {
		err = s.inherits(ctx, caller, b)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case b.Status == store.SandboxEnded:
		return nil, nil, gone(id, b.Reason)
	case b.State != store.SandboxStopped && b.Owner != s.store.Owner():
		return nil, nil, fmt.Errorf("%w: sandbox %s is held by another Glovebox process; send its calls to that one", runs.ErrConflict, id)
	case !b.Persistent:
		return s.find(ctx, caller, id, anyones) // it ended just now
	}
	if here, err := s.isHere(b.Stored); err != nil {
		return nil, nil, err
	} else if !here {
		return nil, nil, fmt.Errorf("sandbox %s: %w", id, ErrAway)
	}
	return s.local(id), b, nil // another call may have begun to start it
}

func gone(id, why string) error {
	return fmt.Errorf("%s: %w: %s; create another", id, sandbox.ErrGone, why)
}

// OtherOwner names the other process that runs an open sandbox which the caller may see or, if it is
// stopped, a server of the home that has its disk. In any other case this process can answer, if only with an error.
func (s *Service) OtherOwner(ctx context.Context, caller store.Caller, id string) (owner string) {
	if s.local(id) != nil {
		return ""
	}
	b, err := s.get(ctx, caller, id)
	switch {
	case err != nil || b.Status == store.SandboxEnded:
		return ""
	case b.State != store.SandboxStopped && b.Owner != s.store.Owner():
		return b.Owner
	case !b.Persistent:
		return ""
	}
	if here, err := s.isHere(b.Stored); err == nil && !here {
		owner, _ = s.serverOf(ctx, b.Stored.Home, true) // find meets the same failure, and reports it
	}
	return owner
}

// serverOf names a live server of a home, or returns "". With reachable, it must have given an address.
func (s *Service) serverOf(ctx context.Context, home string, reachable bool) (owner string, err error) {
	peers, err := s.store.Peers(ctx)
	for _, peer := range peers {
		if peer.Home != home || reachable && peer.URL == "" {
			continue
		}
		if alive, err := s.store.Alive(ctx, peer.Owner); err != nil {
			return "", err
		} else if alive {
			return peer.Owner, nil
		}
	}
	return "", err
}
