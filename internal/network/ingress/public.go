package ingress

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
)

// Public is the rules for a port that has a host name of its own and takes no cookie of ours.
// Whoever knows the name can use the port, so other pages may frame it and call it.
type Public struct {
	Preview
	// Host, if set, is what the server inside is told that it was called by.
	Host string
	// Secrets are credentials of Glovebox's, or their beginnings. No header that has one reaches the code.
	Secrets []string
}

// Request hides Glovebox's credentials, and says where the client believes that it is.
func (p Public) Request(r *httputil.ProxyRequest) {
	p.Preview.Request(r)
	for name, values := range r.Out.Header {
		r.Out.Header[name] = slices.DeleteFunc(values, func(value string) bool {
			return slices.ContainsFunc(p.Secrets, func(secret string) bool { return strings.Contains(value, secret) })
		})
	}
	if p.Host != "" {
		r.Out.Host = p.Host
	}
}

// Answer keeps an answer's effects to its own host.
func (Public) Answer(answer *http.Response) {
	keepToHost(answer.Header)
	answer.Header.Set("Origin-Agent-Cluster", "?1") // turns document.domain off
}
