// Package storetest gives tests real, empty stores.
package storetest

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/testenv"
)

// Each runs a test on SQLite and on PostgreSQL.
func Each(t *testing.T, test func(*testing.T, *store.Store)) {
	EachPlace(t, func(t *testing.T, o store.Options) { test(t, Open(t, o)) })
}

// EachPlace is Each for a test that opens the store itself, perhaps more than once.
func EachPlace(t *testing.T, test func(*testing.T, store.Options)) {
	t.Run("sqlite", func(t *testing.T) { test(t, store.Options{Home: t.TempDir()}) })
	t.Run("postgres", func(t *testing.T) { test(t, store.Options{Home: t.TempDir(), URL: Postgres(t)}) })
}

// SQLite returns a store for a test that does not depend on the database.
func SQLite(t testing.TB) *store.Store { return Open(t, store.Options{Home: t.TempDir()}) }

// Open opens a store until the test ends.
func Open(t testing.TB, o store.Options) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// Postgres makes a database that lasts until the test ends, and returns its URL.
func Postgres(t testing.TB) string {
	t.Helper()
	server := testenv.Setting(t, "GLOVEBOX_TEST_POSTGRES", "the URL of a PostgreSQL server on which tests may create databases")
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	db, err := sql.Open("pgx", server)
	if err != nil {
		t.Fatal(err)
	}
	name := "glovebox_test_" + strings.ToLower(rand.Text())
	if _, err := db.Exec("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer db.Close()
		if _, err := db.Exec("DROP DATABASE " + name + " WITH (FORCE)"); err != nil {
			t.Error(err)
		}
	})
	u.Path = "/" + name
	return u.String()
}

// Raw connects behind the store's back, for a test that damages or inspects it.
func Raw(t testing.TB, o store.Options) *sql.DB {
	t.Helper()
	driver, source := "pgx", o.URL
	if o.URL == "" {
		driver, source = "sqlite", o.Home+"/glovebox.db?_pragma=busy_timeout(30000)"
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}
