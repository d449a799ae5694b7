package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/service/runs"
)

const sessionHeader = "Mcp-Session-Id"

type handler struct {
	Options
	public *url.URL
	// calls maps each callKey that is under way to its cancel function.
	calls sync.Map
	told  told
}

type callKey struct{ token, session, id string }

// Handler serves streamable HTTP to the caller in a request's context. It keeps
// no sessions, so any server can answer any request.
func Handler(o Options) http.Handler {
	public, err := url.Parse(o.PublicURL)
	if err != nil {
		public = &url.URL{} // which no origin matches
	}
	return &handler{Options: o, public: public}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); origin != "" && !strings.EqualFold(origin, h.public.Scheme+"://"+h.public.Host) {
		http.Error(w, "a page of another origin than "+h.PublicURL+" may not use this server", http.StatusForbidden)
		return
	}
	t := &tools{Options: h.Options, caller: runs.CallerOf(r.Context()), httpRequest: r, told: &h.told}
	var err error
	if t.profile, err = h.Runs.Profile(t.caller, r.URL.Query().Get("profile")); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(binding(ctx))
	if r.Method == http.MethodPost {
		message := readMessage(w, r)
		if message == nil {
			return
		}
		if request, ok := message.(*jsonrpc.Request); ok {
			defer h.track(w, r, request, cancel)()
			if h.forward(w, r, request) {
				return
			}
		}
	}
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds progress back; the SDK does not set it
	server := t.server()
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxMessage,
		// Against DNS rebinding the SDK wants a loopback name, which a proxy on this machine does not send.
		DisableLocalhostProtection: strings.EqualFold(r.Host, h.public.Host),
	}).ServeHTTP(w, r)
}

// forward hands a call to the server that owns its kept sandbox, if that is another.
func (h *handler) forward(w http.ResponseWriter, r *http.Request, request *jsonrpc.Request) bool {
	var params struct{ Arguments struct{ Sandbox string } }
	return h.Forward != nil && request.Method == "tools/call" && json.Unmarshal(request.Params, &params) == nil &&
		params.Arguments.Sandbox != "" && h.Forward(w, r, params.Arguments.Sandbox)
}

// readMessage leaves the body to be read again. It returns nil once it has answered.
func readMessage(w http.ResponseWriter, r *http.Request) jsonrpc.Message {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage+1))
	if err != nil {
		status := http.StatusBadRequest
		if known := interface{ GetStatus() int }(nil); errors.As(err, &known) { // a slow client, or a server with no room
			status = known.GetStatus()
		}
		http.Error(w, err.Error(), status)
		return nil
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	message, refusal := parse(body)
	if refusal != nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = w.Write(refusal) // fails only when the client has left
	}
	return message
}

// track lets a notification cancel a call that came in another request, as
// clients do before protocol 2026-07-28. The session ID that they get is only a
// label, which keeps apart the request IDs of two clients with one token.
func (h *handler) track(w http.ResponseWriter, r *http.Request, request *jsonrpc.Request, cancel context.CancelFunc) (done func()) {
	key := callKey{runs.CallerOf(r.Context()).ID, r.Header.Get(sessionHeader), fmt.Sprint(request.ID.Raw())}
	switch request.Method {
	case "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case "tools/call":
		h.calls.Store(key, &cancel)
		return func() { h.calls.CompareAndDelete(key, &cancel) }
	case "notifications/cancelled":
		var params sdk.CancelledParams
		_ = json.Unmarshal(request.Params, &params) // one that is malformed matches no call
		id, _ := jsonrpc.MakeID(params.RequestID)
		key.id = fmt.Sprint(id.Raw())
		if cancel, found := h.calls.Load(key); found {
			(*cancel.(*context.CancelFunc))()
		} else if body, err := jsonrpc.EncodeMessage(request); err == nil && h.Broadcast != nil {
			h.Broadcast(r, body)
		}
	}
	return func() {}
}
