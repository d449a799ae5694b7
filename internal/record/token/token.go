// Package token makes, checks and revokes the server's bearer tokens.
package token

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Prefix lets people and secret scanners tell what a token is.
const Prefix = "gbx_"

// ErrInvalid says that a secret is not that of a token in force.
var ErrInvalid = errors.New("the token is unknown or has been revoked, or has expired")

// Create makes a token with the name, the role, the profiles and the expiry of want, and returns its secret, which is not kept.
func Create(ctx context.Context, s *store.Store, by store.Caller, want store.Token) (secret string, err error) {
	name, role := want.Name, want.Role
	if role != store.RoleRun && role != store.RoleReview && role != store.RoleAdmin {
		return "", fmt.Errorf("create token: the role %q is not run, review or admin", role)
	}
	if name == "" || len(name) > 64 || strings.HasPrefix(name, "tok_") || strings.ContainsFunc(name, unfitForName) {
		return "", fmt.Errorf("create token %q: a name is up to 64 letters, digits, spaces and . _ - @, and does not start with tok_", name)
	}
	token := store.Token{ID: store.NewID("tok"), Name: name, Role: role, Profiles: append([]string{}, want.Profiles...), CreatedAt: time.Now(), ExpiresAt: want.ExpiresAt}
	err = s.WriteDurable(ctx, func(tx *store.Tx) error {
		secret, err = add(ctx, tx, by, token)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("create token %q: %w", name, err)
	}
	return secret, nil
}

var errNameInUse = errors.New("that name is in use; choose another, or revoke it first")

func add(ctx context.Context, tx *store.Tx, by store.Caller, token store.Token) (secret string, err error) {
	if _, err := tx.Token(ctx, token.Name); err == nil {
		return "", errNameInUse
	} else if !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	// With 130 random bits there is nothing to guess, so a fast hash is enough.
	secret = Prefix + rand.Text()
	return secret, tx.AddToken(ctx, token, store.Digest([]byte(secret)), by)
}

func unfitForName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" ._-@", r)
}

// Check returns the token that a secret belongs to. It asks the store every
// time, so that a revocation holds at once on every server.
func Check(ctx context.Context, s *store.Store, secret string) (store.Token, error) {
	return CheckDigest(ctx, s, store.Digest([]byte(secret)))
}

// CheckDigest is Check for a secret that was shown earlier, and of which only the digest was kept.
func CheckDigest(ctx context.Context, s *store.Store, digest string) (store.Token, error) {
	token, err := s.TokenByDigest(ctx, digest)
	if errors.Is(err, store.ErrNotFound) {
		return token, ErrInvalid
	}
	return token, err
}

// Revoke ends the token with this name or ID.
func Revoke(ctx context.Context, s *store.Store, by store.Caller, name string) error {
	err := s.WriteDurable(ctx, func(tx *store.Tx) error {
		token, err := tx.Token(ctx, name)
		if err != nil {
			return err
		}
		return tx.RevokeToken(ctx, token, by)
	})
	if err != nil {
		return fmt.Errorf("revoke token %q: %w", name, err)
	}
	return nil
}
