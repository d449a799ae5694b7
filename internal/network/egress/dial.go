package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"
)

// dialAuthority is the transport's only way to a host.
func (p *Proxy) dialAuthority(ctx context.Context, _, authority string) (net.Conn, error) {
	to, err := parseTarget(authority, 0)
	if err != nil {
		return nil, err
	}
	rule, err := p.admit(to)
	if err != nil {
		return nil, err
	}
	return p.dial(ctx, rule, to)
}

func (p *Proxy) dial(ctx context.Context, rule Rule, to target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addresses, err := p.resolve(ctx, rule, to)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	switch {
	case !p.relayed(to):
		conn, err = dialFirst(ctx, addresses, to.port)
	case rule.exact:
		conn, err = p.dialThrough(ctx, to)
	default: // Under a wildcard the code picks the name, so the upstream must not resolve it again.
		conn, err = p.dialThrough(ctx, target{addresses[0].String(), to.port})
	}
	if err != nil {
		return nil, err
	}
	return p.meter(conn, to), nil
}

// resolve counts a connection and returns the target's checked addresses. They
// are none for an exact rule's host that only the upstream proxy can resolve.
func (p *Proxy) resolve(ctx context.Context, rule Rule, to target) ([]netip.Addr, error) {
	if limit := p.config.Network.MaxConnections; p.dials.Add(1) > int64(limit) {
		return nil, deny(to, fmt.Sprintf("the run has made its %d connections (network.max_connections)", limit), "")
	}
	if err := p.spend(to, 0); err != nil {
		return nil, err
	}
	addresses := p.addresses(ctx, to.host)
	if len(addresses) == 0 && (!rule.exact || !p.relayed(to)) {
		return nil, fmt.Errorf("the name %s does not resolve", to.host)
	}
	return addresses, checkAddresses(rule, to, addresses)
}

// addresses drops the resolver's error, which would tell the code this machine's name server.
func (p *Proxy) addresses(ctx context.Context, host string) []netip.Addr {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}
	}
	if isLocalhost(host) { // RFC 6761, 6.3: never asked of a name server
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	addresses, _ := p.lookup(ctx, "ip", host)
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses
}

// IsPrivate says that a host has a loopback or private address.
func (p *Proxy) IsPrivate(ctx context.Context, host string) bool {
	return slices.ContainsFunc(p.addresses(ctx, host), func(address netip.Addr) bool { return classify(address) == private })
}

// dialFirst tries the addresses in order, and leaves time for the later ones.
func dialFirst(ctx context.Context, addresses []netip.Addr, port int) (net.Conn, error) {
	var first error
	dialer := net.Dialer{Timeout: dialTimeout / time.Duration(min(len(addresses), 4))}
	for _, address := range addresses {
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, uint16(port)).String())
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func parseUpstream(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	upstream, err := url.Parse(text)
	if err != nil || upstream.Hostname() == "" || upstream.Scheme != "http" && upstream.Scheme != "https" {
		// The text may hold a password, so the error does not repeat it.
		return nil, errors.New("the upstream proxy must be a URL such as http://proxy.example.com:3128")
	}
	if upstream.Port() == "" {
		upstream.Host = target{upstream.Hostname(), defaultPort(upstream.Scheme)}.String()
	}
	return upstream, nil
}

// relayed says that a target is reached by way of the upstream proxy.
func (p *Proxy) relayed(to target) bool { return p.upstream != nil && !p.direct.names(to) }

// dialRelay connects to the upstream proxy, which the operator chose.
func (p *Proxy) dialRelay(ctx context.Context, network, address string) (net.Conn, error) {
	to, _ := parseTarget(address, 0)
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return p.meter(conn, to), nil
}

// dialThrough opens a tunnel through the upstream proxy.
func (p *Proxy) dialThrough(ctx context.Context, to target) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if p.upstream.Scheme == "https" {
		dial = (&tls.Dialer{Config: p.transport.TLSClientConfig}).DialContext
	}
	conn, err := dial(ctx, "tcp", p.upstream.Host)
	if err != nil {
		return nil, fmt.Errorf("reach the upstream proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	if user := p.upstream.User; user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	head := bufio.NewReader(io.LimitReader(conn, maxHeader))
	var reply *http.Response
	if err = req.Write(conn); err == nil {
		reply, err = http.ReadResponse(head, req) //nolint:bodyclose // The body is the tunnel.
	}
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("open a tunnel through the upstream proxy: %w", err)
	}
	return &replayed{conn, io.MultiReader(io.LimitReader(head, int64(head.Buffered())), conn)}, nil
}

// spend counts bytes against the run's cap.
func (p *Proxy) spend(to target, n int) error {
	if limit := p.config.Network.MaxBytes; p.bytes.Add(int64(n)) > limit {
		return deny(to, fmt.Sprintf("the run has moved its %d bytes (network.max_bytes)", limit), "")
	}
	return nil
}

// metered is a connection to the outside. It ends with the proxy or at the cap.
type metered struct {
	net.Conn
	proxy   *Proxy
	to      target
	release func() bool
	capped  sync.Once
}

func (p *Proxy) meter(conn net.Conn, to target) net.Conn {
	return &metered{Conn: conn, proxy: p, to: to, release: context.AfterFunc(p.life, func() { conn.Close() })}
}

func (m *metered) spend(n int) error {
	err := m.proxy.spend(m.to, n)
	if err != nil {
		m.capped.Do(func() { m.proxy.record(decide(m.to, Rule{}, err), 1) })
	}
	return err
}

func (m *metered) Read(data []byte) (int, error) {
	n, err := m.Conn.Read(data)
	if n > 0 {
		if err := m.spend(n); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (m *metered) Write(data []byte) (int, error) {
	if err := m.spend(len(data)); err != nil {
		return 0, err
	}
	return m.Conn.Write(data)
}

func (m *metered) CloseWrite() error { return closeWrite(m.Conn) }

func (m *metered) Close() error {
	m.release()
	return m.Conn.Close()
}

// replayed is a connection of which some bytes have been read ahead.
type replayed struct {
	net.Conn
	reader io.Reader
}

func (r *replayed) Read(data []byte) (int, error) { return r.reader.Read(data) }
func (r *replayed) CloseWrite() error             { return closeWrite(r.Conn) }

// closeWrite tells the peer that nothing more will come.
func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
