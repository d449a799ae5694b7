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

// beginOutside starts a lookup or a dial. Close cancels it, and waits until done is called.
func (p *Proxy) beginOutside(ctx context.Context) (_ context.Context, done func(), _ error) {
	if err := p.whileOpen(func() { p.outside.Add(1) }); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	stop := context.AfterFunc(p.life, cancel)
	return ctx, func() { stop(); cancel(); p.outside.Done() }, nil
}

func (p *Proxy) dial(ctx context.Context, rule Rule, to target) (net.Conn, error) {
	ctx, done, err := p.beginOutside(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	addresses, err := p.resolve(ctx, rule, to)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	switch {
	case !p.relayed(to):
		conn, err = dialFirst(ctx, addresses, to.port)
	case rule.relaysName():
		conn, err = p.dialThrough(ctx, to)
	default: // Under a wildcard the code picks the name, so the upstream must not resolve it again.
		conn, err = p.dialThrough(ctx, target{addresses[0].String(), to.port})
	}
	if err != nil {
		return nil, err
	}
	return p.meter(conn, &route{to, rule, addresses}), nil
}

// resolve counts a connection and returns the target's checked addresses. They
// are none for a named host that only the upstream proxy can resolve.
func (p *Proxy) resolve(ctx context.Context, rule Rule, to target) ([]netip.Addr, error) {
	if limit := p.config.Network.MaxConnections; p.dials.Add(1) > int64(limit) {
		return nil, deny(to, fmt.Sprintf("the run has made its %d connections (network.max_connections)", limit), "")
	}
	if err := p.spend(to, 0); err != nil {
		return nil, err
	}
	addresses := p.addresses(ctx, to.host)
	if len(addresses) == 0 && !p.relayed(to) {
		return nil, fmt.Errorf("the name %s does not resolve", to.host)
	} else if len(addresses) == 0 && !rule.relaysName() {
		return nil, fmt.Errorf("the name %s does not resolve here, which a wildcard needs; a rule with that exact name leaves it to the upstream proxy", to.host)
	}
	return addresses, cmp.Or(checkAddresses(rule, to, addresses), p.restriction.Load().checkAddresses(to, addresses))
}

// addresses drops the resolver's error, which would tell the code this machine's name server.
func (p *Proxy) addresses(ctx context.Context, host string) []netip.Addr {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}
	}
	if isLocalhost(host) { // RFC 6761, 6.3: never asked of a name server
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	ctx, done, err := p.beginOutside(ctx)
	if err != nil {
		return nil
	}
	defer done()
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
	ctx, done, err := p.beginOutside(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return p.meter(conn, nil), nil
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
	return &bufferedConn{conn, io.MultiReader(io.LimitReader(head, int64(head.Buffered())), conn)}, nil
}
