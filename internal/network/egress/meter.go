package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync"
	"sync/atomic"
)

// spend counts bytes against the run's cap.
func (p *Proxy) spend(to target, n int) error {
	if limit := p.config.Network.MaxBytes; p.bytes.Add(int64(n)) > limit {
		return deny(to, fmt.Sprintf("the run has moved its %d bytes (network.max_bytes)", limit), "")
	}
	return nil
}

// route is the host that a connection serves, and the rule that allowed it.
type route struct {
	to   target
	rule Rule
	// addresses are those that the host had when it was last resolved.
	addresses []netip.Addr
}

// metered is a connection to the outside, whose bytes are counted and
// recorded. It ends with the proxy or at the cap.
type metered struct {
	net.Conn
	proxy *Proxy
	// route is nil for a connection to the upstream proxy that has carried no request yet.
	route   atomic.Pointer[route]
	release func() bool
	closed  func() error
	capped  sync.Once
}

// meter must be called between beginOutside and its done, so that Close waits for the connection too.
func (p *Proxy) meter(conn net.Conn, serves *route) net.Conn {
	p.outside.Add(1)
	m := &metered{Conn: conn, proxy: p, closed: sync.OnceValue(func() error {
		defer p.outside.Done()
		return conn.Close()
	})}
	m.route.Store(serves)
	m.release = context.AfterFunc(p.life, func() { _ = m.closed() })
	return m
}

// onBehalfOf has a request's bytes recorded under its own host, on whichever
// connection to the upstream proxy it gets. Those serve many hosts in turn.
func onBehalfOf(req *http.Request, serves *route) *http.Request {
	return req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if secure, ok := got.Conn.(*tls.Conn); ok {
			got.Conn = secure.NetConn()
		}
		got.Conn.(*metered).route.Store(serves)
	}}))
}

// count must succeed before bytes are passed on.
func (m *metered) count(n int) error {
	serves := m.route.Load()
	if serves == nil {
		return nil // the TLS handshake with the upstream proxy
	}
	if err := cmp.Or(m.proxy.spend(serves.to, n), m.proxy.restriction.Load().checkRoute(serves)); err != nil {
		m.capped.Do(func() { m.proxy.recordDenial(decide(serves.to, Rule{}, err)) })
		return err
	}
	return m.proxy.recordTraffic(serves.to, serves.rule)
}

func (m *metered) Read(data []byte) (int, error) {
	n, err := m.Conn.Read(data)
	if n > 0 {
		if err := m.count(n); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (m *metered) Write(data []byte) (int, error) {
	if err := m.count(len(data)); err != nil {
		return 0, err
	}
	return m.Conn.Write(data)
}

func (m *metered) CloseWrite() error { return closeWrite(m.Conn) }

func (m *metered) Close() error {
	m.release()
	return m.closed()
}
