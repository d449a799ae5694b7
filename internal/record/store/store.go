// Package store keeps all that Glovebox remembers, in SQLite on one machine or
// in PostgreSQL for several. One body of SQL serves both: the schema is in
// migrations/ and the statements are in queries/.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/glovebox/glovebox/internal/record/reserve"
)

var (
	// ErrNotFound says that no row answers a query for one.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable wraps a failure of the database itself, such as a full disk
	// or a lost connection.
	ErrUnavailable = errors.New("the store is unavailable")
)

// FileName is the SQLite file in a store's home.
const FileName = "glovebox.db"

// Options say where a store is.
type Options struct {
	// Home is the folder of the SQLite file.
	Home string
	// URL, when set, names a PostgreSQL database to use in its place.
	URL string
	// Server trades a slower start for quicker writes.
	Server bool
	// Lazy leaves the opening to the first write, so that it can overlap other
	// work. Nothing may be read before that write.
	Lazy bool
}

// Store is an open database. Its methods read; Write changes it.
type Store struct {
	Reader
	home     string
	postgres bool
	// SQLite has one writer, so its writes queue here for a single connection
	// and not in the busy handler, which sleeps. On PostgreSQL the two are one pool.
	reads, writes  *sql.DB
	preparedWrites map[string]*sql.Stmt
	owner          string
	opened         func() error
	onClose        []func()
	released       sync.Once
	jobs           jobs
	wires          wires
	turns          turns
	// rejoined is when this process last took its owner's lock again, after losing it.
	rejoined atomic.Pointer[time.Time]
	// announced is the outcome of the last Announce.
	announced atomic.Pointer[error]
}

// Open opens a store, creating it or bringing its schema up to date.
func Open(ctx context.Context, o Options) (*Store, error) {
	s := &Store{home: o.Home, postgres: o.URL != ""}
	where, err := s.connect(o)
	if err != nil {
		return nil, fmt.Errorf("open the store: %w", err)
	}
	s.Reader = Reader{db: s.reads}
	s.opened = sync.OnceValue(func() error {
		err := s.migrate(ctx)
		if err == nil {
			err = s.claimOwner(ctx)
		}
		if err == nil && o.Server && !s.postgres {
			err = s.tuneForServer(ctx)
		}
		if err != nil {
			return fmt.Errorf("open the store %s: %w", where, err)
		}
		return nil
	})
	if !o.Lazy && s.opened() != nil {
		s.Close()
		return nil, s.opened()
	}
	return s, nil
}

// connect makes the pools, and returns the store's place in words fit to print.
func (s *Store) connect(o Options) (where string, err error) {
	if s.postgres {
		return s.connectPostgres(o.URL)
	}
	path, err := filepath.Abs(filepath.Join(o.Home, FileName))
	if err != nil {
		return "", err
	}
	reserve.SpendIfShort(o.Home) // even to read, SQLite makes files
	if err := os.MkdirAll(filepath.Join(o.Home, ownersFolder), 0o700); err != nil {
		return "", err
	}
	file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	dsn := file.String() + "?_pragma=busy_timeout(30000)"
	if s.reads, err = sql.Open("sqlite", dsn+"&_pragma=query_only(1)"); err != nil {
		return "", err
	}
	s.reads.SetMaxOpenConns(4)
	s.reads.SetMaxIdleConns(4)
	logPages := commandLogPages
	if o.Server {
		logPages = serverLogPages
	}
	s.writes, err = sql.Open("sqlite", dsn+"&_txlock=immediate&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(1)&_pragma=secure_delete(1)"+
		"&_pragma=journal_size_limit(40000000)&_pragma=wal_autocheckpoint("+logPages+")")
	if err != nil {
		return "", err
	}
	s.writes.SetMaxOpenConns(1)
	return path, createPrivate(path)
}

// createPrivate makes the database file ahead of SQLite, which would let
// everyone read it. The journal takes the same mode.
func createPrivate(path string) error {
	// Never open a file that exists: closing it would drop this process's locks.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

// Close gives up this process's claim on its work and closes the database.
func (s *Store) Close() error {
	s.Leave()
	return errors.Join(s.reads.Close(), s.writes.Close())
}

// Leave is Close for a process that is about to exit. It leaves SQLite's log for
// the next process to read, since folding it in waits for the disk several times.
func (s *Store) Leave() {
	s.released.Do(func() {
		for _, release := range s.onClose {
			release()
		}
	})
}

// Ready opens a Lazy store, so that it can be read before its first write.
func (s *Store) Ready() error { return s.opened() }

// Health says why the store cannot be read now, or why the last Announce could not write to it.
func (s *Store) Health(ctx context.Context) error {
	if failed := s.announced.Load(); failed != nil && *failed != nil {
		return *failed
	}
	return s.Ping(ctx)
}

// Ping says whether the database answers.
func (s *Store) Ping(ctx context.Context) error { return failure(s.reads.PingContext(ctx)) }

// Tx is a transaction that writes. It reads its own changes.
type Tx struct {
	Reader
	store     *Store
	tx        *sql.Tx
	committed []func()
}

// OnCommit calls f once the transaction has committed, and never if it does not.
func (t *Tx) OnCommit(f func()) { t.committed = append(t.committed, f) }

// Write runs change in a transaction, and commits unless it returns an error.
//
// Writes happen one at a time across all processes, on both databases, so what
// change has read stays true until it returns. Keep it short, and never call
// Write inside it. The commit survives the death of this process; on SQLite a
// power cut can undo the latest ones, which WriteDurable prevents.
func (s *Store) Write(ctx context.Context, change func(*Tx) error) error {
	if err := s.opened(); err != nil {
		return err
	}
	return s.write(ctx, false, change)
}

// WriteDurable is Write, with the commit on disk before it returns.
func (s *Store) WriteDurable(ctx context.Context, change func(*Tx) error) error {
	if err := s.opened(); err != nil {
		return err
	}
	return s.write(ctx, true, change)
}

func (s *Store) write(ctx context.Context, durable bool, change func(*Tx) error) error {
	if !s.postgres {
		reserve.SpendIfShort(s.home)
	}
	var done *Tx
	err := s.transact(ctx, durable, func(tx *Tx) error { done = tx; return change(tx) })
	if err == nil {
		for _, f := range done.committed {
			f()
		}
	}
	return err
}

func (s *Store) transact(ctx context.Context, durable bool, change func(*Tx) error) error {
	done, err := s.turns.take(ctx)
	if err != nil {
		return err
	}
	defer done()
	conn, err := s.writes.Conn(ctx)
	if err != nil {
		return failure(err)
	}
	defer conn.Close()
	// A commit that was cancelled half way would leave its outcome unknown.
	steady := context.WithoutCancel(ctx)
	if durable && !s.postgres {
		if _, err := conn.ExecContext(steady, statement("sqlite.sync_full")); err != nil {
			return failure(err)
		}
		defer conn.ExecContext(steady, statement("sqlite.sync_normal")) //nolint:errcheck // staying durable is only slower
	}
	tx, err := conn.BeginTx(steady, nil)
	if err != nil {
		return failure(err)
	}
	defer tx.Rollback() //nolint:errcheck // fails after a commit, by design
	t := &Tx{Reader: Reader{db: pool{tx, s.preparedWrites}}, store: s, tx: tx}
	if s.postgres {
		if _, err := t.exec(ctx, "postgres.lock_writes"); err != nil {
			return err
		}
	}
	if err := change(t); err != nil {
		return err
	}
	return failure(tx.Commit())
}
