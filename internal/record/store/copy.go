package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// One INSERT takes at most this many values, or little more than this many bytes.
const (
	batchValues = 500
	batchBytes  = 4 << 20
)

// movedVersion, among a store's migrations, says that it has been moved away.
const movedVersion = 0

// CopyTo copies the store, as it is at one moment, into an empty one: all of it
// or nothing. Writers may carry on. One of the two must be SQLite.
func (s *Store) CopyTo(ctx context.Context, to *Store) error {
	var options *sql.TxOptions
	if s.postgres {
		options = &sql.TxOptions{Isolation: sql.LevelRepeatableRead}
	}
	snapshot, err := s.reads.BeginTx(ctx, options)
	if err != nil {
		return failure(err)
	}
	defer snapshot.Rollback() //nolint:errcheck // it only read
	from := &Tx{Reader: Reader{db: snapshot}, store: s, tx: snapshot}
	return to.WriteDurable(ctx, func(tx *Tx) error { return from.copyTo(ctx, tx) })
}

// MoveTo copies a SQLite store that no other process has open, and closes it to
// further use: with two live copies, what was approved could happen twice.
func (s *Store) MoveTo(ctx context.Context, to *Store, actor string) error {
	if s.postgres || !to.postgres {
		return errors.New("a store moves from SQLite to PostgreSQL; for any other way, back it up and restore it")
	}
	return s.WriteDurable(ctx, func(from *Tx) error {
		if err := s.checkAlone(ctx); err != nil {
			return err
		}
		if err := from.Audit(ctx, Event{Kind: "store.moved", Actor: actor, Subject: "postgres"}); err != nil {
			return err
		}
		if _, err := from.exec(ctx, "migrations.add", movedVersion); err != nil {
			return err
		}
		return to.WriteDurable(ctx, func(tx *Tx) error {
			if err := from.copyTo(ctx, tx); err != nil {
				return err
			}
			return s.checkAlone(ctx)
		})
	})
}

func (s *Store) checkAlone(ctx context.Context) error {
	owners, err := os.ReadDir(filepath.Join(s.home, ownersFolder))
	for _, owner := range owners {
		if alive, err := s.Alive(ctx, owner.Name()); err != nil {
			return err
		} else if alive && owner.Name() != s.owner {
			return errors.New("another process has the store open; stop the server and `glovebox mcp` first")
		}
	}
	return err
}

// copyTo asks the schema for its tables and columns, so that it misses no later one.
func (t *Tx) copyTo(ctx context.Context, to *Tx) error {
	sqlite := t
	if t.store.postgres {
		sqlite = to
	}
	tables, err := list(ctx, sqlite.Reader, column[string], "sqlite.tables")
	if err != nil {
		return err
	}
	for _, table := range tables {
		if rows, err := listText(ctx, to.Reader, column[int], "SELECT 1 FROM "+table+" LIMIT 1"); err != nil {
			return err
		} else if len(rows) > 0 {
			return fmt.Errorf("the store that it would go to is not empty (it has %s); use a new one", table)
		}
	}
	for _, table := range tables {
		if err := t.copyTable(ctx, to, table); err != nil {
			return fmt.Errorf("copy %s: %w", table, err)
		}
	}
	return t.copyJobs(ctx, to)
}

func (t *Tx) copyTable(ctx context.Context, to *Tx, table string) error {
	rows, err := t.tx.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var batch []any
	for size := 0; rows.Next(); {
		row := make([]any, len(columns))
		for i, c := range columns {
			row[i] = cellFor(c.DatabaseTypeName())
		}
		if err := rows.Scan(row...); err != nil {
			return err
		}
		batch, size = append(batch, row...), size+sizeOf(row)
		if len(batch) >= batchValues || size >= batchBytes {
			if err := to.insert(ctx, table, len(columns), batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if rows.Err() != nil || len(batch) == 0 {
		return rows.Err()
	}
	return to.insert(ctx, table, len(columns), batch)
}

// cellFor goes by the column's type, since SQLite lets a value have another.
func cellFor(columnType string) any {
	switch columnType {
	case "BOOLEAN", "BOOL":
		return new(sql.Null[bool])
	case "BIGINT", "INTEGER", "INT8":
		return new(sql.Null[int64])
	case "BLOB", "BYTEA":
		return new(blobCell)
	default:
		return new(sql.Null[string])
	}
}

// blobCell keeps an empty blob apart from NULL, though the SQLite driver reads it as a nil slice.
type blobCell struct{ sql.Null[[]byte] }

func (c *blobCell) Scan(value any) error {
	err := c.Null.Scan(value)
	if c.V == nil {
		c.V = []byte{}
	}
	return err
}

func sizeOf(row []any) (size int) {
	for _, cell := range row {
		switch cell := cell.(type) {
		case *blobCell:
			size += len(cell.V)
		case *sql.Null[string]:
			size += len(cell.V)
		}
	}
	return size
}

// insert names no columns: the same migrations put them in the same order.
func (t *Tx) insert(ctx context.Context, table string, width int, values []any) error {
	var marks strings.Builder
	for i := range values {
		separator := ","
		if i%width == 0 {
			separator = "),("
		}
		fmt.Fprintf(&marks, "%s$%d", separator, i+1)
	}
	_, err := t.tx.ExecContext(ctx, "INSERT INTO "+table+" VALUES "+strings.TrimPrefix(marks.String(), "),")+")", values...)
	return err
}

// copiedJob is any job, as River has stored it.
type copiedJob struct{ *rivertype.JobRow }

func (j copiedJob) Kind() string                 { return j.JobRow.Kind }
func (j copiedJob) MarshalJSON() ([]byte, error) { return json.RawMessage(j.EncodedArgs), nil }

// copyJobs queues the unfinished jobs afresh, since River's tables differ between the databases.
func (t *Tx) copyJobs(ctx context.Context, to *Tx) error {
	client, err := t.store.jobInserter()
	if err != nil {
		return err
	}
	params := river.NewJobListParams().First(1000).
		States(rivertype.JobStateAvailable, rivertype.JobStateRetryable, rivertype.JobStateRunning, rivertype.JobStateScheduled)
	for {
		page, err := client.JobListTx(ctx, t.tx, params)
		if err != nil || len(page.Jobs) == 0 {
			return failure(err)
		}
		for _, job := range page.Jobs {
			if err := to.Enqueue(ctx, copiedJob{job}, job.ScheduledAt); err != nil {
				return err
			}
		}
		params = params.After(page.LastCursor)
	}
}
