package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"connectrpc.com/connect"
)

// The SDKs call processes and the filesystem by Connect, in JSON. So the messages
// are plain structs, written as Protocol Buffers' JSON mapping has them.

// jsonCodec is named by the end of a Content-Type.
type jsonCodec string

func (c jsonCodec) Name() string                      { return string(c) }
func (jsonCodec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (c jsonCodec) Unmarshal(text []byte, into any) error {
	if c == "proto" {
		return notOffered("binary messages", "use Connect's JSON codec, as the SDKs do")
	}
	return decode(text, into)
}

func rpcOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(maxMessage), badMessageOptions(),
		connect.WithCodec(jsonCodec("json")), connect.WithCodec(jsonCodec("json; charset=utf-8")), connect.WithCodec(jsonCodec("proto")))
}

// unary adds a procedure, such as "/process.Process/List". Its handler finds the sandbox with target.
func unary[In, Out any](s *server, procedure string, handle func(context.Context, *In) (*Out, error)) {
	s.procedure(procedure, s.oneMessage(connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		return out, s.rpcError(err)
	}, rpcOptions())))
}

// serverStream adds a procedure that answers with many messages.
func serverStream[In, Out any](s *server, procedure string, handle func(context.Context, *In, *connect.ServerStream[Out]) error) {
	s.procedure(procedure, withStream(connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		return s.rpcError(handle(ctx, in, out))
	}, rpcOptions())))
}

func (s *server) procedure(name string, serve http.Handler) {
	s.mux.HandleFunc("POST "+name, func(w http.ResponseWriter, r *http.Request) {
		if err := s.inSandbox(w, r, func(w http.ResponseWriter, r *http.Request) error { serve.ServeHTTP(w, r); return nil }); err != nil {
			_ = connect.NewErrorWriter().Write(w, r, s.rpcError(err)) // fails only when the client has left
		}
	})
}

// rpcCodes are by HTTP status. The SDKs take resource_exhausted for a limit on the rate, so a full disk is not that.
var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
	http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeFailedPrecondition,
	http.StatusInsufficientStorage: connect.CodeFailedPrecondition, http.StatusTooManyRequests: connect.CodeResourceExhausted,
	http.StatusServiceUnavailable: connect.CodeResourceExhausted, http.StatusBadGateway: connect.CodeUnavailable,
}

func (s *server) rpcError(err error) error {
	if err == nil || errors.As(err, new(*connect.Error)) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	status, message := s.explain(http.Header{}, unavailable(err))
	code, known := rpcCodes[status]
	if !known {
		code = connect.CodeInternal
	}
	return connect.NewError(code, errors.New(message))
}
