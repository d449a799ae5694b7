package store_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/spec"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryStatementSuitsBothDatabases(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		storetest.Open(t, o)
		db, other := storetest.Raw(t, o), "postgres."
		if o.URL != "" {
			other = "sqlite."
		}
		for name, text := range store.Statements() {
			if strings.HasPrefix(name, other) || !strings.HasSuffix(text, ";") { // the rest are parts of statements
				continue
			}
			if _, err := db.Prepare(text); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestProcessesThatStartTogetherShareOneChain(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				s, err := store.Open(t.Context(), o)
				if err != nil {
					t.Error(err)
					return
				}
				defer s.Close()
				for range 10 {
					if err := s.Write(t.Context(), func(tx *store.Tx) error {
						return tx.Audit(t.Context(), store.Event{Kind: "test.ran", Subject: "\x00\xff"})
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		last, err := storetest.Open(t, o).LastLink(t.Context())
		if err != nil || last.Seq != 40 {
			t.Fatalf("the chain ends at %d (%v), want 40", last.Seq, err)
		}
	})
}

func TestNewerStoreIsRefused(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		storetest.Open(t, o)
		_, err := storetest.Raw(t, o).Exec("INSERT INTO migrations VALUES (999)")
		check(t, err)
		if _, err := store.Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), "newer than this binary") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestFailedMigrationLeavesNoPart(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		db := storetest.Raw(t, o)
		_, err := db.Exec("CREATE TABLE tokens (in_the_way BIGINT)")
		check(t, err)
		if _, err := store.Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), "001_record.sql") {
			t.Fatalf("got %v", err)
		}
		if _, err := db.Exec("SELECT * FROM blobs"); err == nil {
			t.Fatal("a table of the failed migration is left")
		}
		_, err = db.Exec("DROP TABLE tokens")
		check(t, err)
		storetest.Open(t, o)
	})
}

// A new step of River's is applied only together with a new migration of ours.
func TestRiverSchemaIsTheOneThatOurMigrationsKnow(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		storetest.Open(t, o)
		var version int
		check(t, storetest.Raw(t, o).QueryRow("SELECT max(version) FROM river_migration").Scan(&version))
		if version != 8 {
			t.Fatalf("River's schema is now version %d: add a migration, even an empty one, and update this test", version)
		}
	})
}

func TestStoreIsPrivateAndItsFolderMayHaveAnyName(t *testing.T) {
	home := filepath.Join(t.TempDir(), "é 100% ?#")
	storetest.Open(t, store.Options{Home: home})
	for _, name := range []string{"glovebox.db", "glovebox.db-wal"} {
		info, err := os.Stat(filepath.Join(home, name))
		check(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestBlobLastsAsLongAsAnyHolder(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		ctx := t.Context()
		for _, size := range []int{0, 1, 1 << 20, 2<<20 + 1} {
			content := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(content)
			digest, err := store.Digest(content), s.PutFile(ctx, "a", spec.NewFile("", content))
			check(t, err)
			check(t, s.Write(ctx, func(tx *store.Tx) error {
				_, err := tx.PutBlob(ctx, "b", content)
				return errors.Join(err, tx.DropBlobs(ctx, "a"))
			}))
			if got, err := s.Blob(ctx, digest); err != nil || !bytes.Equal(got, content) {
				t.Fatalf("%d bytes came back as %d: %v", size, len(got), err)
			}
			check(t, s.WriteDurable(ctx, func(tx *store.Tx) error { return tx.DropBlobs(ctx, "b") }))
			if _, err := s.Blob(ctx, digest); !errors.Is(err, store.ErrNotFound) {
				t.Fatalf("a blob that nobody holds gave %v", err)
			}
		}
	})
}

func TestOwnerIsAliveUntilItCloses(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		watcher, other := storetest.Open(t, o), storetest.Open(t, o)
		if alive, err := watcher.Alive(t.Context(), other.Owner()); !alive || err != nil {
			t.Fatalf("an open store is not alive: %v", err)
		}
		other.Close()
		for alive := true; alive; time.Sleep(5 * time.Millisecond) {
			var err error
			alive, err = watcher.Alive(t.Context(), other.Owner())
			check(t, err)
		}
	})
}

type greeting struct{ Text string }

func (greeting) Kind() string { return "test_greeting" }

func TestJobExistsOnlyIfItsTransactionCommits(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		ctx, done := t.Context(), make(chan string, 2)
		store.Work(s, 1, func(_ context.Context, g greeting) error { done <- g.Text; return nil })
		undo := errors.New("undo")
		if err := s.Write(ctx, func(tx *store.Tx) error {
			check(t, tx.Enqueue(ctx, greeting{"undone"}, time.Time{}))
			return undo
		}); !errors.Is(err, undo) {
			t.Fatal(err)
		}
		check(t, s.Write(ctx, func(tx *store.Tx) error { return tx.Enqueue(ctx, greeting{"kept"}, time.Time{}) }))
		stop, err := s.StartJobs(ctx, slog.New(slog.DiscardHandler))
		check(t, err)
		defer stop(ctx)
		if got := <-done; got != "kept" {
			t.Fatalf("the job %q ran", got)
		}
	})
}
