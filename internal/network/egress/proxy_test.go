package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox/glovebox/internal/spec"
)

// rig is a proxy whose names all resolve to loopback, with a client that uses it.
type rig struct {
	*Proxy
	t       *testing.T
	client  *http.Client
	trust   *tls.Config
	lookups atomic.Int64
}

func newRig(t *testing.T, config Config) *rig {
	t.Helper()
	p, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	r := &rig{Proxy: p, t: t, trust: &tls.Config{RootCAs: x509.NewCertPool()}}
	p.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		r.lookups.Add(1)
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	r.trust.RootCAs.AppendCertsFromPEM(p.Bundle())
	r.client = &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy"}), TLSClientConfig: r.trust, DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return r.connect(), nil },
	}}
	return r
}

func (r *rig) connect() net.Conn {
	near, far := net.Pipe()
	go r.Serve(far)
	r.t.Cleanup(func() { near.Close() })
	return near
}

// get returns the whole reply as text, or the error. Headers come as names and values in turn.
func (r *rig) get(address string, headers ...string) string {
	req, _ := http.NewRequest(http.MethodGet, address, nil)
	for pair := range slices.Chunk(headers, 2) {
		if req.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	reply, err := r.client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return fmt.Sprintln(reply.Status, reply.Header, reply.Trailer, string(body), err)
}

// tunnel returns a connection on which CONNECT has succeeded.
func (r *rig) tunnel(host string) net.Conn { return r.openTunnel(r.connect(), host) }

func (r *rig) openTunnel(conn net.Conn, host string) net.Conn {
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.0\r\n\r\n", host)
	head := make([]byte, len(established))
	if _, err := io.ReadFull(conn, head); err != nil || string(head) != established {
		r.t.Fatalf("CONNECT %s: %q, %v", host, head, err)
	}
	return conn
}

func exchange(conn net.Conn, request string) string {
	go io.WriteString(conn, request) //nolint:errcheck // The reply tells.
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

// site is a server on loopback that is also called example.com, as its certificate says.
type site struct {
	url, host, port string
	network         spec.Network
	hits            atomic.Int64
}

func newSite(t *testing.T, secure bool, handler http.HandlerFunc) *site {
	s := &site{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.hits.Add(1)
		handler(w, req)
	}))
	t.Cleanup(server.Close)
	if secure {
		server.StartTLS()
		s.network.CAFiles = []string{filepath.Join(t.TempDir(), "ca.pem")}
		root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		if err := os.WriteFile(s.network.CAFiles[0], []byte("\ufeff"+strings.ReplaceAll(string(root), "\n", "\r\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	} else {
		server.Start()
	}
	s.url = strings.Replace(server.URL, "127.0.0.1", "example.com", 1)
	_, s.host, _ = strings.Cut(s.url, "://")
	_, s.port, _ = strings.Cut(s.host, ":")
	return s
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func has(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%.600q lacks %q", got, want)
		}
	}
}

func TestOnlyNamedHostsAreReached(t *testing.T) {
	for _, secure := range []bool{false, true} {
		named, other := newSite(t, secure, hello), newSite(t, secure, hello)
		r := newRig(t, Config{Allow: []string{named.host}, Network: named.network})
		has(t, r.get(other.url), "--allow "+other.host+" would allow it")
		r.get(other.url)
		if r.lookups.Load() != 0 || other.hits.Load() != 0 {
			t.Error("a host that no rule names was looked up or reached")
		}
		has(t, r.get(named.url), "200 OK", "hello")
		has(t, fmt.Sprint(r.Drain()), fmt.Sprintf("[{example.com %s false no rule allows it %s 2} {example.com %s true  %s 1}]",
			other.port, other.host, named.port, named.host))
	}
}

func TestAWildcardNeverReachesLoopback(t *testing.T) {
	s := newSite(t, false, hello)
	r := newRig(t, Config{Allow: []string{"*:" + s.port, "*.com:" + s.port, "public:" + s.host}})
	for _, host := range []string{"example.com", "localhost", "127.0.0.1", "[::ffff:127.0.0.1]"} {
		has(t, r.get("http://"+host+":"+s.port), "403", "names its host exactly")
		has(t, r.get("https://"+host+":"+s.port), "names its host exactly")
	}
	if s.hits.Load() != 0 {
		t.Error("the server was reached")
	}
}

func TestATunnelsNameMustMatchItsHost(t *testing.T) {
	s := newSite(t, true, hello)
	for _, config := range []Config{{Allow: []string{s.host}}, {Secrets: []spec.Secret{{Name: "K", Host: s.host, Value: "v"}}}} {
		for _, name := range []string{"other.example", ""} {
			r := newRig(t, config)
			if tls.Client(r.tunnel(s.host), &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() == nil {
				t.Errorf("a handshake for %q succeeded", name)
			}
			if got := r.Drain(); len(got) != 1 || got[0].Allowed || !strings.Contains(got[0].Reason, "TLS server name") {
				t.Errorf("decisions = %v", got)
			}
		}
	}
}

func TestPlainHTTPInATunnelIsHeldToItsHost(t *testing.T) {
	s := newSite(t, false, hello)
	r := newRig(t, Config{Allow: []string{"example.com"}})
	has(t, exchange(r.tunnel(s.host), "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n"), "200 OK", "hello")
	has(t, exchange(r.tunnel(s.host), "GET / HTTP/1.1\r\nHost: other.example\r\n\r\n"), "403", "Host header")
	has(t, exchange(r.tunnel(s.host), "SSH-2.0-x\r\n\r\n"), "400")
}

func TestARuleWithAPortCarriesAnyProtocol(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprintln(conn, "the server speaks first")
			line, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, "got ", line)
			conn.Close()
		}
	}()
	conn := newRig(t, Config{Allow: []string{listener.Addr().String()}}).tunnel(listener.Addr().String())
	greeting, _ := bufio.NewReader(conn).ReadString('\n')
	has(t, greeting+exchange(conn, "ping\n"), "speaks first", "got ping")
}

