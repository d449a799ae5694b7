// Package ingress carries HTTP, WebSocket and plain TCP to a server inside a
// sandbox. That server is untrusted: it is shown none of Glovebox's credentials,
// and its answers lose the headers that would reach beyond its own pages.
package ingress

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
)

// maxHeaderBytes bounds the memory that the headers of one answer can take.
const maxHeaderBytes = 256 << 10

// DialFunc connects to one port of one sandbox.
type DialFunc func(context.Context) (net.Conn, error)

// Rules are the changes that one way in makes to a request and to its answer.
type Rules interface {
	Request(*httputil.ProxyRequest)
	Answer(*http.Response)
}

// Transport returns a transport that gives each request a connection of its own. An open connection
// keeps a sandbox from being frozen, and a new one costs only a round trip on its stream.
func Transport(dial DialFunc) *http.Transport {
	return &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// Proxy passes a request on, with this path in its escaped form, and streams the
// answer back. It returns an error only before it has written.
func Proxy(w http.ResponseWriter, r *http.Request, path string, transport http.RoundTripper, rules Rules) (failure error) {
	// Without this, the first byte of the answer would discard the rest of the request.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no telling
	w.Header()["Content-Type"] = nil                     // or the server would guess one
	proxy := httputil.ReverseProxy{
		FlushInterval: -1, BufferPool: &buffers, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &url.URL{Scheme: "http", Host: "localhost"}
			SetTarget(r.Out.URL, path, r.In.URL)
			r.Out.Header.Del("Expect") // our own server answers it
			rules.Request(r)
		},
		// ReverseProxy relays interim answers such as 103 through a hook in the
		// context, past the rules. The original context has no such hook.
		Transport: roundTripFunc(func(out *http.Request) (*http.Response, error) {
			return transport.RoundTrip(out.WithContext(r.Context()))
		}),
		ModifyResponse: func(answer *http.Response) error { rules.Answer(answer); return nil },
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	proxy.ServeHTTP(w, r)
	return failure
}

// RawPath returns a request's path as the client wrote it. EscapedPath would
// encode it anew if it has a character such as "|", and turn "%2F" into "/".
func RawPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

// SetTarget makes a request to u ask for exactly this escaped path, with the query
// of the original. ReverseProxy by itself drops the parameters that it cannot parse.
func SetTarget(u *url.URL, path string, original *url.URL) {
	u.Path, _ = url.PathUnescape(path) // the server has parsed it once
	u.RawPath, u.RawQuery, u.ForceQuery = path, original.RawQuery, original.ForceQuery
	if !strings.HasPrefix(path, "//") { // which in Opaque would be taken for a host
		u.Opaque = path
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// bufferPool holds buffers that are large enough for a whole frame of a sandbox's stream.
type bufferPool struct{ pool sync.Pool }

const bufferSize = 128 << 10

var buffers bufferPool

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
