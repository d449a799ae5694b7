package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
)

// forwardedHeader marks a request that came from another server, so that none goes
// round in a circle. It grants nothing: each server checks the caller's own token.
const forwardedHeader = "Glovebox-Forwarded"

const peerTimeout = 5 * time.Second

// peerTransport takes no proxy from the environment, since it carries callers' tokens.
func peerTransport() *http.Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: peerTimeout}).DialContext, TLSHandshakeTimeout: peerTimeout,
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
}

// Forward has the server that owns a kept sandbox answer an authenticated request
// for it. It returns false, and does nothing, unless that is another server.
func (s *Server) Forward(w http.ResponseWriter, r *http.Request, sandboxID string) bool {
	owner := s.Sandboxes.OtherOwner(r.Context(), runs.CallerOf(r.Context()), sandboxID)
	if owner == "" {
		return false
	}
	if b := bodyOf(r); b.read == 0 && r.ContentLength != 0 { // it only passes through
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(b.source)
	}
	unreachable := func(why string) error {
		return huma.Error502BadGateway(fmt.Sprintf("sandbox %s is held by another Glovebox process, %s", sandboxID, why))
	}
	peers, err := s.Store.Peers(r.Context())
	i := slices.IndexFunc(peers, func(p store.Peer) bool { return p.Owner == owner && p.URL != "" })
	switch {
	case err != nil:
		s.Fail(w, err)
	case i < 0:
		s.Fail(w, unreachable("which has given no address; if it is a server, set its server.peer_url"))
	case r.Header.Get(forwardedHeader) != "":
		s.Fail(w, unreachable("whose address leads to a different server; correct its server.peer_url"))
	default:
		s.proxy(peers[i], func(w http.ResponseWriter, r *http.Request, err error) {
			if !errors.As(err, new(huma.StatusError)) && r.Context().Err() == nil { // those two are the client's doing
				s.Log.Error("forward a call", "peer", peers[i].URL, "error", err)
				err = unreachable("which did not answer; the call may or may not have been carried out")
			}
			s.Fail(w, err)
		}, w).ServeHTTP(w, r)
	}
	return true
}

func (s *Server) proxy(peer store.Peer, failed func(http.ResponseWriter, *http.Request, error), w http.ResponseWriter) http.Handler {
	return &httputil.ReverseProxy{
		Transport: s.peers, ErrorHandler: failed, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		Rewrite: func(r *httputil.ProxyRequest) {
			addressTo(r.Out, peer)
			ingress.SetTarget(r.Out.URL, ingress.RawPath(r.In.URL), r.In.URL)
		},
		ModifyResponse: func(*http.Response) error { clear(w.Header()); return nil }, // the peer has set the same ones
	}
}

// addressTo leaves Host as the caller gave it, for the peer's checks of origin.
func addressTo(r *http.Request, peer store.Peer) {
	if u, err := url.Parse(peer.URL); err == nil { // the peer has checked it
		r.URL.Scheme, r.URL.Host = u.Scheme, u.Host
	}
	r.Header.Set(forwardedHeader, "1")
}

// Broadcast repeats a request, with this body, to every other server, and drops their answers.
func (s *Server) Broadcast(r *http.Request, body []byte) {
	if r.Header.Get(forwardedHeader) != "" {
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), peerTimeout)
	defer cancel()
	peers, _ := s.Store.Peers(ctx) // as good as none that answer
	var all sync.WaitGroup
	for _, peer := range peers {
		if alive, _ := s.Store.Alive(ctx, peer.Owner); !alive || peer.URL == "" || peer.Owner == s.Store.Owner() {
			continue // a dead server's address may be anyone's by now
		}
		all.Go(func() {
			out := r.Clone(ctx)
			out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			addressTo(out, peer)
			if answer, err := s.peers.RoundTrip(out); err == nil {
				answer.Body.Close()
			}
		})
	}
	all.Wait()
}
