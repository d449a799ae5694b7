package egress

import (
	"errors"
	"fmt"
	"net/http"
)

// RoundTrip sends one request under the proxy's rules, with placeholders
// replaced and the reply redacted. An http.Client calls it again for each
// redirect, so those are checked too. A refusal is a *Denied.
func (p *Proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := p.roundTrip(req)
	if err != nil && req.Body != nil {
		req.Body.Close()
	}
	return reply, err
}

func (p *Proxy) roundTrip(req *http.Request) (reply *http.Response, err error) {
	port := defaultPort(req.URL.Scheme)
	if port == 0 {
		return nil, fmt.Errorf("the scheme %.20q is not http or https", req.URL.Scheme)
	}
	to, err := parseTarget(req.URL.Host, port)
	if err != nil {
		return nil, err
	}
	rule, err := p.admit(to)
	if err == nil {
		err = checkHostHeader(req.Host, to)
	}
	if err != nil {
		p.recordDenial(decide(to, rule, err))
		return nil, err
	}
	revise, err := p.recordAttempt(to, rule)
	if err != nil {
		return nil, err
	}
	send := func(req *http.Request) (*http.Response, error) { return p.send(req, rule, to) }
	if p.config.Inspect != nil {
		reply, err = p.config.Inspect(req, send)
	} else {
		reply, err = send(req)
	}
	if err != nil {
		revise(err)
	}
	return reply, err
}

// checkHostHeader keeps a request from reaching another site on the same server.
func checkHostHeader(header string, to target) error {
	if named, err := parseTarget(header, to.port); header != "" && (err != nil || named != to) {
		return deny(to, "the Host header names another host", "")
	}
	return nil
}

func (p *Proxy) send(req *http.Request, rule Rule, to target) (*http.Response, error) {
	transport := p.transport
	// Company proxies tend to refuse a tunnel to port 80.
	if req.URL.Scheme == "http" && rule.relaysName() && p.relayed(to) {
		if _, err := p.resolve(req.Context(), rule, to); err != nil {
			return nil, err
		}
		transport, req = p.relay, onBehalfOf(req, to, rule)
	}
	secrets := p.secretsFor(to)
	if len(secrets) == 0 {
		return transport.RoundTrip(req)
	}
	filled, hide, err := p.fill(req, to, secrets)
	if err != nil {
		return nil, err
	}
	reply, err := transport.RoundTrip(filled)
	if err != nil {
		return nil, hide.error(err)
	}
	clean, err := hide.reply(reply, func(n int) error { return p.spend(to, n) })
	if err != nil {
		reply.Body.Close()
		return nil, err
	}
	clean.Request = req
	return clean, nil
}

func defaultPort(scheme string) int {
	switch scheme {
	case "http":
		return 80
	case "https":
		return 443
	}
	return 0
}

func isDenied(err error) bool {
	_, denied := errors.AsType[*Denied](err)
	return denied
}
