package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/riverqueue/river/rivermigrate"
)

// Migrations are named NNN_subject.sql, and use the types BIGINT, BOOLEAN, TEXT and BLOB.
// INTEGER is BIGINT too, but as a primary key SQLite appends to it more cheaply.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrate applies the migrations that the store lacks, all or none. A store
// that is up to date costs one query, since every command passes through here.
func (s *Store) migrate(ctx context.Context) error {
	pending, err := pendingMigrations(ctx, Reader{db: s.writes})
	if away, is := errors.AsType[*pgconn.ConnectError](err); is {
		return fmt.Errorf("%w; check the URL, and that PostgreSQL is running", away.Unwrap())
	} else if err == nil && len(pending) == 0 {
		return nil
	}
	unlock, err := s.lockMigrations(ctx)
	if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // the lock ends with its holder anyway
	if !s.postgres {
		if _, err := s.writes.ExecContext(ctx, statement("sqlite.set_up")); err != nil {
			return err
		}
	}
	if _, err := s.writes.ExecContext(ctx, statement("migrations.create")); err != nil {
		return err
	}
	pending, err = pendingMigrations(ctx, Reader{db: s.writes})
	if err != nil || len(pending) == 0 {
		return err
	}
	// River's steps cannot share a transaction, and each is safe to leave applied.
	// They are looked at only here, so a River with a new one needs a new one of ours.
	migrator, err := rivermigrate.New(s.jobDriver(), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return fmt.Errorf("migrate the job queue: %w", err)
	}
	return s.write(ctx, true, func(tx *Tx) error {
		for _, version := range slices.Sorted(maps.Keys(pending)) {
			if err := tx.applyMigration(ctx, version, pending[version]); err != nil {
				return fmt.Errorf("apply migration %s: %w", pending[version], err)
			}
		}
		return nil
	})
}

// pendingMigrations maps the versions that are not yet applied to their files.
func pendingMigrations(ctx context.Context, r Reader) (map[int]string, error) {
	applied, err := list(ctx, r, column[int], "migrations.applied")
	if err != nil {
		return nil, err
	}
	pending := map[int]string{}
	files, _ := fs.ReadDir(migrationFiles, "migrations") // embedded, so it cannot fail
	for _, file := range files {
		number, _, _ := strings.Cut(file.Name(), "_")
		version, err := strconv.Atoi(number)
		if err != nil {
			return nil, err
		}
		pending[version] = file.Name()
	}
	for _, version := range applied {
		if version == movedVersion {
			return nil, errors.New("it has been moved to PostgreSQL; name that with [record] database, GLOVEBOX_DATABASE or --database")
		} else if pending[version] == "" {
			return nil, fmt.Errorf("its schema version %d is newer than this binary; upgrade Glovebox", version)
		}
		delete(pending, version)
	}
	return pending, nil
}

func (t *Tx) applyMigration(ctx context.Context, version int, file string) error {
	content, err := migrationFiles.ReadFile("migrations/" + file)
	if err != nil {
		return err
	}
	text := string(content)
	if t.store.postgres {
		// "C" sorts by bytes, as SQLite does.
		text = strings.NewReplacer(" BLOB", " BYTEA", " TEXT", ` TEXT COLLATE "C"`, " WITHOUT ROWID", "",
			" INTEGER", " BIGINT").Replace(text)
	}
	if _, err := t.tx.ExecContext(ctx, text); err != nil {
		return err
	}
	_, err = t.exec(ctx, "migrations.add", version)
	return err
}

// lockMigrations keeps other processes from migrating until unlock is called.
func (s *Store) lockMigrations(ctx context.Context) (unlock func() error, err error) {
	if !s.postgres {
		lock := flock.New(filepath.Join(s.home, "glovebox.db-migrate"))
		return lock.Unlock, lock.Lock()
	}
	tx, err := s.writes.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, statement("postgres.lock_migrations")); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx.Rollback, nil
}
