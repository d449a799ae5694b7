package store

import (
	"context"
	"strings"
	"time"
)

// Token is a way in to the server. Its secret is kept only as a digest.
type Token struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Profiles are the ones that it may use. Empty means all that are not restricted.
	Profiles  []string  `json:"profiles"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	digest    string
}

// Works says that the token has neither been revoked nor expired.
func (t Token) Works() bool {
	return t.RevokedAt.IsZero() && (t.ExpiresAt.IsZero() || time.Now().Before(t.ExpiresAt))
}

// Caller returns the token's holder, as having come in by an entrance.
func (t Token) Caller(entrance string) Caller {
	return Caller{ID: t.ID, Name: t.Name, Entrance: entrance, Role: t.Role, Profiles: t.Profiles}
}

// facts are what the audit chain says of a token.
func (t Token) facts() Facts {
	f := Facts{"name": t.Name, "role": string(t.Role), "profiles": strings.Join(t.Profiles, ","), "secret": Digest([]byte(t.digest))}
	if !t.ExpiresAt.IsZero() {
		f["expiry"] = t.ExpiresAt.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)
	}
	return f
}

// AddToken stores a token under the digest of its secret.
func (t *Tx) AddToken(ctx context.Context, token Token, digest string, by Caller) error {
	token.digest = digest
	_, err := t.exec(ctx, "tokens.add", token.ID, token.Name, string(token.Role), asJSON{token.Profiles}, micros{&token.CreatedAt}, micros{&token.ExpiresAt}, digest)
	if err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: tokenCreated, Actor: by.String(), Subject: token.ID, Detail: token.facts()})
}

// RevokeToken ends a token. Its row stays, for the records that name it.
func (t *Tx) RevokeToken(ctx context.Context, token Token, by Caller) error {
	if _, err := t.exec(ctx, "tokens.revoke", token.ID, time.Now().UnixMicro()); err != nil {
		return err
	}
	return t.Audit(ctx, Event{Kind: tokenRevoked, Actor: by.String(), Subject: token.ID, Detail: Facts{"name": token.Name}})
}

// TokenByDigest returns the token, neither revoked nor expired, whose secret has this digest.
func (r Reader) TokenByDigest(ctx context.Context, digest string) (Token, error) {
	return scanToken(r.row(ctx, "tokens.by_digest", digest, time.Now().UnixMicro()))
}

// Token returns the token, neither revoked nor expired, with this name or ID.
func (r Reader) Token(ctx context.Context, nameOrID string) (Token, error) {
	return scanToken(r.row(ctx, "tokens.by_name", nameOrID, time.Now().UnixMicro()))
}

// Tokens returns every token, revoked and expired ones included, oldest first.
func (r Reader) Tokens(ctx context.Context) ([]Token, error) {
	return list(ctx, r, scanToken, "tokens.all")
}

func scanToken(row scanner) (t Token, err error) {
	err = row.Scan(&t.ID, &t.Name, &t.Role, asJSON{&t.Profiles}, micros{&t.CreatedAt}, micros{&t.RevokedAt}, micros{&t.ExpiresAt}, &t.digest)
	return t, err
}
