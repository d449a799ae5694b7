package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/reserve"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/sandbox"
)

// balanceInterval is how long a token's sandboxes may go on without knowing what its others have taken.
const balanceInterval = 2 * time.Second

// overQuota says that a bound on stored files has been reached.
func overQuota(setting, format string, args ...any) error {
	return &admission.QuotaError{Setting: setting, Reason: fmt.Sprintf(format, args...) + "; delete files, snapshots or sandboxes"}
}

// explainQuota names the setting behind a full disk.
func (s *Service) explainQuota(k *instance, err error) error {
	full, is := errors.AsType[*sandbox.DiskFullError](err)
	if !is {
		return err
	}
	setting := "kept.reserve"
	switch {
	case k.shared.OnProject():
		setting = "--disk"
	case full.Limit == "bytes" && full.Max < int64(s.bounds.DiskSize):
		if setting = "kept.token_size"; s.admission.Quota(k.record.Caller).Storage > 0 {
			setting = "kept.token_size or quota.storage"
		}
	case full.Limit == "bytes":
		setting = "kept.disk_size"
	case full.Limit == "files" && full.Max < s.bounds.DiskFiles:
		setting = "kept.token_files"
	case full.Limit == "files":
		setting = "kept.disk_files"
	}
	return overQuota(setting, "%v", full)
}

// diskWarnings names the setting that a run has left the disk past, if there is one.
func (l *Lease) diskWarnings() []string {
	if err := l.Kept.Sandbox().DiskErr(); err != nil {
		return []string{l.service.explainQuota(l.instance, err).Error()}
	}
	return nil
}

// tokenUsage is what a token keeps. Room is how much more its quota lets it store, the record included.
type tokenUsage struct {
	store.Usage
	room int64
}

func (s *Service) usage(ctx context.Context, r store.Reader, caller store.Caller) (tokenUsage, error) {
	kept, err := r.Usage(ctx, caller.ID)
	u := tokenUsage{kept, math.MaxInt64 / 2}
	if most := int64(s.admission.Quota(caller).Storage); most > 0 && err == nil {
		u.room, err = admission.Stored(ctx, r, caller.ID)
		u.room = most - u.room
	}
	return u, err
}

// checkToken says whether a token that keeps total has room for more.
func (s *Service) checkToken(total tokenUsage, more store.Usage) error {
	switch b := s.bounds; {
	case more.Disks > 0 && total.Disks >= b.DisksPerToken:
		return overQuota("kept.disks_per_token", "this token may have %d persistent sandboxes, running or stopped", b.DisksPerToken)
	case more.Snapshots > 0 && total.Snapshots >= b.SnapshotsPerToken:
		return overQuota("kept.snapshots_per_token", "this token may have %d snapshots", b.SnapshotsPerToken)
	case total.Bytes+more.Bytes > int64(b.TokenSize):
		return overQuota("kept.token_size", "this token's sandboxes and snapshots may take %d bytes, and have %d", b.TokenSize, total.Bytes)
	case more.Bytes > total.room:
		return overQuota("quota.storage", "this token may store %s more", bytesize.Format(max(total.room, 0)))
	case total.Files+more.Files > b.TokenFiles:
		return overQuota("kept.token_files", "this token's sandboxes and snapshots may hold %d files, and have %d", b.TokenFiles, total.Files)
	}
	return nil
}

// diskLimit is a disk's own bound or, if that is less, what the rest of its token's total leaves it.
func (s *Service) diskLimit(total tokenUsage, own sandbox.DiskUsage) sandbox.DiskUsage {
	return sandbox.DiskUsage{
		Bytes: max(1, min(int64(s.bounds.DiskSize), min(int64(s.bounds.TokenSize)-total.Bytes, total.room)+own.Bytes)),
		Files: max(1, min(s.bounds.DiskFiles, s.bounds.TokenFiles-total.Files+own.Files)),
	}
}

// noteUsage puts a running sandbox's measurement in its row.
func (s *Service) noteUsage(b *store.Sandbox, used sandbox.DiskUsage) {
	b.Stored.Bytes, b.Stored.Files = used.Bytes, used.Files
	s.renew(b)
}

// runningDisks returns a token's persistent sandboxes that are up in this process.
func (s *Service) runningDisks(callerID string) (all []*instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.open {
		if k.record.Persistent && k.record.Caller.ID == callerID && k.running() != nil {
			all = append(all, k)
		}
	}
	return all
}

func (k *instance) usageChanged() bool { return k.box.Sandbox().DiskUsage() != k.saved }

// balanceIfDue is balance, if one of the token's disks here has changed, or one elsewhere may have.
func (s *Service) balanceIfDue(ctx context.Context, k *instance) {
	if !k.record.Persistent {
		return
	}
	s.balancing.Lock()
	due := time.Since(k.balanced) >= balanceInterval || slices.ContainsFunc(s.runningDisks(k.record.Caller.ID), (*instance).usageChanged)
	s.balancing.Unlock()
	if due {
		s.balance(ctx, k.record.Caller)
	}
}

// balance saves what a token's running disks hold, and gives each the limit that the token's
// quota leaves it. If the store fails, the last limits stay.
func (s *Service) balance(ctx context.Context, caller store.Caller) {
	s.balancing.Lock()
	defer s.balancing.Unlock()
	disks := s.runningDisks(caller.ID)
	for _, k := range disks {
		if used := k.box.Sandbox().DiskUsage(); used != k.saved {
			if s.update(ctx, k.record.ID, func(_ *store.Tx, b *store.Sandbox) error { s.noteUsage(b, used); return nil }) != nil {
				return
			}
			k.saved = used
		}
	}
	total, err := s.usage(ctx, s.store.Reader, caller)
	if err != nil {
		return
	}
	for _, k := range disks {
		limit := s.diskLimit(total, k.saved)
		k.box.Sandbox().SetDiskLimit(limit.Bytes, limit.Files)
		k.balanced = time.Now()
	}
}

// checkReserve says whether the home's filesystem can take more bytes and still leave the record its room.
func (s *Service) checkReserve(more int64) error {
	free, _, err := reserve.Space(s.home)
	if err == nil && free-more < int64(s.bounds.Reserve) {
		return overQuota("kept.reserve", "the server's disk is down to the room that it keeps for the record")
	}
	return err
}
