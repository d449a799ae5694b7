package approval

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

const (
	eventRequested = "approval.requested"
	eventExpired   = "approval.expired"
	eventFailed    = "run.failed"
)

// maxAttempts, with the waits of backoff, keeps trying for about a day.
const maxAttempts = 32

// noticeJob has a server try a notice again.
type noticeJob struct {
	ID string `json:"id"`
}

func (noticeJob) Kind() string { return "notice" }

// NotifyFailure tells the webhook, once tx has committed, that a workflow run
// or an approved run has failed.
func (s *Service) NotifyFailure(ctx context.Context, tx *store.Tx, owner store.ApprovalOwner, startedBy store.Caller, why string) error {
	return s.notify(ctx, tx, notice(eventFailed, owner, startedBy, shorten(why, maxSummary)))
}

func notice(event string, owner store.ApprovalOwner, askedBy store.Caller, summary string) map[string]string {
	return map[string]string{
		"event": event, "summary": summary, "asked_by": askedBy.Name,
		"run": owner.ID, "name": shorten(owner.Name, 100), "step": shorten(owner.Step, 100),
	}
}

// approvalNotice leaves the action out: it is for the page, and not for a chat's history.
func approvalNotice(event string, a *Approval) map[string]string {
	fields := notice(event, a.Owner, a.AskedBy, a.Summary)
	fields["id"], fields["kind"], fields["digest"] = a.ID, a.Kind, a.Digest
	fields["expires_at"], fields["totals"] = a.ExpiresAt.Format(time.RFC3339), Totals(a.ApprovalTally)
	return fields
}

// Totals puts a tally in one line, such as "3 items, amount 120.50 EUR".
func Totals(t store.ApprovalTally) string {
	if t.Count == 0 {
		return ""
	}
	parts := []string{strconv.Itoa(t.Count) + " items"}
	if t.Count == 1 {
		parts[0] = "1 item"
	}
	for _, total := range t.Totals {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s %s", total.Field, total.Sum, total.Currency)))
		if total.Unread > 0 {
			parts[len(parts)-1] += fmt.Sprintf(" and %d not read", total.Unread)
		}
	}
	return strings.Join(parts, ", ")
}

// notify stores a notice with the change that it tells of. This process makes
// the first attempt, so that none needs a server; the job makes the later ones.
func (s *Service) notify(ctx context.Context, tx *store.Tx, fields map[string]string) error {
	if s.options.Webhook == nil {
		return nil
	}
	n := store.Notice{ID: store.NewID("msg"), DueAt: store.Now(), Fields: fields}
	if err := tx.SaveNotice(ctx, n); err != nil {
		return err
	}
	if err := tx.Enqueue(ctx, noticeJob{n.ID}, n.DueAt.Add(time.Second)); err != nil {
		return err
	}
	// Writes are serial, so its claim waits for tx, and finds nothing if that is undone.
	s.deliverSoon(ctx, n.ID)
	return nil
}

// Resend makes another attempt at the notices that are due, in the background.
// It is for a process that works no jobs.
func (s *Service) Resend(ctx context.Context) error {
	if s.options.Webhook == nil {
		return nil
	}
	due, err := s.store.DueNotices(ctx, store.Now(), 20)
	for _, id := range due {
		s.deliverSoon(ctx, id)
	}
	return err
}

func (s *Service) deliverSoon(ctx context.Context, id string) {
	s.sending.Go(func() {
		if _, err := s.attempt(context.WithoutCancel(ctx), id); err != nil {
			s.log.Warn("notify the webhook", "notice", id, "error", err)
		}
	})
}

// deliver is the job: it makes an attempt if one is due, and queues itself for the next.
func (s *Service) deliver(ctx context.Context, id string) error {
	if s.options.Webhook == nil {
		return nil // the process that has the setting resends it
	}
	next, err := s.attempt(ctx, id)
	if err != nil || next.IsZero() {
		return err
	}
	return s.store.Write(ctx, func(tx *store.Tx) error { return tx.Enqueue(ctx, noticeJob{id}, next) })
}

// attempt sends a notice if it is due, and says when to come back, or the zero
// time for never. The error is the store's.
func (s *Service) attempt(ctx context.Context, id string) (next time.Time, err error) {
	var n store.Notice
	var due bool
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		if n, err = tx.Notice(ctx, id); err != nil || store.Now().Before(n.DueAt) {
			return err
		}
		// The claim outlasts the attempt, and lapses if this process dies in it.
		due, n.Attempts, n.DueAt = true, n.Attempts+1, store.Now().Add(sendTimeout+5*time.Second)
		return tx.SaveNotice(ctx, n)
	})
	if errors.Is(err, store.ErrNotFound) {
		return time.Time{}, nil
	} else if err != nil || !due {
		return n.DueAt, err
	}
	failure := s.send(ctx, n)
	if failure != nil {
		s.log.Warn("the webhook was not notified", "event", n.Fields["event"], "attempt", n.Attempts, "of", maxAttempts, "error", failure)
	}
	if failure == nil || n.Attempts >= maxAttempts {
		return time.Time{}, s.store.Write(ctx, func(tx *store.Tx) error { return tx.DropNotice(ctx, id) })
	}
	n.DueAt = store.Now().Add(backoff(n.Attempts))
	return n.DueAt, s.store.Write(ctx, func(tx *store.Tx) error { return tx.SaveNotice(ctx, n) })
}

func backoff(attempts int) time.Duration { return min(time.Second<<(attempts-1), time.Hour) }

// send makes the link only now, so that its key is never in the store.
func (s *Service) send(ctx context.Context, n store.Notice) (err error) {
	switch id := n.Fields["id"]; n.Fields["event"] {
	case eventExpired:
		n.Fields["url"] = s.Page(id)
	case eventRequested:
		a, err := s.store.Approval(ctx, id)
		if errors.Is(err, store.ErrNotFound) || (err == nil && n.Attempts > 1 && CheckOpen(a) != nil) {
			return nil // too late to be of use
		} else if err != nil {
			return err
		}
		if n.Fields["url"], err = s.Link(ctx, id, "the webhook"); err != nil {
			return err
		}
	}
	return s.options.Webhook.post(ctx, n.ID, n.Fields)
}
