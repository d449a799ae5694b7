package store_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
)

func texts(t *testing.T, db *sql.DB, query string) (all []string) {
	t.Helper()
	rows, err := db.Query(query)
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		var text string
		check(t, rows.Scan(&text))
		all = append(all, text)
	}
	check(t, rows.Err())
	return all
}

// The tables are those that PostgreSQL lists, so one that a later migration adds is tested too.
func TestEveryTableAndJobSurvivesAMoveAndABackup(t *testing.T) {
	ctx := t.Context()
	first, second, third := store.Options{Home: t.TempDir()}, store.Options{URL: storetest.Postgres(t)}, store.Options{Home: t.TempDir()}
	source, postgres, backup := storetest.Open(t, first), storetest.Open(t, second), storetest.Open(t, third)
	before, after := storetest.Raw(t, first), storetest.Raw(t, third)

	tables := texts(t, storetest.Raw(t, second), "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^river_|^migrations$'")
	samples := map[string]string{"TEXT": `'é\x'`, "BLOB": "x'00ff5c'", "BIGINT": "1", "INTEGER": "1", "BOOLEAN": "TRUE"}
	for _, table := range tables {
		var values []string
		for _, kind := range texts(t, before, "SELECT type FROM pragma_table_info('"+table+"')") {
			values = append(values, samples[kind])
		}
		_, err := before.Exec("INSERT INTO " + table + " VALUES (" + strings.Join(values, ",") + ")")
		check(t, err)
	}
	_, err := before.Exec("UPDATE approvals SET edit = NULL, action = x'', context = x''")
	check(t, err)
	check(t, source.Write(ctx, func(tx *store.Tx) error {
		for range 400 { // several batches
			check(t, tx.Audit(ctx, store.Event{Kind: "test.ran"}))
		}
		check(t, tx.Enqueue(ctx, greeting{"later"}, time.Now().Add(time.Hour)))
		return tx.Enqueue(ctx, greeting{"now"}, time.Time{})
	}))

	other := storetest.Open(t, first)
	if err := source.MoveTo(ctx, postgres, "test"); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Fatalf("with the store open elsewhere: %v", err)
	}
	other.Close()
	check(t, source.MoveTo(ctx, postgres, "test"))
	check(t, postgres.CopyTo(ctx, backup))

	for _, table := range tables {
		for _, name := range texts(t, before, "SELECT name FROM pragma_table_info('"+table+"')") {
			query := fmt.Sprintf("SELECT quote(%s) FROM %s ORDER BY 1", name, table)
			if want, got := fmt.Sprint(texts(t, before, query)), fmt.Sprint(texts(t, after, query)); got != want {
				t.Errorf("%s.%s was %.200s, and is %.200s", table, name, want, got)
			}
		}
	}
	if states := fmt.Sprint(texts(t, after, "SELECT scheduled_at > datetime('now', '+30 minutes') FROM river_job ORDER BY id")); states != "[1 0]" {
		t.Errorf("which jobs wait for their time: %s", states)
	}
	done := make(chan string, 2)
	store.Work(postgres, 1, func(_ context.Context, g greeting) error { done <- g.Text; return nil })
	stop, err := postgres.StartJobs(ctx, slog.New(slog.DiscardHandler))
	check(t, err)
	defer stop(ctx)
	if got := <-done; got != "now" {
		t.Errorf("the job %q ran", got)
	}

	if _, err := store.Open(ctx, first); err == nil || !strings.Contains(err.Error(), "moved to PostgreSQL") {
		t.Errorf("the old store opens: %v", err)
	}
	if err := backup.CopyTo(ctx, postgres); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a copy over a store in use: %v", err)
	}
}

// It happens when the database goes away between taking a job and hearing of that.
func TestJobThatALiveProcessDroppedIsQueuedAgain(t *testing.T) {
	o := store.Options{URL: storetest.Postgres(t)}
	s, db := storetest.Open(t, o), storetest.Raw(t, o)
	check(t, s.Write(t.Context(), func(tx *store.Tx) error { return tx.Enqueue(t.Context(), greeting{}, time.Time{}) }))
	_, err := db.Exec("UPDATE river_job SET state = 'running', attempt = 1, attempted_at = now() - interval '1 minute', attempted_by = ARRAY[$1]", s.Owner())
	check(t, err)
	check(t, s.RescueJobs(t.Context()))
	if state := texts(t, db, "SELECT state FROM river_job")[0]; state != "available" {
		t.Errorf("it is %s", state)
	}
}

func TestJobThatFailsIsLoggedAndDoneAgain(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		t.Parallel()
		ctx, done, failed := t.Context(), make(chan struct{}), false
		store.Work(s, 1, func(context.Context, greeting) error {
			if !failed {
				failed = true
				return errors.New("not yet")
			}
			close(done)
			return nil
		})
		check(t, s.Write(ctx, func(tx *store.Tx) error { return tx.Enqueue(ctx, greeting{}, time.Time{}) }))
		var log strings.Builder
		stop, err := s.StartJobs(ctx, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
		check(t, err)
		<-done
		if stop(ctx); !strings.Contains(log.String(), "not yet") {
			t.Errorf("the log is %q", log.String())
		}
	})
}

// The others take a server that is cut off from the database for dead.
func TestServerThatWasForgottenAnnouncesItselfAgain(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		s := storetest.Open(t, o)
		check(t, s.Announce(t.Context(), "http://one", "home"))
		_, err := storetest.Raw(t, o).Exec("DELETE FROM peers")
		check(t, err)
		for range 2 {
			check(t, s.Announce(t.Context(), "http://one", "home"))
		}
		if peers, err := s.Peers(t.Context()); err != nil || len(peers) != 1 {
			t.Errorf("the peers are %v, %v", peers, err)
		}
	})
}
