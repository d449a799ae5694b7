package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Event is something that happened. The audit chain is never pruned, so an event
// holds names and digests: no code, no data and no secret.
type Event struct {
	// Kind is "noun.verb", such as "run.finished".
	Kind string `json:"kind"`
	// Actor is who did it, as Caller.String gives it.
	Actor string `json:"actor"`
	// Subject is the ID or the name of what it was done to.
	Subject string `json:"subject"`
	Detail  Facts  `json:"detail,omitempty"`
}

// Facts are an event's details, by name.
type Facts = map[string]string

// Entry is an event in its place in the chain.
type Entry struct {
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`
	Event
	// Prev is the hash of the entry before, and empty in the first.
	Prev string `json:"prev"`
}

// Link is an entry as it is stored: its JSON, and the SHA-256 of exactly that text.
type Link struct {
	Seq  int64  `json:"seq"`
	Text string `json:"entry"`
	Hash string `json:"hash"`
}

// Audit appends an event to the chain, with the change that it describes.
func (t *Tx) Audit(ctx context.Context, event Event) error {
	_, err := t.audit(ctx, event)
	return err
}

func (t *Tx) audit(ctx context.Context, event Event) (seq int64, err error) {
	last, err := t.LastLink(ctx)
	if err != nil {
		return 0, err
	}
	seq = last.Seq + 1
	text, err := json.Marshal(Entry{Seq: seq, Time: time.Now().UTC(), Event: event, Prev: last.Hash})
	if err != nil {
		return 0, err
	}
	_, err = t.exec(ctx, "audit.append", seq, string(text), Digest(text))
	return seq, err
}

// LastLink returns the head of the chain, which is zero while the chain is empty.
func (r Reader) LastLink(ctx context.Context) (Link, error) {
	link, err := scanLink(r.row(ctx, "audit.last"))
	if errors.Is(err, ErrNotFound) {
		return Link{}, nil
	}
	return link, err
}

// Links returns up to limit entries that follow entry number after, in order.
func (r Reader) Links(ctx context.Context, after int64, limit int) ([]Link, error) {
	return list(ctx, r, scanLink, "audit.after", after, limit)
}

func scanLink(row scanner) (l Link, err error) {
	err = row.Scan(&l.Seq, &l.Text, &l.Hash)
	return l, err
}

// AuditKey returns the public key that signs this store's heads, or "" if none has yet.
func (r Reader) AuditKey(ctx context.Context) (string, error) {
	return column[string](r.row(ctx, "audit.key"))
}

// SetAuditKey changes what AuditKey returns.
func (t *Tx) SetAuditKey(ctx context.Context, public string) error {
	_, err := t.exec(ctx, "audit.set_key", public)
	return err
}
