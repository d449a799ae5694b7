package token

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// SessionLife is how long a browser stays signed in.
const SessionLife = 7 * 24 * time.Hour

// FirstAdmin names the token that the link of a first start makes when it is opened.
const FirstAdmin = "owner"

// LinkError says why a sign-in link does not let its holder in.
type LinkError struct{ reason string }

func (e *LinkError) Error() string { return "this sign-in link " + e.reason }

// NewLink returns the secret of a link that signs one browser in as a token.
func NewLink(ctx context.Context, s *store.Store, by store.Caller, name string, life time.Duration) (string, error) {
	token, err := s.Token(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("there is no such token; `glovebox token list` shows them, and `glovebox token create` makes one")
	}
	if err != nil {
		return "", fmt.Errorf("make a link for %q: %w", name, err)
	}
	return addLink(ctx, s, by, token.ID, life)
}

// FirstLink is NewLink for a store with no token. An unopened one leaves no token behind.
func FirstLink(ctx context.Context, s *store.Store, by store.Caller, life time.Duration) (string, error) {
	return addLink(ctx, s, by, "", life)
}

func addLink(ctx context.Context, s *store.Store, by store.Caller, tokenID string, life time.Duration) (string, error) {
	secret := "gbs_" + rand.Text()
	link := store.SignInLink{Digest: store.Digest([]byte(secret)), TokenID: tokenID, ExpiresAt: time.Now().Add(life)}
	return secret, s.Write(ctx, func(tx *store.Tx) error {
		if err := tx.AddSignInLink(ctx, link); err != nil || tokenID == "" {
			return err // a first link is audited as the token that it makes
		}
		return tx.Audit(ctx, store.Event{Kind: "token.linked", Actor: by.String(), Subject: tokenID})
	})
}

// UseLink spends a link and returns its token, or a *LinkError.
func UseLink(ctx context.Context, s *store.Store, secret string) (token store.Token, err error) {
	// Anyone can ask, and a wrong secret must not take the turn of those who write.
	if _, err := unusedLink(ctx, s.Reader, secret); err != nil {
		return token, err
	}
	err = s.WriteDurable(ctx, func(tx *store.Tx) error {
		link, err := unusedLink(ctx, tx.Reader, secret)
		if err != nil {
			return err
		}
		if token, err = tokenOfLink(ctx, tx, link); err != nil {
			return err
		}
		return tx.UseSignInLink(ctx, link)
	})
	return token, err
}

func unusedLink(ctx context.Context, r store.Reader, secret string) (store.SignInLink, error) {
	link, err := r.SignInLink(ctx, store.Digest([]byte(secret)))
	switch {
	case errors.Is(err, store.ErrNotFound):
		err = &LinkError{"is wrong; check that it was copied whole"}
	case err != nil:
	case !link.UsedAt.IsZero():
		err = &LinkError{"has already been used"}
	case !time.Now().Before(link.ExpiresAt):
		err = &LinkError{"has expired"}
	}
	return link, err
}

func tokenOfLink(ctx context.Context, tx *store.Tx, link store.SignInLink) (store.Token, error) {
	if link.TokenID != "" {
		token, err := tx.Token(ctx, link.TokenID)
		if errors.Is(err, store.ErrNotFound) {
			err = &LinkError{"belongs to a token that has expired or been revoked"}
		}
		return token, err
	}
	token := store.Token{ID: store.NewID("tok"), Name: FirstAdmin, Role: store.RoleAdmin, Profiles: []string{}, CreatedAt: time.Now()}
	_, err := add(ctx, tx, token.Caller("web"), token) // nobody learns its secret
	if errors.Is(err, errNameInUse) {
		err = &LinkError{"has lapsed, since a token named " + FirstAdmin + " now exists"}
	}
	return token, err
}

// StartSession returns the secret of a new session, for a cookie.
func StartSession(ctx context.Context, s *store.Store, token store.Token) (string, error) {
	secret := rand.Text()
	return secret, s.Write(ctx, func(tx *store.Tx) error {
		if err := tx.AddSession(ctx, store.Digest([]byte(secret)), token.ID, time.Now().Add(SessionLife)); err != nil {
			return err
		}
		return tx.Audit(ctx, store.Event{Kind: "token.signed_in", Actor: token.Caller("web").String(), Subject: token.ID})
	})
}

// CheckSession is Check for the secret of a session.
func CheckSession(ctx context.Context, s *store.Store, secret string) (store.Token, error) {
	token, err := s.SessionToken(ctx, store.Digest([]byte(secret)))
	if errors.Is(err, store.ErrNotFound) {
		return token, ErrInvalid
	}
	return token, err
}

// EndSession signs one browser out, on every server.
func EndSession(ctx context.Context, s *store.Store, secret string) error {
	if _, err := CheckSession(ctx, s, secret); errors.Is(err, ErrInvalid) {
		return nil // without a write, as in UseLink
	}
	return s.WriteDurable(ctx, func(tx *store.Tx) error { return tx.DropSession(ctx, store.Digest([]byte(secret))) })
}
