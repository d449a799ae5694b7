package ingress

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// API is the rules for a port that is served below a path of Glovebox's own origin.
type API struct {
	// Prefix is that path, with no slash at its end.
	Prefix string
	Port   int
}

// Request removes the caller's credentials, which were all meant for our origin.
func (a API) Request(r *httputil.ProxyRequest) {
	dropHeaders(r.Out.Header, "Authorization", "Cookie", "Glovebox-")
	r.Out.Host = "localhost:" + strconv.Itoa(a.Port) // development servers refuse other names
}

// Answer leaves an answer that can be read, and can do nothing else on our origin.
func (a API) Answer(answer *http.Response) {
	h := answer.Header
	confine(h, "no-store")
	dropHeaders(h, "Set-Cookie", "Clear-Site-Data", "Access-Control-", "Content-Security-Policy", "Reporting-Endpoints", "Refresh", "Www-Authenticate")
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")

	// A client follows a redirect with its token, so the code could have it call any of our routes.
	if location := h.Get("Location"); location != "" {
		h.Del("Location")
		if path, ok := a.samePort(answer.Request.URL, location); ok {
			h.Set("Location", a.Prefix+path)
		} else {
			h.Set("Glovebox-Location", location)
		}
	}
}

// samePort returns the path and query that a redirect leads to, if it stays on the port.
func (a API) samePort(from *url.URL, location string) (string, bool) {
	port := strconv.Itoa(a.Port)
	base := url.URL{Scheme: "http", Host: "localhost:" + port, Path: from.Path, RawPath: from.RawPath}
	to, err := base.Parse(location)
	if err != nil || to.Scheme != "http" || to.Port() != port || !IsLocal(to.Hostname()) {
		return "", false
	}
	// Some clients read "%2e%2e" as "..", and a backslash as a slash.
	if slices.Contains(strings.Split(strings.ReplaceAll(to.Path, `\`, "/"), "/"), "..") {
		return "", false
	}
	return to.RequestURI(), true
}
