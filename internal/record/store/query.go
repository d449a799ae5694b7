package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/glovebox/glovebox/internal/jsonshape"
)

//go:embed queries/*.sql
var queryFiles embed.FS

// statements maps "file.name" to the text after "-- name: name" in
// queries/file.sql. Parameters are $1, $2 and so on, which both databases read.
// A text may have one {name}, which stands for an earlier text of its file.
var statements = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	files, _ := fs.ReadDir(queryFiles, "queries") // embedded, so it cannot fail
	for _, file := range files {
		text, _ := queryFiles.ReadFile("queries/" + file.Name())
		prefix := strings.TrimSuffix(file.Name(), "sql")
		for _, section := range strings.Split(string(text), "-- name: ")[1:] {
			name, body, _ := strings.Cut(section, "\n")
			if before, rest, found := strings.Cut(body, "{"); found {
				part, after, _ := strings.Cut(rest, "}")
				body = before + all[prefix+part] + after
			}
			all[prefix+strings.TrimSpace(name)] = strings.TrimSpace(body)
		}
	}
	return all
})

func statement(name string) string {
	text, ok := statements()[name]
	if !ok {
		panic("store: no statement is named " + name)
	}
	return text
}

// Reader has the queries that work both on a Store and inside a Tx.
type Reader struct{ db querier }

type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// scanner is a row. Its Scan reports ErrNotFound when there is none.
type scanner interface{ Scan(into ...any) error }

type oneRow struct{ *sql.Row }

func (r oneRow) Scan(into ...any) error { return failure(r.Row.Scan(into...)) }

// row runs a named query that gives at most one row.
func (r Reader) row(ctx context.Context, name string, args ...any) scanner {
	return oneRow{r.db.QueryRowContext(ctx, statement(name), args...)}
}

// list runs a named query and reads each of its rows with scan.
func list[T any](ctx context.Context, r Reader, scan func(scanner) (T, error), name string, args ...any) ([]T, error) {
	return listText(ctx, r, scan, statement(name), args...)
}

// page lists rows newest first. The named query ends in a condition, and its $2 is the limit. Each filter, a column
// and a value, adds a condition unless the value is empty: with one that could be empty, no index would be used.
func page[T any](ctx context.Context, r Reader, scan func(scanner) (T, error), name string, args []any, filters [][2]string) ([]T, error) {
	text := statement(name)
	for _, filter := range filters {
		if filter[1] != "" {
			args = append(args, filter[1])
			text += " AND " + filter[0] + " = $" + strconv.Itoa(len(args))
		}
	}
	return listText(ctx, r, scan, text+" ORDER BY id DESC LIMIT $2", args...)
}

// listText is list for a query that was put together from named parts.
func listText[T any](ctx context.Context, r Reader, scan func(scanner) (T, error), text string, args ...any) ([]T, error) {
	rows, err := r.db.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, failure(err)
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, failure(rows.Err())
}

// column scans a row of one column.
func column[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// exec runs a named statement and returns how many rows it changed.
func (t *Tx) exec(ctx context.Context, name string, args ...any) (int64, error) {
	result, err := t.db.ExecContext(ctx, statement(name), args...)
	if err != nil {
		return 0, failure(err)
	}
	return result.RowsAffected()
}

// failure puts an error of the database in this package's terms.
func failure(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, sql.ErrNoRows):
		return ErrNotFound
	case isFull(err):
		return fmt.Errorf("%w: %w", ErrFull, err)
	default:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
}

// isFull knows each database's code for a full disk.
func isFull(err error) bool {
	if lite, is := errors.AsType[*sqlite.Error](err); is {
		return lite.Code() == sqlite3.SQLITE_FULL
	}
	server, is := errors.AsType[*pgconn.PgError](err)
	return is && server.Code == "53100"
}

// Now is as precise as the store, so that a time reads back as it was written.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// micros passes a time to or from a BIGINT column of Unix microseconds. The zero time is 0.
type micros struct{ *time.Time }

func (m micros) Value() (driver.Value, error) {
	if m.IsZero() {
		return int64(0), nil
	}
	return m.UnixMicro(), nil
}

func (m micros) Scan(value any) error {
	*m.Time = time.Time{}
	if n, _ := value.(int64); n != 0 {
		*m.Time = time.UnixMicro(n).UTC()
	}
	return nil
}

// asJSON passes what a pointer points at to or from a TEXT column. JSON escapes
// the NUL and the broken UTF-8 that PostgreSQL refuses in text.
type asJSON struct{ pointer any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := jsonshape.Marshal(j.pointer)
	return string(text), err
}

func (j asJSON) Scan(value any) error {
	var text sql.Null[[]byte]
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	return json.Unmarshal(text.V, j.pointer)
}

func scanJSON[T any](row scanner) (value T, err error) {
	err = row.Scan(asJSON{&value})
	return value, err
}
