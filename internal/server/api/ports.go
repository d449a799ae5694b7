package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

const portPattern = "/v1/sandboxes/{id}/ports/{port}/{path}"

// portWait bounds the wait for a place among a sandbox's connections, and then for the connection.
const portWait = 10 * time.Second

type portList struct {
	Ports []int `json:"ports"`
}

func (s *Server) portRoutes() {
	route(s, store.RoleRun, huma.Operation{OperationID: "list-sandbox-ports", Method: http.MethodGet, Path: "/v1/sandboxes/{id}/ports",
		Summary: "List the TCP ports on which something in a sandbox listens",
	}, func(ctx context.Context, in *byID) (*body[portList], error) {
		ports, err := s.Sandboxes.Ports(ctx, runs.CallerOf(ctx), in.ID)
		return &body[portList]{portList{ports}}, err
	})
	// This only documents the route. ServeHTTP finds it with portHandler.
	op := huma.Operation{
		OperationID: "call-sandbox-port", Method: http.MethodGet, Path: portPattern, Summary: "Call a server inside a sandbox",
		Description: "Takes any method, and WebSocket. The answer is that of the server inside, or 502 if the port is closed.",
		Parameters:  pathParameters("id", "port", "path"),
		Responses:   map[string]*huma.Response{"default": {Description: "The answer of the server inside"}},
	}
	secure(&op, store.RoleRun)
	s.api.OpenAPI().AddOperation(&op)
}

// portHandler returns the handler of a request for a port, or nil for any other.
// The mux cannot route these, since it redirects a path that has "//" or "..".
func (s *Server) portHandler(r *http.Request) http.Handler {
	rest, found := strings.CutPrefix(ingress.RawPath(r.URL), "/v1/sandboxes/")
	parts := append(strings.SplitN(rest, "/", 4), "")
	if !found || len(parts) < 4 || parts[1] != "ports" {
		return nil
	}
	id, path := parts[0], "/"+parts[3]
	r.Pattern = portPattern
	r.SetPathValue("id", id)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Cookie") // so only a bearer token counts, which no browser adds by itself
		s.Require(store.RoleRun, "http", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r, stop := s.untilRevoked(r)
			defer stop()
			port, err := parsePort(parts[2])
			if err == nil {
				err = s.ProxyPort(w, r, Port{Sandbox: id, Number: port}, path, ingress.API{Prefix: fmt.Sprintf("/v1/sandboxes/%s/ports/%d", id, port), Port: port})
			}
			if err != nil {
				s.Fail(w, err)
			}
		})).ServeHTTP(w, r)
	})
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, spec.Invalid("port", "%.20q is not a number between 1 and 65535", text)
	}
	return int(port), nil
}

// Port is a port of a sandbox. With TLS, the server there speaks HTTPS.
type Port struct {
	Sandbox string
	Number  int
	TLS     bool
}

// ProxyPort passes an authenticated request to a port. It returns an error only before it has written.
func (s *Server) ProxyPort(w http.ResponseWriter, r *http.Request, to Port, path string, rules ingress.Rules) error {
	conn, err := s.dialPort(w, r, to.Sandbox, to.Number)
	if err != nil {
		return err
	}
	defer conn.release()
	w.Header().Del("Cache-Control") // the rules decide these two
	w.Header().Del("X-Content-Type-Options")
	transport := ingress.Transport(func(context.Context) (net.Conn, error) {
		if to.TLS {
			// The connection cannot lead anywhere but into the sandbox, so a certificate would prove nothing.
			return tls.Client(conn.Conn, &tls.Config{InsecureSkipVerify: true}), nil
		}
		return conn.Conn, nil
	})
	if err := ingress.Proxy(w, r, path, transport, rules); err != nil {
		return portError(r.Context(), to.Sandbox, to.Number, "gave no HTTP answer", err)
	}
	return nil
}

// portConn is a connection into a sandbox, which is not idle until release has closed it.
type portConn struct {
	sandbox.Conn
	release func()
}

func (s *Server) dialPort(w http.ResponseWriter, r *http.Request, id string, port int) (*portConn, error) {
	lease, err := s.Sandboxes.Acquire(r.Context(), runs.CallerOf(r.Context()), id)
	if err != nil {
		return nil, err
	}
	for _, warning := range lease.Warnings {
		w.Header().Add("Glovebox-Warning", warning)
	}
	conn, leave, err := s.dialLeased(r.Context(), lease, id, port)
	if err != nil {
		lease.Release()
		return nil, err
	}
	return &portConn{conn, func() { conn.Close(); leave(); lease.Release() }}, nil
}

func (s *Server) dialLeased(ctx context.Context, lease *sandboxes.Lease, id string, port int) (_ sandbox.Conn, leave func(), err error) {
	waiting, cancel := context.WithTimeout(ctx, portWait)
	defer cancel()
	if leave, err = s.connections.Enter(waiting, id); err != nil {
		return nil, nil, later(http.StatusTooManyRequests,
			fmt.Sprintf("sandbox %s has %d connections to its ports, which is the most; close some", id, ingress.MaxConnections), 1)
	}
	dialing, cancel := context.WithTimeout(ctx, portWait)
	defer cancel()
	conn, err := lease.Kept.Sandbox().Dial(dialing, port)
	if err != nil {
		leave()
		return nil, nil, lease.Explain(portError(ctx, id, port, "is closed; start a server that listens on it", err))
	}
	return conn, leave, nil
}

// portError blames the port, unless the client or the sandbox's state is the cause.
func portError(ctx context.Context, id string, port int, what string, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Canceled
	case errors.Is(err, sandbox.ErrGone):
		return err
	case errors.Is(err, sandbox.ErrPaused):
		return fmt.Errorf("%w: %w", runs.ErrConflict, err)
	}
	return huma.Error502BadGateway(fmt.Sprintf("port %d of sandbox %s %s (%.200s)", port, id, what, err.Error()))
}
