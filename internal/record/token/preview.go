package token

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// ErrNoPreview says that a secret does not open a preview.
var ErrNoPreview = errors.New("the link of this preview is missing, wrong or expired, or its token has been revoked; ask for a new link")

// Preview is one port of one sandbox.
type Preview struct {
	Sandbox string
	Port    int
}

// key is where a preview's link is kept among the sign-in links. Their keys are
// bare digests, so no secret of one kind can be found as the other.
func (p Preview) key(secret string) string {
	return fmt.Sprintf("preview:%s:%d:%s", p.Sandbox, p.Port, store.Digest([]byte(secret)))
}

// NewLink returns a secret that opens this preview, and no other, as the caller.
func (p Preview) NewLink(ctx context.Context, s *store.Store, by store.Caller, expires time.Time) (string, error) {
	secret := "gbp_" + rand.Text()
	return secret, s.Write(ctx, func(tx *store.Tx) error {
		if err := tx.AddSignInLink(ctx, store.SignInLink{Digest: p.key(secret), TokenID: by.ID, ExpiresAt: expires}); err != nil {
			return err
		}
		return tx.Audit(ctx, store.Event{Kind: "sandbox.previewed", Actor: by.String(), Subject: p.Sandbox,
			Detail: map[string]string{"port": strconv.Itoa(p.Port), "expires_at": expires.UTC().Format(time.RFC3339)}})
	})
}

// Check returns the token that made a link, and when the link expires.
func (p Preview) Check(ctx context.Context, s *store.Store, secret string) (token store.Token, expires time.Time, err error) {
	link, err := s.SignInLink(ctx, p.key(secret))
	if err == nil {
		token, err = s.Token(ctx, link.TokenID)
	}
	if errors.Is(err, store.ErrNotFound) || (err == nil && !time.Now().Before(link.ExpiresAt)) {
		err = ErrNoPreview
	}
	return token, link.ExpiresAt, err
}
