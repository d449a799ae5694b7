package egress

import (
	"context"
	"net"
	"net/http"
)

// dialInside returns a connection to a server in the sandbox, if the target is one that no rule names.
// Nothing leaves the sandbox that way, so it is no decision for the record.
func (p *Proxy) dialInside(to target) net.Conn {
	if p.config.Inside == nil || !isLoopback(to.host) && to.host != "0.0.0.0" {
		return nil
	}
	if rule, err := p.admit(to); err == nil && rule.exact {
		return nil
	}
	conn, err := p.config.Inside(to.port)
	if err != nil {
		return nil
	}
	return conn
}

// roundTripInside is RoundTrip, for a client in the sandbox that may be asking for a server beside it.
func (p *Proxy) roundTripInside(req *http.Request) (*http.Response, error) {
	var own net.Conn
	if to, err := parseTarget(req.URL.Host, defaultPort(req.URL.Scheme)); err == nil {
		own = p.dialInside(to)
	}
	if own == nil {
		return p.RoundTrip(req)
	}
	once := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return own, nil },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 4 * maxHeader,
	}
	reply, err := once.RoundTrip(req)
	if err != nil {
		own.Close()
	}
	return reply, err
}
