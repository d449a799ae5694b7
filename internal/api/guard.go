package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/semaphore"
)

// A client gets patience to begin with, and then has to keep up minRate on
// average. A fixed timeout would be too short for a file or too long for a stall.
const (
	patience = 10 * time.Second
	minRate  = 32 << 10 // bytes a second
	// smallBody is how much of each body is read without a share of the upload budget.
	smallBody = 1 << 20
)

// HTTPServer returns a server for s, which times slow clients out.
func (s *Server) HTTPServer() *http.Server {
	// ReadTimeout covers the headers and a body that no handler reads.
	return &http.Server{Handler: s, ReadTimeout: patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	answer := &pacedWriter{ResponseWriter: w, control: control, status: http.StatusOK}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r = r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
	if r.ContentLength != 0 {
		body := &pacedBody{ReadCloser: http.MaxBytesReader(w, r.Body, s.MaxBody), control: control, budget: s.uploads}
		defer func() { s.uploads.Release(body.held) }()
		r.Body = body
	}
	switch handler, pattern := s.mux.Handler(r); {
	case r.ContentLength > s.MaxBody:
		w.Header().Set("Connection", "close")
		s.Fail(answer, tooLarge(s.MaxBody))
	case pattern == "":
		// The mux knows whether it is 404 or 405, but would say so in plain text.
		verdict := &statusOnly{ResponseWriter: answer}
		handler.ServeHTTP(verdict, r)
		advice := "/openapi.json lists them"
		if methods := w.Header().Get("Allow"); methods != "" {
			advice = "that path takes " + methods
		}
		w.Header().Del("Location") // it would redirect a path such as //x before it finds that there is no /x
		s.Fail(answer, huma.NewError(max(verdict.status, http.StatusNotFound), fmt.Sprintf("there is no route %s %.200s; %s", r.Method, r.URL.Path, advice)))
	default:
		s.mux.ServeHTTP(answer, r)
	}
	answer.allow(0) // for what is still buffered
	s.answers.Add("route", r.Pattern, "code", strconv.Itoa(answer.status))
}

func tooLarge(limit int64) error {
	return huma.NewError(http.StatusRequestEntityTooLarge, fmt.Sprintf("body: it is larger than the limit of %d bytes", limit))
}

// pacedBody bounds the time and the memory that a request's body takes. Its
// errors are problems, fit to answer with.
type pacedBody struct {
	io.ReadCloser
	control    *http.ResponseController
	budget     *semaphore.Weighted
	start      time.Time
	read, held int64
	err        error
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.err != nil { // a deadline set after the end would cancel the request
		return 0, b.err
	}
	if b.start.IsZero() {
		b.start = time.Now()
	}
	// However much has come, the next byte may not take for ever.
	allowed := min(patience+time.Duration(b.read/minRate)*time.Second, time.Since(b.start)+3*patience)
	_ = b.control.SetReadDeadline(b.start.Add(allowed)) // every real connection supports it
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	var large *http.MaxBytesError
	switch more := b.read - smallBody - b.held; {
	case more > 0 && !b.budget.TryAcquire(more):
		n, err = 0, later(http.StatusServiceUnavailable, "too many large uploads are under way; try again shortly", 2)
	case more > 0:
		b.held += more
	}
	switch {
	case errors.Is(err, io.EOF):
		_ = b.control.SetReadDeadline(time.Time{})
	case errors.As(err, &large):
		err = tooLarge(large.Limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = huma.NewError(http.StatusRequestTimeout, "body: it came too slowly")
	}
	b.err = err
	return n, err
}

// pacedWriter gives each write a deadline, and none to the silence between them.
type pacedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	status  int
}

func (w *pacedWriter) allow(size int) {
	_ = w.control.SetWriteDeadline(time.Now().Add(patience + time.Duration(size/minRate)*time.Second))
}

func (w *pacedWriter) rest() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *pacedWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *pacedWriter) Write(p []byte) (total int, err error) {
	defer w.rest()
	for piece := range slices.Chunk(p, 256<<10) {
		w.allow(len(piece))
		n, err := w.ResponseWriter.Write(piece)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

func (w *pacedWriter) Flush() { _ = w.FlushError() }

func (w *pacedWriter) FlushError() error {
	defer w.rest()
	w.allow(0)
	return w.control.Flush()
}

func (w *pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// statusOnly notes a handler's status and passes on only its headers.
type statusOnly struct {
	http.ResponseWriter
	status int
}

func (w *statusOnly) WriteHeader(status int)      { w.status = status }
func (w *statusOnly) Write(p []byte) (int, error) { return len(p), nil }
