package e2b

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"connectrpc.com/connect"
)

// The Connect library calls a message that is too large resource_exhausted, which the SDKs take for
// a limit on the rate, and a truncated one internal. What is here makes both invalid_argument.

func badMessageOptions() connect.HandlerOption {
	return connect.WithHandlerOptions(connect.WithInterceptors(badFrames{}), connect.WithCompression("gzip",
		func() connect.Decompressor { return &boundedGzip{} }, func() connect.Compressor { return gzip.NewWriter(io.Discard) }))
}

// messageReader fails once it has read more than maxMessage.
type messageReader struct {
	io.ReadCloser
	size int
	// explain, if set, puts the other errors in Connect's terms.
	explain func(error) error
}

func (m *messageReader) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if m.size += n; m.size > maxMessage {
		return 0, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("the message is larger than %d MiB", maxMessage>>20))
	} else if err != nil && !errors.Is(err, io.EOF) && m.explain != nil {
		err = m.explain(err)
	}
	return n, err
}

// oneMessage is for a procedure whose message is all of the body, with no frame.
func (s *server) oneMessage(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = &messageReader{ReadCloser: r.Body, explain: func(err error) error {
			if errors.Is(err, io.ErrUnexpectedEOF) {
				err = refuse(http.StatusBadRequest, "the message is cut short")
			}
			return s.rpcError(err)
		}}
		next.ServeHTTP(w, r)
	})
}

// boundedGzip stops at the limit, where the library would unpack all the rest to report its size.
type boundedGzip struct {
	messageReader
	unpacker gzip.Reader
}

func (g *boundedGzip) Reset(from io.Reader) error {
	g.messageReader = messageReader{ReadCloser: &g.unpacker}
	return g.unpacker.Reset(from)
}

// badFrames corrects the codes of what goes wrong in reading a stream.
type badFrames struct{}

func (badFrames) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc { return next }

func (badFrames) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (badFrames) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return next(ctx, frameReader{conn})
	}
}

type frameReader struct{ connect.StreamingHandlerConn }

func (f frameReader) Receive(message any) error {
	err := f.StreamingHandlerConn.Receive(message)
	if bad, ok := errors.AsType[*connect.Error](err); ok && !errors.Is(err, io.EOF) {
		if code := bad.Code(); code == connect.CodeResourceExhausted || code == connect.CodeInternal || code == connect.CodeUnknown {
			return connect.NewError(connect.CodeInvalidArgument, errors.New(bad.Message()))
		}
	}
	return err
}
