package egress

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/glovebox/glovebox/internal/spec"
)

// RoundTrip sends one request under the proxy's rules, with placeholders
// replaced and the reply redacted. An http.Client calls it again for each
// redirect, so those are checked too. A refusal is a *Denied.
func (p *Proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := p.roundTrip(req)
	if err != nil && req.Body != nil {
		req.Body.Close()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the host closed the connection without an answer (%w)", err)
	}
	return reply, err
}

func targetOf(req *http.Request) (target, error) {
	port := defaultPort(req.URL.Scheme)
	if port == 0 {
		return target{}, fmt.Errorf("the scheme %.20q is not http or https", req.URL.Scheme)
	}
	return parseTarget(req.URL.Host, port)
}

func (p *Proxy) roundTrip(req *http.Request) (reply *http.Response, err error) {
	to, err := targetOf(req)
	if err != nil {
		return nil, err
	}
	rules, entry := p.access.about(to), new(spec.HTTPRequest)
	if !isApproved(req) && (rules.reads() || p.config.Inspect == nil && len(p.secretsFor(to)) > 0) {
		var done func(*http.Response, error)
		entry, done = p.recordRequest(req, to)
		defer func() { done(reply, err) }()
	}
	rule, err := p.admit(to)
	if err == nil {
		err = checkHostHeader(req.Host, to)
	}
	body := &wholeBody{req: req, buffered: &p.access.buffered}
	defer body.release()
	var v verdict
	if err == nil && rules.reads() {
		req.Trailer = nil
		v, err = rules.judge(req, body)
	}
	if err == nil && v.ask && !isApproved(req) {
		if req, err = p.underMore(req, entry); !isApproved(req) {
			if reply, err = p.hold(req, to, body, entry); !isDenied(err) {
				return reply, err
			}
		}
	}
	// A connection is opened under the host's widest rule, which may not be this request's.
	if err == nil && v.by != nil && rule.exact && !v.by.exact {
		err = checkAddresses(v.by.Rule, to, p.addresses(req.Context(), to.host))
	}
	if err != nil {
		p.recordDenial(decide(to, rule, err))
		return nil, err
	}
	if reply, err = p.attempt(req, rule, to); err == nil && rules.reads() && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body.Close()
		return nil, errors.New("the host changed to another protocol, which would pass the rules about its requests unread")
	}
	return reply, err
}

// underMore marks a request as approved, if a reviewer has allowed more like it.
func (p *Proxy) underMore(req *http.Request, entry *spec.HTTPRequest) (*http.Request, error) {
	approval := p.covering(req)
	if approval == "" {
		return req, nil
	}
	p.change(func() { entry.Decision, entry.Approval = spec.Approved, approval })
	return Approved(req), (*p.holder.Load()).UseMore(req.Context(), approval, spec.HTTPRequest{Method: entry.Method, URL: entry.URL})
}

// attempt sends a request that may go.
func (p *Proxy) attempt(req *http.Request, rule Rule, to target) (reply *http.Response, err error) {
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
		addresses, err := p.resolve(req.Context(), rule, to)
		if err != nil {
			return nil, err
		}
		transport, req = p.relay, onBehalfOf(req, &route{to, rule, addresses})
	}
	if isApproved(req) { // net/http repeats some requests by itself, but only on a connection that it has used before
		transport = transport.Clone()
		transport.DisableKeepAlives = true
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
