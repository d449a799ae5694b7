package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

const ownersFolder = "owners"

// rejoinGrace is the time that owners get to take their locks again after an outage.
const rejoinGrace = 10 * time.Second

// Owner names this process. Write it beside work in progress, and Alive will
// tell any process whether that work has been abandoned.
func (s *Store) Owner() string { return s.owner }

// Alive says whether the process that Owner named still has the store open.
func (s *Store) Alive(ctx context.Context, id string) (bool, error) {
	key, err := strconv.ParseInt(id, 36, 64)
	if err != nil || id == s.owner {
		return id == s.owner, nil
	}
	if s.postgres {
		own, _ := strconv.ParseInt(s.owner, 36, 64)
		alive, err := column[bool](s.row(ctx, "postgres.owner_alive", key, own))
		// Whatever cost this process its lock may have cost the others theirs.
		rejoined := s.rejoined.Load()
		return alive || rejoined != nil && time.Since(*rejoined) < rejoinGrace, err
	}
	// A shared lock, so that two who ask at once do not take each other for the owner.
	lock := flock.New(s.ownerFile(id), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil || !free {
		return true, err
	}
	_ = lock.Close()
	_ = os.Remove(lock.Path())
	return false, nil
}

// sweepOwners has Alive remove the files of processes that died with no work in
// hand. It leaves new ones alone, which may not be locked yet.
func (s *Store) sweepOwners(ctx context.Context) {
	files, _ := os.ReadDir(filepath.Join(s.home, ownersFolder))
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			_, _ = s.Alive(ctx, file.Name())
		}
	}
}

func (s *Store) ownerFile(id string) string { return filepath.Join(s.home, ownersFolder, id) }

// claimOwner takes a lock that lasts exactly as long as this process has the
// store open: a file lock beside SQLite, an advisory lock in PostgreSQL. Unlike a
// heartbeat it ends at the moment of a crash, and not because of load.
func (s *Store) claimOwner(ctx context.Context) error {
	key := rand.Int64()
	s.owner = strconv.FormatInt(key, 36)
	if !s.postgres {
		lock := flock.New(s.ownerFile(s.owner))
		s.onClose = append(s.onClose, func() {
			_ = lock.Close()
			_ = os.Remove(lock.Path())
		})
		return lock.Lock()
	}
	conn, err := s.lockOwner(ctx, key)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	s.onClose = append(s.onClose, func() { stop(); <-done })
	go func() {
		defer close(done)
		s.keepOwner(ctx, key, conn)
	}()
	return nil
}

func (s *Store) lockOwner(ctx context.Context, key int64) (*sql.Conn, error) {
	conn, err := s.writes.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(ctx, statement("postgres.lock_owner"), key); err != nil {
		discard(conn)
		return nil, err
	}
	return conn, nil
}

// keepOwner keeps the lock's session from going idle, and takes the lock again
// after the database has been away.
func (s *Store) keepOwner(ctx context.Context, key int64, conn *sql.Conn) {
	defer func() { discard(conn) }()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		if conn == nil || conn.PingContext(attempt) != nil {
			if attempt.Err() != nil && ctx.Err() == nil {
				s.wires.cut()
			}
			discard(conn)
			s.rejoined.Store(new(time.Now()))
			conn, _ = s.lockOwner(attempt, key)
			s.rejoined.Store(new(time.Now()))
		}
		cancel()
	}
}

// discard ends a connection's session, which Close would only return to the pool.
func discard(conn *sql.Conn) {
	if conn != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}
