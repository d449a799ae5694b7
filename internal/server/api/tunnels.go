package api

import (
	"net/http"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/network/ingress"
	"github.com/glovebox/glovebox/internal/record/store"
)

func (s *Server) tunnelRoutes() {
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "open-sandbox-tunnel", Method: http.MethodGet, Path: "/v1/sandboxes/{id}/tunnels/{port}", Summary: "Connect to a TCP port inside a sandbox",
		Description: "A WebSocket, for bearer tokens only. Binary messages carry the bytes, and an empty one ends its direction.",
		Parameters:  pathParameters("id", "port"),
		Responses:   map[string]*huma.Response{"101": {Description: "Connected"}},
	}, s.openTunnel)
}

func (s *Server) openTunnel(w http.ResponseWriter, r *http.Request) error {
	if r.Header.Get("Authorization") == "" {
		return errNoToken
	}
	port, err := parsePort(r.PathValue("port"))
	if err != nil {
		return err
	}
	r, stop := s.untilRevoked(r)
	defer stop()
	conn, err := s.dialPort(w, r, r.PathValue("id"), port)
	if err != nil {
		return err
	}
	defer conn.release()
	if socket, err := websocket.Accept(w, r, nil); err == nil { // or else it has answered
		ingress.Tunnel(r.Context(), socket, conn)
	}
	return nil
}
