package store

import (
	"context"
	"time"
)

// Notice is a notification that has yet to be delivered.
type Notice struct {
	ID       string
	Attempts int
	// DueAt is when the next attempt may begin.
	DueAt  time.Time
	Fields map[string]string
}

// SaveNotice adds a notice, or updates its attempts and due time.
func (t *Tx) SaveNotice(ctx context.Context, n Notice) error {
	_, err := t.exec(ctx, "notices.save", n.ID, n.Attempts, micros{&n.DueAt}, asJSON{n.Fields})
	return err
}

// DropNotice deletes a notice.
func (t *Tx) DropNotice(ctx context.Context, id string) error {
	_, err := t.exec(ctx, "notices.drop", id)
	return err
}

// Notice returns a notice.
func (r Reader) Notice(ctx context.Context, id string) (n Notice, err error) {
	err = r.row(ctx, "notices.get", id).Scan(&n.ID, &n.Attempts, micros{&n.DueAt}, asJSON{&n.Fields})
	return n, err
}

// DueNotices returns the IDs of up to limit notices that are due at a time.
func (r Reader) DueNotices(ctx context.Context, at time.Time, limit int) ([]string, error) {
	return list(ctx, r, column[string], "notices.due", micros{&at}, limit)
}
