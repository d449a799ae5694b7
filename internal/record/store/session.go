package store

import (
	"context"
	"time"
)

// SignInLink is a way to start one session.
type SignInLink struct {
	Digest string
	// TokenID is empty in the link of a first start, when there is no token yet.
	TokenID   string
	ExpiresAt time.Time
	UsedAt    time.Time
}

// linkMemory is how long after its expiry a link is still told from a wrong one.
const linkMemory = 30 * 24 * time.Hour

// AddSession stores a session under the digest of its cookie, and forgets those that have expired.
func (t *Tx) AddSession(ctx context.Context, digest, tokenID string, expires time.Time) error {
	if _, err := t.exec(ctx, "sessions.prune", time.Now().UnixMicro()); err != nil {
		return err
	}
	_, err := t.exec(ctx, "sessions.add", digest, tokenID, micros{&expires})
	return err
}

// DropSession ends a session.
func (t *Tx) DropSession(ctx context.Context, digest string) error {
	_, err := t.exec(ctx, "sessions.drop", digest)
	return err
}

// SessionToken returns the token, still in force, of a session that has not expired.
func (r Reader) SessionToken(ctx context.Context, digest string) (Token, error) {
	return scanToken(r.row(ctx, "sessions.token", digest, time.Now().UnixMicro()))
}

// AddSignInLink stores a link, and forgets those that expired long ago.
func (t *Tx) AddSignInLink(ctx context.Context, link SignInLink) error {
	if _, err := t.exec(ctx, "sessions.prune_links", time.Now().Add(-linkMemory).UnixMicro()); err != nil {
		return err
	}
	_, err := t.exec(ctx, "sessions.add_link", link.Digest, link.TokenID, micros{&link.ExpiresAt})
	return err
}

// SignInLink returns a link, whatever its state.
func (r Reader) SignInLink(ctx context.Context, digest string) (SignInLink, error) {
	link := SignInLink{Digest: digest}
	err := r.row(ctx, "sessions.link", digest).Scan(&link.TokenID, micros{&link.ExpiresAt}, micros{&link.UsedAt})
	return link, err
}

// UseSignInLink spends a link. The links of first starts are spent together.
func (t *Tx) UseSignInLink(ctx context.Context, link SignInLink) error {
	_, err := t.exec(ctx, "sessions.use_link", link.Digest, link.TokenID, time.Now().UnixMicro())
	return err
}
