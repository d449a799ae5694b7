package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/record/reserve"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/record/store"
)

// CheckBacklog says whether a caller may leave one more run or workflow run waiting in the store.
// No caller may take more than half of the places that the others leave. A child, which accepted work starts, may
// go on to two thirds, or its parents could fill the share and wait for ever. Call it in the transaction that adds one.
func (a *Controller) CheckBacklog(ctx context.Context, tx *store.Tx, caller store.Caller, child bool) error {
	most := a.capacity.Backlog
	if a.sandboxes.isClosed() {
		return errClosed()
	} else if most == 0 {
		return nil
	}
	all, err := tx.Total(ctx)
	own, ownErr := tx.Account(ctx, caller.ID)
	switch {
	case err != nil || ownErr != nil:
		return cmp.Or(err, ownErr)
	case all.Waiting >= most:
		return Busy(false, "%d runs and workflow runs are waiting, which is server.backlog", all.Waiting)
	case child && withinShare(int64(own.Waiting), int64(all.Waiting-own.Waiting), int64(most)):
	case own.Waiting >= most-all.Waiting:
		return Busy(true, "this token has %d runs and workflow runs waiting, which is its share of server.backlog", own.Waiting)
	}
	return nil
}

// Stored returns the bytes that count against a caller's quota: its part of the record, its disks and its snapshots.
func Stored(ctx context.Context, r store.Reader, callerID string) (int64, error) {
	account, err := r.Account(ctx, callerID)
	kept, keptErr := r.Usage(ctx, callerID)
	return account.Bytes + kept.Bytes, cmp.Or(err, keptErr)
}

// CheckStorage says whether the disk, and the caller's quota, have room for more bytes in the store.
// The error is a *QuotaError or matches store.ErrFull. The reader is the store's, or that of a transaction.
func (a *Controller) CheckStorage(ctx context.Context, s *store.Store, r store.Reader, caller store.Caller, more int64) error {
	if room := s.Room(); room < more {
		return noRoom(more, room)
	}
	return a.checkQuota(ctx, r, caller, more)
}

// checkQuota is the part of CheckStorage that concerns the caller's quota.
func (a *Controller) checkQuota(ctx context.Context, r store.Reader, caller store.Caller, more int64) error {
	most := int64(a.Quota(caller).Storage)
	if most == 0 {
		return nil
	}
	stored, err := Stored(ctx, r, caller.ID)
	if err == nil && stored+more > most {
		return &QuotaError{"quota.storage", fmt.Sprintf("this token has %s stored and may have %s, so %s more does not fit; delete sandboxes or snapshots, have an admin erase runs",
			bytesize.Format(stored), bytesize.Format(most), bytesize.Format(more))}
	}
	return err
}

// FullError is a store.ErrFull whose words are fit for a caller.
type FullError string

func (e FullError) Error() string { return string(e) }
func (FullError) Unwrap() error   { return store.ErrFull }

func noRoom(more, room int64) error {
	if room < 0 {
		return FullError("the server's disk is full, but for the room that it keeps for the record")
	}
	return FullError(fmt.Sprintf("the server's disk has room for %s more, and this needs at least %s", bytesize.Format(room), bytesize.Format(more)))
}

// IsStorage says that an error comes of a full disk or a quota.
func IsStorage(err error) bool {
	return errors.Is(err, store.ErrFull) || errors.As(err, new(*QuotaError))
}

// Spool returns a place in home for a caller's files on their way in or out. All of one caller's spools may
// hold no more than the room that they leave, so each file can still be copied into the store, and others find room too.
func (a *Controller) Spool(home string, caller store.Caller) *spool.Spool {
	return spool.Bounded(home, a.Buffer(caller), func(more int64) error {
		room := reserve.Room(home)
		a.mu.Lock()
		defer a.mu.Unlock()
		if own := a.spooled[caller.ID]; more > 0 && own+more > room-more {
			return noRoom(2*(own+more), room+own)
		}
		a.spooled.add(caller.ID, more)
		return nil
	})
}

// Buffer returns how much of a stream one of a caller's calls may hold in memory without asking for
// room. It is little once the caller has several open, since each may then hold that for as long as it likes.
func (a *Controller) Buffer(caller store.Caller) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.requests[caller.ID] > 8 {
		return 32 << 10
	}
	return spool.InMemory
}

// Spooled returns how many bytes all spools have on disk.
func (a *Controller) Spooled() (n int64) {
	a.locked(func() { n = a.spooled.sum() })
	return n
}
