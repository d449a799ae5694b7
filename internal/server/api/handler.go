package api

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"go.opentelemetry.io/otel/propagation"

	"github.com/glovebox/glovebox/internal/bytesize"
)

// HTTPServer returns a server that times slow clients out.
func HTTPServer(handler http.Handler) *http.Server {
	// ReadTimeout covers the headers and a body that no handler reads.
	return &http.Server{Handler: handler, ReadTimeout: baseTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r = r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
	if handler := s.previewHandler(r); handler != nil {
		s.ServeUnbounded(w, r, handler)
	} else if handler := s.portHandler(r); handler != nil {
		s.ServeUnbounded(w, r, handler)
	} else {
		s.ServeBounded(w, r, s.mux, "/openapi.json lists them", s.Fail)
	}
}

// ServeBounded serves a route of a mux, within the limits on the size and the pace of bodies.
// Advice is for a caller who has named no route, and fail writes the answer for an error.
func (s *Server) ServeBounded(w http.ResponseWriter, r *http.Request, mux *http.ServeMux, advice string, fail func(http.ResponseWriter, error)) {
	control := http.NewResponseController(w)
	r, call := s.withCall(r)
	defer call.Close()
	answer := &deadlineWriter{ResponseWriter: w, control: control, call: call, status: http.StatusOK}
	if r.ContentLength != 0 {
		var body *admittedBody
		r, body = s.admitBody(w, r)
		defer body.close()
	}
	switch handler, pattern := mux.Handler(r); {
	case r.ContentLength > s.MaxBody():
		w.Header().Set("Connection", "close")
		fail(answer, tooLarge(s.MaxBody()))
	case pattern == "":
		// The mux knows whether it is 404 or 405, but would say so in plain text.
		verdict := &statusOnly{ResponseWriter: answer}
		handler.ServeHTTP(verdict, r)
		if methods := w.Header().Get("Allow"); methods != "" {
			advice = "that path takes " + methods
		}
		w.Header().Del("Location") // it would redirect a path such as //x before it finds that there is no /x
		fail(answer, huma.NewError(max(verdict.status, http.StatusNotFound), fmt.Sprintf("there is no route %s %.200s; %s", r.Method, r.URL.Path, advice)))
	default:
		mux.ServeHTTP(answer, r)
	}
	answer.setDeadline(0) // for what is still buffered
	s.answers.WithLabelValues(r.Pattern, strconv.Itoa(answer.status)).Inc()
}

// overLimit is tooLarge for a limit that no setting changes.
func overLimit(what string, limit int) error {
	return huma.NewError(http.StatusRequestEntityTooLarge, fmt.Sprintf("body: it is larger than the %s that %s can be", bytesize.Format(int64(limit)), what))
}

func tooLarge(limit int64) error {
	return huma.NewError(http.StatusRequestEntityTooLarge, fmt.Sprintf("body: it is larger than the limit of %d bytes, which server.max_body sets", limit))
}

// statusOnly notes a handler's status and passes on only its headers.
type statusOnly struct {
	http.ResponseWriter
	status int
}

func (w *statusOnly) WriteHeader(status int)      { w.status = status }
func (w *statusOnly) Write(p []byte) (int, error) { return len(p), nil }
