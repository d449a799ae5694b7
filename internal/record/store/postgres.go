package store

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	maxConnections = 16
	connectTimeout = 5 * time.Second
)

// connectPostgres makes the pool, and returns the database's place in words fit to print.
func (s *Store) connectPostgres(address string) (where string, err error) {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") {
		// The parser's message would repeat the password.
		return "", errors.New("the database is not a postgres:// URL; leave it unset for SQLite")
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return "", cmp.Or(errors.Unwrap(err), err) // the cause, without the URL
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DialFunc = s.wires.dial
	s.writes = stdlib.OpenDB(*config)
	s.writes.SetMaxOpenConns(maxConnections)
	s.writes.SetMaxIdleConns(maxConnections)
	s.reads = s.writes
	return "postgres://" + u.Host + u.Path, nil
}

// wires are the open connections to PostgreSQL. When it falls silent they are
// cut, or each query would hang for the quarter of an hour that TCP keeps trying.
type wires struct{ open sync.Map }

type wire struct {
	net.Conn
	of *wires
}

func (w *wires) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	w.open.Store(conn, true)
	return wire{conn, w}, nil
}

func (w *wires) cut() {
	for conn := range w.open.Range {
		conn.(net.Conn).Close()
	}
}

func (w wire) Close() error {
	w.of.open.Delete(w.Conn)
	return w.Conn.Close()
}