func TestUploadsAndPipelinedRequestsPass(t *testing.T) {
	s := newSite(t, false, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(w, "<%s|%s|%s>", body, req.Header.Get("Proxy-Authorization"), req.UserAgent())
	})
	has(t, exchange(newRig(t, Config{Allow: []string{s.host}}).connect(), strings.ReplaceAll(
		"POST URL HTTP/1.1\r\nContent-Length: 3\r\nExpect: 100-continue\r\nProxy-Authorization: x\r\n\r\none"+
			"HEAD URL HTTP/1.1\r\n\r\n"+
			"POST URL HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntwo\r\n0\r\n\r\n"+
			"GET URL HTTP/1.0\nUser-Agent: three\n\n", "URL", s.url)), "100 Continue", "<one||>", "<two||>", "<||three>")
}

func TestBadRequestsAreRefused(t *testing.T) {
	r := newRig(t, Config{Allow: []string{"example.com"}})
	for request, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":                   "full URL",
		"GET ftp://example.com/ HTTP/1.1\r\n\r\n":  "scheme",
		"CONNECT 127.1:80 HTTP/1.1\r\n\r\n":        "not a host",
		"nonsense\r\n\r\n":                         "not valid",
		"GET /" + strings.Repeat("a", 2*maxHeader): "larger",
	} {
		has(t, exchange(r.connect(), request), want)
	}
}

func TestConnectionsAndBytesAreCapped(t *testing.T) {
	s := newSite(t, false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		_, _ = w.Write(make([]byte, 100_000))
	})
	r := newRig(t, Config{Allow: []string{s.host}, Network: spec.Network{MaxConnections: 1}})
	has(t, r.get(s.url), "200 OK")
	has(t, r.get(s.url), "403", "max_connections")
	r.Drain()
	has(t, r.get(s.url), "200 OK")

	r = newRig(t, Config{Allow: []string{s.host}, Network: spec.Network{MaxBytes: 50_000}})
	if got := r.get(s.url); len(got) > 51_000 {
		t.Errorf("%d bytes passed", len(got))
	}
	has(t, fmt.Sprint(r.Drain()), "false the run has moved its 50000 bytes")

	for range maxOpen + 1 {
		_, _ = r.connect().Write([]byte("G")) // returns once Serve has counted the connection
	}
	has(t, fmt.Sprint(r.Drain()), "open at once")
}

func TestDenialsCannotCrowdOutWhatWasReached(t *testing.T) {
	s := newSite(t, false, hello)
	r := newRig(t, Config{Allow: []string{s.host}})
	for i := range maxDecisions + 50 {
		r.get(fmt.Sprintf("http://host%d.invalid/", i))
	}
	r.get(s.url)
	if got := r.Drain(); len(got) != maxDecisions+2 || got[maxDecisions].Count != 50 || got[maxDecisions+1].Rule != s.host {
		t.Errorf("%d decisions, ending in %v", len(got), got[len(got)-2:])
	}
}

func TestRedirectsOfTheHostsOwnRequestsAreChecked(t *testing.T) {
	other := newSite(t, false, hello)
	s := newSite(t, false, http.RedirectHandler(other.url, http.StatusFound).ServeHTTP)
	_, err := (&http.Client{Transport: newRig(t, Config{Allow: []string{s.host}})}).Get(s.url) //nolint:bodyclose // There is none.
	if denied, ok := errors.AsType[*Denied](err); !ok || denied.Rule != other.host || other.hits.Load() != 0 {
		t.Errorf("err = %v", err)
	}
}

func TestAnUpstreamProxyCarriesWhatIsAllowed(t *testing.T) {
	plain, secure, direct := newSite(t, false, hello), newSite(t, true, hello), newSite(t, false, hello)
	seen := make(chan string, 10)
	company := newSite(t, false, func(w http.ResponseWriter, req *http.Request) {
		seen <- req.Method + " " + req.Host + " " + req.Header.Get("Proxy-Authorization")
		if req.Method != http.MethodConnect {
			fmt.Fprint(w, "relayed")
		} else if remote, err := net.Dial("tcp", "127.0.0.1:"+secure.port); err == nil {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, established)
			join(conn, remote)
		}
	})
	network := secure.network
	network.Upstream, network.Direct = "http://u:p@127.0.0.1:"+company.port, []string{direct.host}
	r := newRig(t, Config{Allow: []string{"example.com", "*:" + plain.port}, Network: network})
	has(t, r.get(direct.url), "hello")
	has(t, r.get("http://wild.example:"+plain.port), "403")
	has(t, r.get(plain.url), "relayed")
	has(t, r.get(secure.url), "hello")
	has(t, <-seen, "GET "+plain.host+" Basic dTpw")
	has(t, <-seen, "CONNECT "+secure.host+" Basic dTpw")
}

func TestAWebSocketUpgradePasses(t *testing.T) {
	s := newSite(t, false, func(w http.ResponseWriter, req *http.Request) {
		conn, in, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", req.Header.Get("Upgrade"))
		frame, _ := in.ReadString('\n')
		fmt.Fprint(conn, "got ", frame)
	})
	conn := newRig(t, Config{Allow: []string{"example.com"}}).tunnel(s.host)
	has(t, exchange(conn, "GET / HTTP/1.1\r\nHost: example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nframe\n"), " 101 ", "got frame")
}
