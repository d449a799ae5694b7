package approval

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/spec"
)

// expiryJob wakes a server when an approval's time is up.
type expiryJob struct {
	At time.Time `json:"at"`
}

func (expiryJob) Kind() string { return "approval_expiry" }

func (s *Service) expireOnTime(ctx context.Context, job expiryJob) error {
	select {
	case <-time.After(time.Until(job.At)): // the queue may go by another machine's clock
	case <-ctx.Done():
	}
	_, err := s.Expire(ctx)
	return err
}

// Get returns an approval with its contents, having expired it if its time is
// up. One that the caller may not see does not exist. Never call it in a transaction.
func (s *Service) Get(ctx context.Context, caller store.Caller, id string) (*Approval, error) {
	a, err := load(ctx, s.store.Approval, id)
	switch {
	case err != nil:
		return nil, err
	case !caller.Sees(a.AskedBy.ID) && !holdsLink(caller, a):
		return nil, notFound(id)
	case overdue(a):
		return s.expire(ctx, id)
	}
	return a, s.describeRequests(ctx, a, true)
}

// List returns the approvals that the caller may see, newest first and without
// their contents, and the Before of the next page if there is one.
func (s *Service) List(ctx context.Context, caller store.Caller, f store.ApprovalFilter) (page []*Approval, next string, err error) {
	if f.Before != "" && !store.IsID("apr", f.Before) {
		return nil, "", &spec.RequestError{Field: "before", Reason: "must be the id of an approval"}
	}
	if !caller.Can(store.RoleReview) {
		if f.AskerID = caller.ID; f.AskerID == "" {
			return nil, "", ErrForbidden
		}
	}
	if _, err := s.Expire(ctx); err != nil {
		return nil, "", err
	}
	limit := f.Limit
	if limit <= 0 {
		limit = 100
	}
	f.Limit = limit + 1
	if page, err = s.store.Approvals(ctx, f); len(page) > limit {
		page, next = page[:limit], page[limit-1].ID
	}
	for _, a := range page {
		err = cmp.Or(err, s.describeRequests(ctx, a, false))
	}
	return page, next, err
}

// Expire refuses the approvals whose time is up, for the owners that this
// process has, and returns them. Servers do it on time. With none running it
// happens at the next look, and until then Decide goes by the clock.
func (s *Service) Expire(ctx context.Context) (expired []*Approval, err error) {
	due, err := s.store.OverdueApprovals(ctx, store.Now())
	for _, a := range due {
		if _, ours := s.owners[a.Owner.Kind]; !ours {
			continue
		}
		// One that cannot be closed must not hold up the rest.
		if a, failure := s.expire(ctx, a.ID); failure != nil {
			err = errors.Join(err, failure)
		} else if a.Status == store.ApprovalExpired {
			expired = append(expired, a)
		}
	}
	return expired, err
}

func overdue(a *Approval) bool {
	return a.Status == store.ApprovalPending && !store.Now().Before(a.ExpiresAt)
}

func (s *Service) expire(ctx context.Context, id string) (a *Approval, err error) {
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		if a, err = tx.Approval(ctx, id); err != nil || !overdue(a) {
			return err
		}
		a.Status = store.ApprovalExpired
		a.Decision = &store.ApprovalDecision{By: store.System(), At: a.ExpiresAt, Reason: "expired: nobody decided in time"}
		if err := s.conclude(ctx, tx, a); err != nil {
			return err
		}
		return s.notify(ctx, tx, approvalNotice(eventExpired, a))
	})
	return a, err
}
