package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// connectTCP is connect over loopback. The channel closes when Serve has returned.
func (r *rig) connectTCP() (net.Conn, <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { near.Close() })
	far, err := listener.Accept()
	if err != nil {
		r.t.Fatal(err)
	}
	served := make(chan struct{})
	go func() { r.Serve(far); close(served) }()
	_ = near.SetDeadline(time.Now().Add(time.Minute))
	return near, served
}

func await[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatalf("still waiting for %s", what)
	}
	return value
}

// halfClose ends one direction in TCP, and first in TLS if that is in use.
func halfClose(conn net.Conn) error {
	switch conn := conn.(type) {
	case *bufferedConn:
		return halfClose(conn.Conn)
	case *tls.Conn:
		return errors.Join(conn.CloseWrite(), halfClose(conn.NetConn()))
	}
	return closeWrite(conn)
}

// join is a proxy's copy loop that owes nothing to the one under test.
func join(a, b net.Conn) {
	done := make(chan struct{})
	go func() { _, _ = io.Copy(a, b); _ = closeWrite(a); close(done) }()
	_, _ = io.Copy(b, a)
	_ = closeWrite(b)
	<-done
	b.Close()
}

// newUpstream is a company's proxy that takes every request to one site.
func newUpstream(t *testing.T, secure bool, to *site) string {
	company := newSite(t, secure, func(w http.ResponseWriter, req *http.Request) {
		remote, err := net.Dial("tcp", "127.0.0.1:"+to.port)
		if err != nil {
			t.Error(err)
			return
		}
		conn, in, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		if req.Method == http.MethodConnect {
			fmt.Fprint(conn, established)
		} else {
			_ = req.Write(remote)
		}
		join(&bufferedConn{conn, in}, remote)
	})
	return strings.Replace(company.url, "example.com", "127.0.0.1", 1)
}

// path is one of the ways through the proxy.
type path struct {
	name                    string
	tunnel, secure, inspect bool
	// anyProtocol gives the rule a port, so that a tunnel is not read as HTTP.
	anyProtocol bool
	upstream    string // its scheme
}

var paths = []path{
	{name: "plain"},
	{name: "plain in a tunnel", tunnel: true},
	{name: "blind tunnel", tunnel: true, anyProtocol: true},
	{name: "blind TLS", tunnel: true, secure: true},
	{name: "terminated TLS", tunnel: true, secure: true, inspect: true},
	{name: "plain by an upstream", upstream: "http"},
	{name: "plain by a TLS upstream", upstream: "https"},
	{name: "tunnel by an upstream", tunnel: true, anyProtocol: true, upstream: "http"},
	{name: "tunnel by a TLS upstream", tunnel: true, anyProtocol: true, upstream: "https"},
}

// visit is a client's connection on which a request has been sent.
type visit struct {
	net.Conn
	proxy  *rig
	served <-chan struct{}
}

// request sends a GET with these further header lines to a new site.
func (p path) request(t *testing.T, timeout time.Duration, headers string, handler http.HandlerFunc) visit {
	s := newSite(t, p.secure, handler)
	// All test servers have the same certificate.
	config := Config{Allow: []string{"example.com"}, Network: newSite(t, true, hello).network}
	if p.anyProtocol {
		config.Allow = []string{s.host}
	}
	if p.upstream != "" {
		config.Network.Upstream = newUpstream(t, p.upstream == "https", s)
	}
	if p.inspect {
		config.Inspect = func(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
			return send(req)
		}
	}
	r := newRig(t, config)
	r.halfOpenTimeout = timeout
	conn, served := r.connectTCP()
	address := s.url
	if p.tunnel {
		r.openTunnel(conn, s.host)
		address = ""
	}
	if p.secure {
		r.trust.ServerName = "example.com"
		conn = tls.Client(conn, r.trust)
	}
	fmt.Fprintf(conn, "GET %s/ HTTP/1.1\r\nHost: %s\r\n%s\r\n", address, s.host, headers)
	return visit{conn, r, served}
}

// hijacked gives a host the connection itself, so that it outlives a client's end of file.
func hijacked(host func(net.Conn)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, in, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		host(&bufferedConn{conn, in})
	}
}

// upgrade opens a WebSocket, as far as a proxy can tell, and hands its far end to host.
func (p path) upgrade(t *testing.T, timeout time.Duration, host func(net.Conn)) visit {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n"
	v := p.request(t, timeout, upgrade, hijacked(func(conn net.Conn) {
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\n"+upgrade+"\r\n")
		host(conn)
	}))
	in := bufio.NewReader(v.Conn)
	if reply, err := http.ReadResponse(in, nil); err != nil || reply.StatusCode != http.StatusSwitchingProtocols { //nolint:bodyclose // It has none.
		t.Fatalf("the upgrade gave %v, %v", reply, err)
	}
	v.Conn = &bufferedConn{v.Conn, in}
	return v
}

