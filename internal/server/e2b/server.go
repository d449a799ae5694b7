// Package e2b is the entrance for E2B's SDKs. It translates their calls onto kept
// sandboxes, and confines nothing itself. No part of it runs inside a sandbox.
package e2b

import (
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/server/api"
)

// server answers both of the SDKs' URLs. Its API has the services, and the limits on clients.
type server struct {
	*api.Server
	mux    *http.ServeMux
	grants grants
	// ports is where the sandboxes' ports are. Its zero value means *.localhost.
	ports ingress.Wildcard
	// creating has the creations with an idempotency key that are under way.
	creating singleflight.Group
}

// idleTimeout is longer than the five minutes for which Python's SDK keeps an idle connection.
// It does not send a call again if that has crossed with our closing of the connection.
const idleTimeout = 6 * time.Minute

// New returns a server with all the routes.
func New(main *api.Server, ports ingress.Wildcard) *http.Server {
	s := &server{Server: main, mux: http.NewServeMux(), ports: ports}
	s.lifecycleRoutes()
	s.processRoutes()
	s.fileRoutes()
	s.interpreterRoutes()
	listening := api.HTTPServer(s)
	listening.IdleTimeout = idleTimeout
	return listening
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if port := s.portHandler(r); port != nil {
		s.ServeUnbounded(w, r, port)
		return
	}
	if isProcessStream(r) {
		s.ServeUnbounded(w, r, s.mux)
		return
	}
	s.ServeBounded(w, r, s.mux, "Glovebox does not offer this part of E2B", s.fail)
}

// handler returns an error only before it has written.
type handler func(http.ResponseWriter, *http.Request) error

// route adds a route of E2B_API_URL. The handler finds its caller with runs.CallerOf.
func (s *server) route(pattern string, handle handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.callerOf(r)
		if err == nil {
			r, err = api.Open(r, caller)
		}
		if err == nil {
			err = handle(w, r)
		}
		if err != nil {
			s.fail(w, err)
		}
	})
}

// sandboxRoute adds a route of E2B_SANDBOX_URL. The handler finds its caller and its sandbox with target.
func (s *server) sandboxRoute(pattern string, handle handler) {
	s.uncheckedRoute(pattern, func(w http.ResponseWriter, r *http.Request) error { return s.inSandbox(w, r, handle) })
}

// uncheckedRoute is sandboxRoute for a handler that authenticates the request itself.
func (s *server) uncheckedRoute(pattern string, handle handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			s.fail(w, unavailable(err))
		}
	})
}

func reply(w http.ResponseWriter, status int, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has left
	return nil
}
