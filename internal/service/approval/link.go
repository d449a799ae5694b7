package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/glovebox/glovebox/internal/record/store"
)

// KeyPrefix starts the key of a reviewer's link, and no token.
const KeyPrefix = "gbl_"

// ErrBadLink says that a key is not one of this approval's.
var ErrBadLink = errors.New("this is not a link to that approval; check that it was copied whole")

// Page returns the address of an approval's page. It grants nothing, so anyone may be given it.
func (s *Service) Page(id string) string {
	return strings.TrimRight(s.options.PublicURL, "/") + "/approvals/" + id
}

// Link makes a link whose holder can see and decide one approval while it is
// open. Send it to reviewers and keep it out of results, traces and prompts.
// The recipient, such as "webhook", names whoever decides with it in the audit chain.
func (s *Service) Link(ctx context.Context, id, recipient string) (string, error) {
	if s.options.RequireSignIn {
		return s.Page(id), nil
	}
	key := KeyPrefix + rand.Text()
	err := s.store.Write(ctx, func(tx *store.Tx) error {
		return tx.AddApprovalLink(ctx, store.Digest([]byte(key)), id, recipient)
	})
	if err != nil {
		return "", err
	}
	return s.Page(id) + "?key=" + key, nil
}

// OpenLink returns the caller that a link's key stands for, to be passed to Get
// and Decide. It has no role, and it decides nothing. The error is ErrBadLink,
// ErrExpired or, once anyone has decided, ErrClosed.
func (s *Service) OpenLink(ctx context.Context, id, key string) (store.Caller, error) {
	if s.options.RequireSignIn || !store.IsID("apr", id) {
		return store.Caller{}, ErrBadLink
	}
	recipient, err := s.store.ApprovalLink(ctx, store.Digest([]byte(key)), id)
	if errors.Is(err, store.ErrNotFound) {
		err = ErrBadLink
	}
	if err != nil {
		return store.Caller{}, err
	}
	caller := store.Caller{ID: linkCaller(id), Name: "link sent to " + recipient, Entrance: "link"}
	a, err := s.Get(ctx, caller, id)
	if err == nil {
		err = CheckOpen(a)
	}
	if err != nil {
		return store.Caller{}, err
	}
	return caller, nil
}

func linkCaller(id string) string { return "link:" + id }

func holdsLink(caller store.Caller, a *Approval) bool { return caller.ID == linkCaller(a.ID) }
