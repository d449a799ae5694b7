package api

import (
	"context"
	"io"
	"math/bits"
	"net/http"

	"github.com/glovebox/glovebox/internal/record/spool"
)

const (
	// smallBody is the most of a body that is read into memory without asking for room.
	smallBody = 1 << 20
	// maxInMemory is the most of it that can be, whatever server.max_body allows for files.
	maxInMemory = 360 << 20
	// bodyCopies is about how many times its size a body takes while it is decoded, recorded and passed on.
	bodyCopies = 6
)

// admittedBody is the body of a request, as a handler that reads it into memory sees it. Past its start, the
// rest goes to a spool first, and is handed out only once there is room for it in memory. So a slow
// client holds little memory, and no body is cut off half way to make room for another.
type admittedBody struct {
	server *Server
	ctx    context.Context
	// source is what has yet to be handed out.
	source io.Reader
	// read is how much has been, and free how much may be without asking for room.
	read, free int64
	spool      *spool.Spool
	refused    error
}

type bodyKey struct{}

// admitBody returns the request with an admittedBody, whose close must be called.
func (s *Server) admitBody(w http.ResponseWriter, r *http.Request) (*http.Request, *admittedBody) {
	b := &admittedBody{server: s, ctx: r.Context(), source: s.Bound(w, r.Body)}
	r = r.WithContext(context.WithValue(r.Context(), bodyKey{}, b))
	r.Body = io.NopCloser(b)
	return r, b
}

// bodyOf returns a request's admittedBody. If it has none, that is one which passes the body through.
func bodyOf(r *http.Request) *admittedBody {
	if b, has := r.Context().Value(bodyKey{}).(*admittedBody); has {
		return b
	}
	return &admittedBody{source: r.Body}
}

// Bound gives a stream the limits of a body's size and pace, as for what a compressed one unpacks to.
func (s *Server) Bound(w http.ResponseWriter, stream io.ReadCloser) io.Reader {
	return &limitedBody{ReadCloser: http.MaxBytesReader(w, stream, s.MaxBody()), control: http.NewResponseController(w)}
}

// Stream returns a request's body for a handler that never has much of it in memory. It takes no room.
func Stream(r *http.Request) io.Reader { return bodyOf(r).source }

// filterBody changes what a body hands out, and so what it needs room for.
func filterBody(r *http.Request, filter func(io.Reader) io.Reader) {
	b := bodyOf(r)
	b.source = filter(b.source)
}

func (b *admittedBody) Read(p []byte) (int, error) {
	if b.free == 0 {
		b.free = min(smallBody, b.server.Admission.Buffer(callOf(b.ctx).Caller()))
	}
	if b.read > b.free && b.spool == nil {
		b.spool = b.server.Runs.NewSpool(callOf(b.ctx).Caller())
		if err := b.admit(); err != nil {
			b.refused = b.server.problem(err)
		}
	}
	if b.refused != nil {
		return 0, b.refused
	}
	n, err := b.source.Read(p)
	b.read += int64(n)
	return n, err
}

func (b *admittedBody) admit() error {
	rest, err := b.spool.Add("body", b.source)
	if err != nil {
		return Unreadable(err)
	}
	if err := reserveForBody(b.ctx, b.read+rest.Size); err != nil {
		return err
	}
	b.source, err = rest.Reader()
	return err
}

// reserveForBody waits for the memory that a body of this size needs.
func reserveForBody(ctx context.Context, size int64) error {
	if size > maxInMemory {
		return overLimit("a request, without its files,", maxInMemory)
	}
	return callOf(ctx).Reserve(ctx, bodyCopies*size)
}

// ReserveForNames counts the descriptions of an upload's files, which stay in memory while their contents go to a spool.
// Call it with each file, and with the number and the length of all the names so far.
func ReserveForNames(ctx context.Context, files, length int) error {
	const perFile = 400
	return callOf(ctx).Reserve(ctx, 1<<bits.Len(uint(8*(files*perFile+length)))/2) // in steps, so that it seldom waits
}

func (b *admittedBody) close() {
	if b.spool != nil {
		b.spool.Close()
	}
}
