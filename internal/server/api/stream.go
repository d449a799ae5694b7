package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const eventStream = "text/event-stream"

// runFunc is Runs.Run with its caller filled in, or the like for a kept sandbox.
type runFunc func(context.Context, runs.Request) (*store.Run, error)

// answerRun does a run and answers with it: whole, or as events if the client accepts them.
func (s *Server) answerRun(w http.ResponseWriter, r *http.Request, req runs.Request, do runFunc) error {
	if strings.Contains(r.Header.Get("Accept"), eventStream) {
		return s.streamRun(w, r, req, do)
	}
	run, err := do(r.Context(), req)
	if err == nil {
		writeRun(w, run)
	}
	return err
}

func writeRun(w http.ResponseWriter, run *store.Run) {
	status := http.StatusOK
	if run.Open() {
		status = http.StatusAccepted
		w.Header().Set("Location", "/v1/runs/"+run.ID)
	}
	writeJSON(w, status, "application/json", run.Answer())
}

// streamRun sends nothing until the run has begun, so that a refusal keeps its HTTP status.
func (s *Server) streamRun(w http.ResponseWriter, r *http.Request, req runs.Request, do runFunc) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	e := &events{w: w, lost: cancel}
	defer e.close()
	stdout, stderr := &textEvents{events: e, name: "stdout"}, &textEvents{events: e, name: "stderr"}
	req.Stdout, req.Stderr = stdout, stderr
	req.OnStart = func(id string) { e.send("start", map[string]string{"id": id}) }
	req.OnDisplay = func(d sandbox.Display) { e.send("display", d) }
	run, err := do(ctx, req)
	stdout.flush(0)
	stderr.flush(0)
	switch {
	case err == nil:
		e.send("result", run.Answer())
	case e.keepAlive == nil:
		return err
	default:
		e.send("error", s.Problem(http.Header{}, err))
	}
	return nil
}

// keepAliveInterval is well under the minute after which proxies drop a silent answer.
const keepAliveInterval = 15 * time.Second

// events writes server-sent events, and calls lost when the client stops reading them.
type events struct {
	w    http.ResponseWriter
	lost func()

	mu        sync.Mutex
	keepAlive *time.Timer // set by the first event
	closed    bool
}

func (e *events) send(name string, value any) {
	data, _ := jsonshape.Marshal(value) // each has been through the record, or is plain strings
	e.write(fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, data))
}

func (e *events) write(text []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	if e.keepAlive == nil {
		e.w.Header().Set("Content-Type", eventStream)
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
		e.keepAlive = time.AfterFunc(keepAliveInterval, func() { e.write([]byte(":\n\n")) })
	}
	e.keepAlive.Reset(keepAliveInterval)
	_, err := e.w.Write(text)
	if err != nil || http.NewResponseController(e.w).Flush() != nil {
		e.closed = true
		e.lost()
	}
}

func (e *events) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.keepAlive != nil {
		e.keepAlive.Stop()
	}
}

// textEvents sends what is written to it as events, never splitting a character.
type textEvents struct {
	events  *events
	name    string
	pending []byte
}

func (t *textEvents) Write(p []byte) (int, error) {
	t.pending = append(t.pending, p...)
	t.flush(len(t.pending) - sandboxes.WholeCharacters(t.pending))
	return len(p), nil
}

// flush sends all but the last keep bytes.
func (t *textEvents) flush(keep int) {
	if n := len(t.pending) - keep; n > 0 {
		t.events.send(t.name, map[string]string{"text": string(t.pending[:n])})
		t.pending = append(t.pending[:0], t.pending[n:]...)
	}
}
