package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

// A server and a command want opposite things of SQLite's write-ahead log. A
// command may have to read the whole log when it opens the store, so it keeps it
// short. A server would pay for each checkpoint in a run's time, so it lets the
// log grow and does them on the side.
const (
	commandLogPages = "256"
	serverLogPages  = "8000"
	syncInterval    = time.Second
)

// prepareAll parses each statement once, which is a quarter of a write's work.
// The PostgreSQL driver does this by itself.
func prepareAll(ctx context.Context, db *sql.DB) (map[string]*sql.Stmt, error) {
	prepared := map[string]*sql.Stmt{}
	for name, text := range statements() {
		if strings.HasPrefix(name, "postgres.") || strings.HasPrefix(name, "sqlite.") || !strings.HasSuffix(text, ";") {
			continue
		}
		stmt, err := db.PrepareContext(ctx, text)
		if err != nil {
			return nil, err
		}
		prepared[text] = stmt
	}
	return prepared, nil
}

// pool is a *sql.DB, or a transaction on one, that uses prepared statements where it has them.
type pool struct {
	querier
	prepared map[string]*sql.Stmt
}

func (p pool) find(ctx context.Context, text string) *sql.Stmt {
	stmt := p.prepared[text]
	if tx, ok := p.querier.(*sql.Tx); ok && stmt != nil {
		return tx.StmtContext(ctx, stmt)
	}
	return stmt
}

func (p pool) ExecContext(ctx context.Context, text string, args ...any) (sql.Result, error) {
	if stmt := p.find(ctx, text); stmt != nil {
		return stmt.ExecContext(ctx, args...)
	}
	return p.querier.ExecContext(ctx, text, args...)
}

func (p pool) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	if stmt := p.find(ctx, text); stmt != nil {
		return stmt.QueryContext(ctx, args...)
	}
	return p.querier.QueryContext(ctx, text, args...)
}

func (p pool) QueryRowContext(ctx context.Context, text string, args ...any) *sql.Row {
	if stmt := p.find(ctx, text); stmt != nil {
		return stmt.QueryRowContext(ctx, args...)
	}
	return p.querier.QueryRowContext(ctx, text, args...)
}

// tuneForServer prepares the statements and starts the checkpoints.
func (s *Store) tuneForServer(ctx context.Context) error {
	reads, err := prepareAll(ctx, s.reads)
	if err != nil {
		return err
	}
	if s.preparedWrites, err = prepareAll(ctx, s.writes); err != nil {
		return err
	}
	s.Reader = Reader{db: pool{s.reads, reads}}
	closed := make(chan struct{})
	s.onClose = append(s.onClose, func() { close(closed) })
	go func() {
		for ticks := time.Tick(syncInterval); ; {
			select {
			case <-closed:
				return
			case <-ticks:
				// It syncs the log first, which bounds what a power cut can lose. If it
				// fails, so will the writes, and they say why.
				_, _ = s.reads.Exec(statement("sqlite.checkpoint"))
			}
		}
	}()
	return nil
}
