package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/token"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const attachDescription = "For bearer tokens only. A binary message from the server is one byte (1 for stdout, 2 for stderr) and then output; " +
	"one from the client is input, of at most 1 MiB. The client's texts are `{\"resize\": {\"rows\", \"columns\"}}`, `{\"signal\": ...}` and " +
	"`{\"close_input\": true}`. The server's are `{\"dropped\": BYTES}` at a gap in the output, `{\"error\": ...}` for a message that " +
	"it could not obey, and last `{\"run\": ...}`. Leaving does not end the command."

const (
	maxAttachMessage = 1 << 20
	// attachWriteTimeout is long, since a person may leave a pager open on the output.
	attachWriteTimeout = 10 * time.Minute
)

// attachment is a WebSocket to one command.
type attachment struct {
	server    *Server
	conn      *websocket.Conn
	caller    store.Caller
	id, runID string
}

// attachControl is a text from the client.
type attachControl struct {
	Resize     *sandbox.WindowSize `json:"resize"`
	Signal     signalName          `json:"signal"`
	CloseInput bool                `json:"close_input"`
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) error {
	// A browser adds its cookie to a WebSocket that any site opens, and cannot add this header.
	if r.Header.Get("Authorization") == "" {
		return errNoToken
	}
	if err := checkQuery(r, "offset"); err != nil {
		return err
	}
	offset, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("offset"), "0"), 10, 64)
	if err != nil {
		return &sandbox.RequestError{Field: "query.offset", Reason: "must be a whole number"}
	}
	a := &attachment{server: s, caller: runs.CallerOf(r.Context()), id: r.PathValue("id"), runID: r.PathValue("run")}
	first, err := s.Sandboxes.Follow(r.Context(), a.caller, a.id, a.runID, offset, 0)
	if err != nil {
		return err
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return huma.NewError(http.StatusUpgradeRequired, "this route is a WebSocket; without one, read the command's /output")
	}
	if a.conn, err = websocket.Accept(w, r, nil); err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	defer a.conn.CloseNow() //nolint:errcheck // it may be closed already
	a.conn.SetReadLimit(maxAttachMessage)

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() { defer cancel(); a.receive(ctx) }()
	go func() { defer cancel(); a.keepAlive(ctx, r) }()
	if err := a.relay(ctx, first, offset); err == nil {
		_ = a.conn.Close(websocket.StatusNormalClosure, "") // the client has had everything
	} else if ctx.Err() == nil {
		_ = a.conn.Close(websocket.StatusInternalError, "the output cannot be followed; attach again")
	}
	return nil
}

// relay sends the output, starting with what has been read from offset on, and then the run.
func (a *attachment) relay(ctx context.Context, out *sandboxes.Output, offset int64) (err error) {
	for {
		if out.Offset > offset {
			if err := a.sendJSON(ctx, "dropped", out.Offset-offset); err != nil {
				return err
			}
		}
		for _, chunk := range out.Chunks {
			stream := byte(1)
			if chunk.Stderr {
				stream = 2
			}
			if err := a.send(ctx, websocket.MessageBinary, append([]byte{stream}, chunk.Data...)); err != nil {
				return err
			}
		}
		if offset = out.Next; out.Ended != nil {
			break
		}
		if out, err = a.server.Sandboxes.Follow(ctx, a.caller, a.id, a.runID, offset, time.Hour); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	run, err := a.server.Sandboxes.Command(ctx, a.caller, a.id, a.runID)
	if err != nil {
		return err
	}
	return a.sendJSON(ctx, "run", run.Answer())
}

func (a *attachment) send(ctx context.Context, kind websocket.MessageType, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, attachWriteTimeout)
	defer cancel()
	return a.conn.Write(ctx, kind, message)
}

func (a *attachment) sendJSON(ctx context.Context, name string, value any) error {
	text, _ := json.Marshal(map[string]any{name: value}) // each has been through the record, or is plain
	return a.send(ctx, websocket.MessageText, text)
}

// receive obeys the client's messages, in order, until it leaves.
func (a *attachment) receive(ctx context.Context) {
	for {
		kind, message, err := a.conn.Read(ctx)
		if err != nil {
			return
		}
		// Input that crosses with the command's end is nobody's fault, and the run follows at once.
		if err := a.obey(ctx, kind, message); err != nil && !errors.Is(err, sandboxes.ErrCommandEnded) {
			if a.sendJSON(ctx, "error", a.server.problem(err).Error()) != nil {
				return
			}
		}
	}
}

func (a *attachment) obey(ctx context.Context, kind websocket.MessageType, message []byte) error {
	service := a.server.Sandboxes
	if kind == websocket.MessageBinary {
		return service.Input(ctx, a.caller, a.id, a.runID, bytes.NewReader(message), false)
	}
	var control attachControl
	err := decodeJSON("message", message, &control)
	if err == nil && control.Resize != nil {
		err = service.Resize(ctx, a.caller, a.id, a.runID, *control.Resize)
	}
	if err == nil && control.Signal != "" {
		err = service.Signal(ctx, a.caller, a.id, a.runID, string(control.Signal))
	}
	if err == nil && control.CloseInput {
		err = service.Input(ctx, a.caller, a.id, a.runID, http.NoBody, true)
	}
	return err
}

// keepAlive keeps proxies from dropping a silent connection. It returns once
// the connection is broken, or the token that opened it has been revoked.
func (a *attachment) keepAlive(ctx context.Context, r *http.Request) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(keepAliveInterval):
		}
		if _, err := a.server.authenticate(r, a.caller.Entrance); errors.Is(err, token.ErrInvalid) {
			return
		}
		// A ping would do, but the library hangs up on a client that is too busy to take one.
		if a.send(ctx, websocket.MessageText, []byte("{}")) != nil {
			return
		}
	}
}
