package egress

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// halfOpenTimeout is how long a connection may be silent once one side has
// finished sending. That side may have gone for good, which looks the same.
const halfOpenTimeout = 5 * time.Minute

// splice copies both ways until both sides have finished, and passes on each
// side's end of file. The remote side may speak first, but hears nothing until
// checked has returned what the client sends. The caller closes both afterwards.
func (p *Proxy) splice(client net.Conn, remote io.ReadWriteCloser, checked func() (io.Reader, error)) {
	abort := func() { remote.Close(); client.Close() }
	idle := newIdleTimer(p.halfOpenTimeout, abort)
	defer idle.stop()
	relay := func(to io.WriteCloser, from io.Reader) {
		out := &activeWriter{Writer: to, idle: idle}
		_, err := io.Copy(out, from)
		idle.start()
		switch {
		case err == nil:
			if errors.Is(closeWrite(to), errors.ErrUnsupported) {
				to.Close()
			}
		case out.failed && !isDenied(err):
			// That side has stopped reading, but what it sent before may still be on its way.
		default:
			abort()
		}
	}
	var upload sync.WaitGroup
	upload.Go(func() {
		if from, err := checked(); err == nil {
			relay(remote, from)
		} else {
			abort()
		}
	})
	relay(client, remote)
	upload.Wait()
}

// idleTimer, once started, calls a function after a time in which nothing was written.
type idleTimer struct {
	timer   *time.Timer
	timeout time.Duration
	started atomic.Bool
}

func newIdleTimer(timeout time.Duration, expire func()) *idleTimer {
	t := &idleTimer{timer: time.AfterFunc(timeout, expire), timeout: timeout}
	t.stop()
	return t
}

func (t *idleTimer) start() {
	t.started.Store(true)
	t.timer.Reset(t.timeout)
}

func (t *idleTimer) stop() { t.timer.Stop() }

// activeWriter postpones an idleTimer with each write.
type activeWriter struct {
	io.Writer
	idle   *idleTimer
	failed bool
}

func (w *activeWriter) Write(data []byte) (int, error) {
	if w.idle.started.Load() {
		w.idle.start()
	}
	n, err := w.Writer.Write(data)
	w.failed = err != nil
	return n, err
}

// bufferedConn is a connection of which some bytes have been read ahead.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (r *bufferedConn) Read(data []byte) (int, error) { return r.reader.Read(data) }
func (r *bufferedConn) CloseWrite() error             { return closeWrite(r.Conn) }

// closeWrite tells the peer that nothing more will come, and leaves the other direction open.
func closeWrite(conn io.Writer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