func eachPath(t *testing.T, test func(*testing.T, path)) {
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) { test(t, p) })
	}
}

var large = strings.Repeat("x", 1<<20)

func TestAClientThatHalfClosesGetsTheWholeReply(t *testing.T) {
	eachPath(t, func(t *testing.T, p path) {
		halfClosed := make(chan struct{})
		v := p.request(t, time.Hour, "", hijacked(func(conn net.Conn) {
			<-halfClosed
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(large), large)
			_, _ = io.Copy(io.Discard, conn) // a close with TLS's last alert unread would reset the connection
		}))
		err := halfClose(v.Conn)
		close(halfClosed)
		if reply, _ := io.ReadAll(v); err != nil || !strings.HasSuffix(string(reply), "\r\n\r\n"+large) {
			t.Errorf("got %d bytes, %.80q: %v", len(reply), reply, err)
		}
		await(t, "Serve to return", v.served)

		v = p.upgrade(t, time.Hour, func(conn net.Conn) {
			heard, _ := io.ReadAll(conn)
			fmt.Fprint(conn, string(heard), large)
		})
		fmt.Fprint(v, "question")
		err = halfClose(v.Conn)
		if reply, _ := io.ReadAll(v); err != nil || string(reply) != "question"+large {
			t.Errorf("after an upgrade, got %d bytes, %.80q: %v", len(reply), reply, err)
		}
		await(t, "Serve to return", v.served)
	})
}

func TestAHostThatHalfClosesGetsWhatTheClientGoesOnSending(t *testing.T) {
	eachPath(t, func(t *testing.T, p path) {
		heard := make(chan int64, 1)
		v := p.upgrade(t, time.Hour, func(conn net.Conn) {
			fmt.Fprint(conn, "last words")
			_ = closeWrite(conn)
			n, _ := io.Copy(io.Discard, conn)
			heard <- n
		})
		if said, err := io.ReadAll(v); string(said) != "last words" || err != nil {
			t.Fatalf("got %q, %v", said, err)
		}
		fmt.Fprint(v, large)
		_ = halfClose(v.Conn)
		if n := await(t, "the host", heard); n != int64(len(large)) {
			t.Errorf("the host got %d bytes", n)
		}
		await(t, "Serve to return", v.served)
	})
}

func TestASilentHalfOpenConnectionIsClosed(t *testing.T) {
	eachPath(t, func(t *testing.T, p path) {
		silent := func(net.Conn) { <-t.Context().Done() }
		v := p.request(t, time.Millisecond, "", hijacked(silent))
		_ = halfClose(v.Conn)
		await(t, "the end of a request that is never answered", v.served)

		v = p.upgrade(t, 10*time.Millisecond, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			_ = halfClose(conn)
			silent(conn)
		})
		fmt.Fprint(v, "x")
		await(t, "the end of a connection that the client never closes", v.served)
	})
}

func TestASecretsHostAnswersAClientThatHalfCloses(t *testing.T) {
	s := newSite(t, true, hello)
	r, key := secretRig(t, s)
	conn, _ := r.connectTCP()
	r.openTunnel(conn, s.host)
	r.trust.ServerName = "example.com"
	secure := tls.Client(conn, r.trust)
	fmt.Fprintf(secure, "GET / HTTP/1.1\r\nHost: %s\r\nX: %s\r\n\r\n", s.host, key)
	_ = closeWrite(conn) // below TLS, as a program does that calls shutdown
	reply, _ := io.ReadAll(secure)
	has(t, string(reply), "200 OK", "hello")
}

func TestAClientThatIsStillUploadingGetsAnEarlyReply(t *testing.T) {
	s := newSite(t, false, hijacked(func(conn net.Conn) {
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
		_ = closeWrite(conn)
		_, _ = io.Copy(io.Discard, conn)
	}))
	conn, served := newRig(t, Config{Allow: []string{s.host}}).connectTCP()
	fmt.Fprintf(conn, "POST %s/ HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", s.url, 5*len(large), large)
	reply, _ := io.ReadAll(conn)
	has(t, string(reply), " 413 ")
	for range 4 {
		if _, err := io.WriteString(conn, large); err != nil {
			t.Fatal(err)
		}
	}
	await(t, "Serve to return", served)
}
