package token

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
)

func TestOfAllFirstLinksOneIsOpenedOnce(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		var links [3]string
		for i := range links {
			var err error
			if links[i], err = FirstLink(t.Context(), s, store.Caller{}, time.Hour); err != nil {
				t.Fatal(err)
			}
		}
		var opened atomic.Int32
		var all sync.WaitGroup
		for i := range 6 {
			all.Go(func() {
				if _, err := UseLink(t.Context(), s, links[i%2]); err == nil {
					opened.Add(1)
				}
			})
		}
		all.Wait()
		if err := Revoke(t.Context(), s, store.Caller{}, FirstAdmin); err != nil || opened.Load() != 1 {
			t.Fatalf("%d links were opened; revoke: %v", opened.Load(), err)
		}
		if _, err := UseLink(t.Context(), s, links[2]); err == nil || !strings.Contains(err.Error(), "already been used") {
			t.Errorf("a link from an earlier start gave %v", err)
		}
	})
}

func TestASessionEndsWithItsTimeOrItsToken(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		secret, createErr := Create(ctx, s, store.Caller{}, store.Token{Name: "finance", Role: store.RoleReview})
		token, checkErr := Check(ctx, s, secret)
		session, startErr := StartSession(ctx, s, token)
		addErr := s.Write(ctx, func(tx *store.Tx) error {
			return tx.AddSession(ctx, store.Digest([]byte("old")), token.ID, time.Now().Add(-time.Second))
		})
		got, err := CheckSession(ctx, s, session)
		if err := errors.Join(createErr, checkErr, startErr, addErr, err); err != nil || got.ID != token.ID {
			t.Fatalf("the session is that of %q: %v", got.ID, err)
		}
		if _, err := CheckSession(ctx, s, "old"); !errors.Is(err, ErrInvalid) {
			t.Errorf("an expired session gave %v", err)
		}
		if err := Revoke(ctx, s, store.Caller{}, "finance"); err != nil {
			t.Fatal(err)
		}
		if _, err := CheckSession(ctx, s, session); !errors.Is(err, ErrInvalid) {
			t.Errorf("the session of a revoked token gave %v", err)
		}
	})
}

func TestWrongSecretsNeverWaitForTheWriter(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		err := s.Write(t.Context(), func(*store.Tx) error {
			if _, err := UseLink(ctx, s, "wrong"); !errors.As(err, new(*LinkError)) {
				t.Errorf("a wrong link gave %v", err)
			}
			return EndSession(ctx, s, "wrong")
		})
		if err != nil {
			t.Error(err)
		}
	})
}
