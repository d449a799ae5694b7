package ingress

import (
	"net/http"
	"slices"
	"strings"
)

// SessionCookie and PreviewCookie are the names of Glovebox's own cookies. Over
// HTTPS they start with HostPrefix, and a browser then lets no other host set them.
const (
	SessionCookie = "glovebox_session"
	PreviewCookie = "glovebox_preview"
	HostPrefix    = "__Host-"
)

func isOurCookie(cookie string) bool {
	// A browser sends the cookie "=a=b", which has no name, as "a=b".
	name, _, _ := strings.Cut(strings.TrimLeft(cookie, "= \t"), "=")
	name = strings.TrimPrefix(strings.TrimSpace(name), HostPrefix)
	return name == SessionCookie || name == PreviewCookie
}

// hideOurCookies takes Glovebox's cookies out of a request, and leaves the others as they were written.
func hideOurCookies(h http.Header) {
	kept := slices.DeleteFunc(strings.Split(strings.Join(h["Cookie"], "; "), ";"), isOurCookie)
	if h.Del("Cookie"); len(kept) > 0 && kept[0] != "" {
		h.Set("Cookie", strings.TrimSpace(strings.Join(kept, ";")))
	}
}

// protectOurCookies keeps an answer from replacing or clearing Glovebox's cookies.
func protectOurCookies(h http.Header) {
	h["Set-Cookie"] = slices.DeleteFunc(h["Set-Cookie"], isOurCookie)
	h.Del("Clear-Site-Data") // it clears the cookies of the whole registered domain
}

// farReaching are the beginnings of the headers that outlast their answer in a
// browser, or that command a proxy or a cache in front of Glovebox.
var farReaching = []string{
	"Alt-Svc", "Strict-Transport-Security", "Public-Key-Pins", "Expect-Ct", "Nel", "Report-To", "Service-Worker-Allowed",
	"Use-As-Dictionary", "Accept-Ch", "Critical-Ch", "Set-Login", "Secure-Session-", "Sec-Session-",
	"X-Accel-", "X-Sendfile", "X-Lighttpd-", "X-Litespeed-", "X-Reproxy-", "Surrogate-", "Edge-Control", "Expires", "Glovebox-",
}

// dropHeaders removes the headers whose names start with one of these.
func dropHeaders(h http.Header, beginnings ...string) {
	for name := range h {
		if slices.ContainsFunc(beginnings, func(beginning string) bool { return strings.HasPrefix(name, beginning) }) {
			delete(h, name)
		}
	}
}

// confine removes the far-reaching headers, and has every cache follow cacheControl.
func confine(h http.Header, cacheControl string) {
	dropHeaders(h, farReaching...)
	for name := range h {
		if strings.HasSuffix(name, "-Cache-Control") { // RFC 9213: a CDN obeys its own before the general one
			delete(h, name)
		}
	}
	h.Set("Cache-Control", cacheControl)
}
