package store

import (
	"context"
	"time"
)

// Token is a way in to the server. Its secret is kept only as a digest.
type Token struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Profiles are the ones that it may use. Empty means all.
	Profiles  []string  `json:"profiles"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Caller returns the token's holder, as having come in by an entrance.
func (t Token) Caller(entrance string) Caller {
	return Caller{ID: t.ID, Name: t.Name, Entrance: entrance, Role: t.Role, Profiles: t.Profiles}
}

// AddToken stores a token under the digest of its secret.
func (t *Tx) AddToken(ctx context.Context, token Token, digest string) error {
	_, err := t.exec(ctx, "tokens.add", token.ID, token.Name, string(token.Role), asJSON{token.Profiles}, micros{&token.CreatedAt}, digest)
	return err
}

// RevokeToken ends a token. Its row stays, for the records that name it.
func (t *Tx) RevokeToken(ctx context.Context, id string) error {
	_, err := t.exec(ctx, "tokens.revoke", id, time.Now().UnixMicro())
	return err
}

// TokenByDigest returns the token, not revoked, whose secret has this digest.
func (r Reader) TokenByDigest(ctx context.Context, digest string) (Token, error) {
	return scanToken(r.row(ctx, "tokens.by_digest", digest))
}

// Token returns the token, not revoked, with this name or ID.
func (r Reader) Token(ctx context.Context, nameOrID string) (Token, error) {
	return scanToken(r.row(ctx, "tokens.by_name", nameOrID))
}

// Tokens returns every token, revoked ones included, oldest first.
func (r Reader) Tokens(ctx context.Context) ([]Token, error) {
	return list(ctx, r, scanToken, "tokens.all")
}

func scanToken(row scanner) (t Token, err error) {
	err = row.Scan(&t.ID, &t.Name, &t.Role, asJSON{&t.Profiles}, micros{&t.CreatedAt}, micros{&t.RevokedAt})
	return t, err
}
