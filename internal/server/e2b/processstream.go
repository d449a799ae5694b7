package e2b

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The streams of a process are free of the server's usual demands on a client's pace. Input comes when a
// person types it, and Python's SDK reads no output of a background command until it is asked to wait for it.

// maxLateRead is how long a client has to read the rest of the output, once its command has ended.
const maxLateRead = 5 * time.Minute

func isProcessStream(r *http.Request) bool {
	name, found := strings.CutPrefix(r.URL.Path, processService)
	return found && r.Method == http.MethodPost && (name == "Start" || name == "Connect" || name == "StreamInput")
}

// stream is the HTTP request beneath a call, whose handler finds it with streamOf.
type stream struct {
	header  http.Header
	control *http.ResponseController
}

type streamKey struct{}

func streamOf(ctx context.Context) stream { return ctx.Value(streamKey{}).(stream) }

func withStream(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), streamKey{}, stream{r.Header, http.NewResponseController(w)})))
	})
}

// timeout is zero if the client has set none. The Connect library has refused one that is no number.
func (c stream) timeout() time.Duration {
	ms, _ := strconv.ParseInt(c.header.Get("Connect-Timeout-Ms"), 10, 64)
	return time.Duration(max(ms, 0)) * time.Millisecond
}

// pingInterval is how much silence the client wants at most, so that no proxy takes the stream for dead.
func (c stream) pingInterval() time.Duration {
	if seconds, err := strconv.ParseUint(c.header.Get("Keepalive-Ping-Interval"), 10, 16); err == nil && seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return 90 * time.Second
}

// boundWrites lets a write wait for the client until the call ends, or until maxLateRead after over is closed.
func (c stream) boundWrites(ctx context.Context, over <-chan struct{}) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-over:
			_ = c.control.SetWriteDeadline(time.Now().Add(maxLateRead)) // every real connection supports deadlines
			<-ctx.Done()
		case <-ctx.Done():
		}
		_ = c.control.SetWriteDeadline(time.Now().Add(10 * time.Second)) // for the end of the stream
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// receive makes a read give up when the call ends, or after maxInputSilence.
func (c stream) receive(ctx context.Context, read func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, maxInputSilence)
	defer cancel()
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = c.control.SetReadDeadline(time.Now())
	})
	received := read()
	if !stop() {
		<-interrupted // the connection may not be touched once the handler has returned
	}
	return received
}
