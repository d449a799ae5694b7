package sandbox_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox/glovebox/sandbox"
)

// serve starts a server inside, whose handler is Python with the socket in conn, and returns its port.
func (l live) serve(address, handler string) (*dialogue, int) {
	l.Helper()
	d := l.talk(python(`import _socket as socket, _thread, sys
def handle(conn):
    try: exec(sys.argv[2], {"conn": conn})
    except OSError as error: print(type(error).__name__)
    conn.close()
server = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET); server.bind((sys.argv[1], 0))
server.listen(64); print(server.getsockname()[1])
while True: _thread.start_new_thread(handle, (socket.socket(fileno=server._accept()[0]),))`, address, handler))
	port, err := strconv.Atoi(d.line())
	l.check(err)
	return d, port
}

const echoHandler = "while data := conn.recv(65536): conn.sendall(data)"

func (l live) dial(port int) sandbox.Conn {
	l.Helper()
	conn, err := l.box.Dial(l.Context(), port)
	l.check(err)
	l.check(conn.SetDeadline(time.Now().Add(hangAfter)))
	l.Cleanup(func() { conn.Close() })
	return conn
}

// echoes sends data and half-closes, and wants the same back.
func echoes(conn sandbox.Conn, data []byte) error {
	go func() {
		_, _ = conn.Write(data) // a failure shows in the reply
		_ = conn.CloseWrite()
	}()
	if reply, err := io.ReadAll(conn); err != nil || !bytes.Equal(reply, data) {
		return errors.Join(fmt.Errorf("sent %d bytes, and got %d others", len(data), len(reply)), err)
	}
	return nil
}

var connectionCases = []liveCase{
	{"many come in at once", func(l live) {
		_, port := l.serve("127.0.0.1", echoHandler)
		var clients errgroup.Group
		for i := range 8 {
			conn := l.dial(port)
			clients.Go(func() error { return echoes(conn, noise(1 << 20)[i:]) })
		}
		l.check(clients.Wait())
	}},
	{"a server may listen on IPv6 alone", func(l live) {
		if l.policy.Engine == sandbox.Docker && l.run(shell("grep -q lo /proc/net/if_inet6")).ExitCode != 0 {
			l.Skip("this Docker daemon gives its containers no ::1")
		}
		_, port := l.serve("::1", echoHandler)
		l.check(echoes(l.dial(port), []byte("six")))
	}},
	{"a closed port is refused", func(l live) {
		if _, err := l.box.Dial(l.Context(), 9); err == nil || !strings.Contains(err.Error(), "port 9 in the sandbox: connection refused") {
			l.Errorf("got %v", err)
		}
		_, err := l.box.Dial(l.Context(), 65536)
		l.wantBadRequest(err, "port")
	}},
	{"either side can half-close", func(l live) {
		_, port := l.serve("127.0.0.1", `conn.sendall(b"".join(iter(lambda: conn.recv(65536), b"")))`)
		l.check(echoes(l.dial(port), noise(1<<20)))

		server, port := l.serve("127.0.0.1", `conn.sendall(b"bye"); conn.shutdown(1); print("got", len(b"".join(iter(lambda: conn.recv(65536), b""))))`)
		conn := l.dial(port)
		if said, err := io.ReadAll(conn); string(said) != "bye" || err != nil {
			l.Fatalf("read %q, %v", said, err)
		}
		_, err := conn.Write(noise(1 << 20))
		l.check(errors.Join(err, conn.Close()))
		server.expect("got 1048576\n")
	}},
	{"a deadline ends a wait, and not the connection", func(l live) {
		_, port := l.serve("127.0.0.1", echoHandler)
		conn := l.dial(port)
		l.check(conn.SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			l.Errorf("a read with nothing to read: %v", err)
		}
		sent := l.fill(conn)
		l.check(errors.Join(conn.SetDeadline(time.Now().Add(hangAfter)), conn.CloseWrite()))
		if got, err := io.Copy(io.Discard, conn); got != sent || err != nil {
			l.Errorf("sent %d bytes, and got %d: %v", sent, got, err)
		}
	}},
	{"closing frees a server that is stuck in a write", func(l live) {
		server, port := l.serve("127.0.0.1", "try:\n    "+echoHandler+"\nfinally: print('free')")
		conn := l.dial(port)
		l.fill(conn)
		l.check(conn.Close())
		server.expect("free")
		if _, err := conn.Write([]byte("x")); !errors.Is(err, net.ErrClosed) {
			l.Errorf("a write after Close: %v", err)
		}
	}},
	{"a client that half-closes through the proxy gets its whole reply", func(l live) {
		outside, err := net.Listen("tcp", "127.0.0.1:0")
		l.check(err)
		defer outside.Close()
		go func() {
			for conn, err := outside.Accept(); err == nil; conn, err = outside.Accept() {
				request, _ := io.ReadAll(conn)
				_, _ = conn.Write(bytes.Repeat(request, 1<<20))
				conn.Close()
			}
		}()
		l.policy.Allow = []string{outside.Addr().String()}
		l = openLive(l.T, l.runner, sandbox.Request{Policy: l.policy})
		r := l.run(python(`import os, socket, sys
conn = socket.create_connection(os.environ["HTTP_PROXY"][len("http://"):].split(":"))
conn.sendall(b"CONNECT %s HTTP/1.1\r\n\r\nabc" % sys.argv[1].encode()); conn.shutdown(socket.SHUT_WR)
head, _, body = conn.makefile("rb").read().partition(b"\r\n\r\n")
print(head.split()[1], body == b"abc" * 2**20)`, outside.Addr().String()))
		if r.Stdout != "b'200' True\n" || len(r.Network) != 1 || !r.Network[0].Allowed || r.Network[0].Rule != outside.Addr().String() {
			l.Errorf("printed %q and %q; the decisions are %v", r.Stdout, r.Stderr, r.Network)
		}
	}},
}

// fill writes, and reads nothing, until the other side takes no more.
func (l live) fill(conn net.Conn) (sent int64) {
	l.Helper()
	for chunk := make([]byte, 64<<10); sent < 256<<20; {
		l.check(conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond)))
		n, err := conn.Write(chunk)
		if sent += int64(n); errors.Is(err, os.ErrDeadlineExceeded) {
			return sent
		}
		l.check(err)
	}
	l.Fatal("writes that nobody reads never had to wait")
	return sent
}
