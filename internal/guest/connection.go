package guest

import (
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/spec"
)

// ProxyAddress is where code finds its proxy, inside the sandbox.
const ProxyAddress = "127.0.0.1:" + spec.ProxyPort

const (
	// The init accepts 192 at once. The margin is for those that are still being closed here.
	maxServing = 512
)

// Listen opens ProxyAddress, and hands each connection to serve in a goroutine of its own.
func (s *Session) Listen(serve func(net.Conn)) {
	s.open(func(*Stream) { s.serve = serve }, "listen", spec.ProxyPort)
}

func (s *Session) accept(number uint32) error {
	if s.serve == nil || number != s.theirs+2 || number == 0 { // at zero the numbers would start again
		return protocolError("a connection that it may not open")
	}
	s.theirs = number
	if s.serving >= maxServing {
		s.send(frame{kind: frameClose, stream: number})
		return nil
	}
	s.serving++
	conn, serve := s.newStream(number), s.serve
	go func() {
		serve(conn)
		conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.serving--
	}()
	return nil
}

// Dial starts a connection to a port on the sandbox's loopback. Calling connected waits until it stands.
func (s *Session) Dial(port int) (conn *Stream, connected func() error) {
	conn = s.open(nil, "dial", strconv.Itoa(port))
	return conn, func() error {
		_, err := io.ReadFull(conn, make([]byte, 1))
		return unexpected(err)
	}
}

// unexpected is for a stream that the init ended before it had said what it must.
func unexpected(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // io.ReadFull does not wrap them
		return protocolError("a stream ended too soon")
	}
	return err
}

// deadline wakes those who wait on a condition when its time has come.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (d *deadline) set(at time.Time, waiters *sync.Cond) {
	if d.timer != nil {
		d.timer.Stop()
	}
	if *d = (deadline{at: at}); !at.IsZero() {
		d.timer = time.AfterFunc(time.Until(at), func() {
			waiters.L.Lock()
			defer waiters.L.Unlock()
			waiters.Broadcast()
		})
	}
}

// SetReadDeadline implements net.Conn.
func (c *Stream) SetReadDeadline(at time.Time) error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	c.readDeadline.set(at, &c.inbox.changed)
	return nil
}

// SetWriteDeadline implements net.Conn.
func (c *Stream) SetWriteDeadline(at time.Time) error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	c.writeDeadline.set(at, &c.session.room)
	return nil
}

// SetDeadline implements net.Conn.
func (c *Stream) SetDeadline(at time.Time) error {
	_ = c.SetReadDeadline(at)
	return c.SetWriteDeadline(at)
}

// LocalAddr implements net.Conn. A stream has no address.
func (c *Stream) LocalAddr() net.Addr { return &net.UnixAddr{Net: "sandbox", Name: "supervisor"} }

// RemoteAddr implements net.Conn.
func (c *Stream) RemoteAddr() net.Addr { return &net.UnixAddr{Net: "sandbox", Name: "sandbox"} }
