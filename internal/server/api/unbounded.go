package api

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// ServeUnbounded serves a request for a sandbox's port, or a stream of a process, with no limit on size or pace.
// Nothing of it is stored, and the number of connections bounds what slow clients can hold.
func (s *Server) ServeUnbounded(w http.ResponseWriter, r *http.Request, handler http.Handler) {
	control := http.NewResponseController(w)
	r, call := s.withCall(r)
	defer call.Close()
	answer := &statusWriter{ResponseWriter: w, status: http.StatusOK}
	defer func() { s.answers.WithLabelValues(r.Pattern, strconv.Itoa(answer.status)).Inc() }()
	if r.ContentLength != 0 {
		_ = control.EnableFullDuplex() // for a request that goes on to another server
		body := &unboundedBody{ReadCloser: r.Body, control: control}
		defer body.finish()
		r.Body = body
	}
	handler.ServeHTTP(answer, r)
}

// unboundedBody lifts the server's ReadTimeout when it is first read, which is after authentication.
type unboundedBody struct {
	io.ReadCloser
	control *http.ResponseController
	lift    sync.Once
}

func (b *unboundedBody) Read(p []byte) (int, error) {
	b.lift.Do(func() { _ = b.control.SetReadDeadline(time.Time{}) })
	return b.ReadCloser.Read(p)
}

// Close leaves the work to finish, since it could wait for a client that has stalled.
func (b *unboundedBody) Close() error { return nil }

// finish ends the reading. In full duplex the server needs that done before the handler returns.
func (b *unboundedBody) finish() {
	b.lift.Do(func() {})
	_ = b.control.SetReadDeadline(time.Now().Add(baseTimeout))
	_ = b.control.Flush() // a client may wait for the answer before it sends the rest
	b.ReadCloser.Close()
}

// statusWriter notes the status of an answer.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush is for handlers that do not unwrap. Its error comes again from the next Write.
func (w *statusWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }
