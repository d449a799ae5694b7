package api

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

func (s *Server) execRoutes() {
	s.rawRoute(store.RoleRun, huma.Operation{
		OperationID: "exec-command", Method: http.MethodGet, Path: "/v1/sandboxes/{id}/exec", Summary: "Run a command over a WebSocket",
		Description: "The client's first text is the body that starts a command. The server answers `{\"started\": RUN}`, and the rest is as for " +
			"attaching, but no output is dropped, since the command waits for its reader, and leaving ends the command. " +
			"If it cannot be run, the last text is `{\"refused\": WHY}`.",
		Parameters: pathParameters("id"),
		Responses:  map[string]*huma.Response{"101": {Description: "Connected"}},
	}, s.exec)
}

func (s *Server) exec(w http.ResponseWriter, r *http.Request) (err error) {
	if r.Header.Get("Authorization") == "" { // a browser adds its cookie to any page's WebSocket
		return errNoToken
	}
	a := &attachment{server: s, caller: runs.CallerOf(r.Context()), id: r.PathValue("id")}
	if _, err := s.Sandboxes.Get(r.Context(), a.caller, a.id); err != nil {
		return err
	}
	if a.conn, err = websocket.Accept(w, r, nil); err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	a.conn.SetReadLimit(maxAttachMessage)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() { defer cancel(); a.keepAlive(ctx, r) }()
	// These fail only if the client has left.
	if run, err := a.exec(ctx, cancel); err != nil {
		_ = a.sendJSON(ctx, "refused", s.problem(err).Error())
	} else {
		_ = a.sendJSON(ctx, "run", run.Answer())
	}
	_ = a.conn.Close(websocket.StatusNormalClosure, "")
	return nil
}

// exec reads the request and runs it. It calls cancel when the client has left.
func (a *attachment) exec(ctx context.Context, cancel func()) (*store.Run, error) {
	waiting, stop := context.WithTimeout(ctx, baseTimeout)
	defer stop()
	_, text, err := a.conn.Read(waiting)
	if err != nil {
		return nil, context.Canceled // the library has closed the connection
	}
	var in commandRequest
	if err := decodeJSON("message", text, &in); err != nil {
		return nil, err
	} else if in.Background {
		return nil, &sandbox.RequestError{Field: "background", Reason: "is for POST /v1/sandboxes/{id}/commands"}
	}
	cmd := in.command()
	cmd.OpenInput, cmd.Stdout, cmd.Stderr = true, socketOutput{ctx, cancel, a, 1}, socketOutput{ctx, cancel, a, 2}
	cmd.OnStart = func(id string) {
		a.runID = id
		_ = a.sendJSON(ctx, "started", id) // receive finds out if the client has left
		go func() { defer cancel(); a.receive(ctx) }()
	}
	return a.server.Sandboxes.StartCommand(ctx, a.caller, a.id, cmd)
}

// socketOutput sends one of a command's streams, and cancels the command when it cannot.
type socketOutput struct {
	ctx    context.Context
	cancel func()
	to     *attachment
	stream byte
}

func (o socketOutput) Write(p []byte) (int, error) {
	err := o.to.send(o.ctx, websocket.MessageBinary, append([]byte{o.stream}, p...))
	if err != nil {
		o.cancel()
	}
	return len(p), err
}
