package ingress

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
)

// Browser is the rules for a port that browsers reach on a host name other than Glovebox's page,
// or at least on another port. Browsers share cookies between the ports of a host.
type Browser struct{}

// Request hides Glovebox's cookies, and leaves the rest as it came.
func (Browser) Request(r *httputil.ProxyRequest) {
	hideOurCookies(r.Out.Header)
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} { // ReverseProxy has removed them
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

// Answer keeps the code from replacing or clearing Glovebox's cookies.
func (Browser) Answer(answer *http.Response) { protectOurCookies(answer.Header) }

// Preview is the rules for a port that has a host name of its own. That name may be
// of one site with Glovebox's page and with other previews, which browsers keep less apart.
type Preview struct {
	// Scheme is the one that the browser used.
	Scheme string
	// TokenPrefix is how Glovebox's tokens begin. Any other Authorization is the code's own.
	TokenPrefix string
}

// Request hides Glovebox's credentials, and says where the browser believes that it is.
func (p Preview) Request(r *httputil.ProxyRequest) {
	h := r.Out.Header
	hideOurCookies(h)
	dropHeaders(h, "Glovebox-")
	h["Authorization"] = slices.DeleteFunc(h["Authorization"], func(value string) bool { return strings.Contains(value, p.TokenPrefix) })
	h.Set("X-Forwarded-Host", r.In.Host)
	h.Set("X-Forwarded-Proto", p.Scheme)
}

// Answer keeps an answer's effects to its own host, and other pages away from it.
func (Preview) Answer(answer *http.Response) {
	keepToHost(answer.Header)
	Isolate(answer.Header)
}

func keepToHost(h http.Header) {
	// Each use of a cached copy is asked about first, so it ends with the link.
	confine(h, "private, no-cache")
	protectOurCookies(h)
	for i, cookie := range h["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			name, _, _ := strings.Cut(attribute, "=")
			return strings.EqualFold(strings.TrimSpace(name), "domain")
		})
		h["Set-Cookie"][i] = strings.Join(parts[:1+len(attributes)], ";")
	}
}

// Isolate keeps other origins from framing or embedding an answer, and from scripting its window.
func Isolate(h http.Header) {
	h.Add("Content-Security-Policy", "frame-ancestors 'self'") // beside the code's own policy, since each must hold
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Origin-Agent-Cluster", "?1") // turns document.domain off
}

// errOtherOrigin says that a browser sent a request on behalf of another origin's page.
var errOtherOrigin = errors.New("the request comes from a page of another origin")

// CheckOrigin refuses what a browser sends for another origin's page, whatever the method.
// SameSite cookies do not stop a page of the same site, and a GET can open a WebSocket.
func CheckOrigin(r *http.Request) error {
	asUnsafe := *r // the library lets every GET through
	asUnsafe.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&asUnsafe) != nil {
		return errOtherOrigin
	}
	return nil
}
