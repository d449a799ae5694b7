package api

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/service/admission"
)

// A client gets baseTimeout to begin with, and then has to keep up minRate on
// average. A fixed timeout would be too short for a file or too long for a stall.
const (
	baseTimeout = 10 * time.Second
	minRate     = 32 << 10 // bytes a second
	// writeSize is how much of an answer shares one deadline.
	writeSize = 256 << 10
)

// limitedBody bounds the time and the space that a request's body takes. Its
// errors are problems, fit to answer with.
type limitedBody struct {
	io.ReadCloser
	control *http.ResponseController
	start   time.Time
	read    int64
	err     error
}

func (b *limitedBody) Read(p []byte) (int, error) {
	if b.err != nil { // a deadline set after the end would cancel the request
		return 0, b.err
	}
	if b.start.IsZero() {
		b.start = time.Now()
	}
	// However much has come, the next byte may not take for ever.
	allowed := min(baseTimeout+time.Duration(b.read/minRate)*time.Second, time.Since(b.start)+3*baseTimeout)
	_ = b.control.SetReadDeadline(b.start.Add(allowed)) // every real connection supports it
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	var large *http.MaxBytesError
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

// deadlineWriter gives each write a deadline, and none to the silence between them.
type deadlineWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	call    *admission.Call
	status  int
}

func (w *deadlineWriter) setDeadline(size int) {
	_ = w.control.SetWriteDeadline(time.Now().Add(baseTimeout + time.Duration(size/minRate)*time.Second))
}

func (w *deadlineWriter) clearDeadline() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *deadlineWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *deadlineWriter) Write(p []byte) (total int, err error) {
	defer w.call.Answer(len(p))()
	defer w.clearDeadline()
	for piece := range slices.Chunk(p, writeSize) {
		w.setDeadline(len(piece))
		n, err := w.ResponseWriter.Write(piece)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

func (w *deadlineWriter) Flush() { _ = w.FlushError() }

func (w *deadlineWriter) FlushError() error {
	defer w.clearDeadline()
	w.setDeadline(0)
	return w.control.Flush()
}

func (w *deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
