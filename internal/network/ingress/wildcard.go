package ingress

import (
	"errors"
	"net"
	"net/url"
	"strings"
)

// Wildcard is where previews are: each has a label in place of the star of SCHEME://*.DOMAIN:PORT.
type Wildcard struct{ Scheme, Domain, Port string }

// Localhost is the domain whose names browsers resolve to their own machine.
const Localhost = "localhost"

// ParseWildcard reads a URL such as https://*.preview.example.com. The
// page is the URL of Glovebox's own page, and may be empty.
func ParseWildcard(text, page string) (Wildcard, error) {
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil {
		u = &url.URL{}
	}
	domain, starred := strings.CutPrefix(u.Hostname(), "*.")
	w := Wildcard{u.Scheme, domain, u.Port()}
	own, err := url.Parse(strings.ToLower(page))
	switch {
	case !starred || domain == "" || strings.Trim(domain, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" || strings.HasSuffix(domain, ".") ||
		(u.Scheme != "http" && u.Scheme != "https") || u.String() != u.Scheme+"://"+u.Host:
		return w, errors.New("must be a scheme and a wildcard host, such as https://*.preview.example.com")
	case u.Scheme == "http" && !IsLocal(domain):
		return w, errors.New("must be https unless it is under localhost, since over plain HTTP a browser does not say which page sent a request")
	case err == nil && own.Scheme == "http" && domain != Localhost && lastTwoLabels(own.Hostname()) == lastTwoLabels(domain):
		return w, errors.New("shares a domain with a server.public_url that is plain HTTP, where a preview could replace the sign-in cookie; use https or another domain")
	}
	return w, nil
}

func lastTwoLabels(host string) string {
	labels := strings.Split(host, ".")
	return strings.Join(labels[max(0, len(labels)-2):], ".")
}

// IsLocal reports whether a host name or an address means the machine of whoever uses it.
func IsLocal(host string) bool {
	return host == Localhost || strings.HasSuffix(host, "."+Localhost) || net.ParseIP(host).IsLoopback()
}

// Origin returns the URL, with no path, of the preview with this label.
func (w Wildcard) Origin(label string) string {
	return strings.TrimSuffix(w.Scheme+"://"+label+"."+w.Domain+":"+w.Port, ":")
}

// Label returns what a Host header has in place of the star. The port does not
// count, since a proxy or another server of the fleet may have a different one.
func (w Wildcard) Label(host string) (string, bool) {
	host, _, _ = strings.Cut(strings.ToLower(host), ":")
	return strings.CutSuffix(strings.TrimSuffix(host, "."), "."+w.Domain)
}
