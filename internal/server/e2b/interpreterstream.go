package e2b

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/service/sandboxes"
	"github.com/glovebox/glovebox/sandbox"
)

const (
	// Text is gathered for a moment, as Jupyter does, so that what one print wrote arrives as one message.
	gatherTime, gatherSize = 100 * time.Millisecond, 64 << 10
	// Node gives up on an answer that is silent for five minutes. A sign of life comes
	// no sooner than that needs, since it also restarts the timeout of Python's SDK.
	cellKeepAlive = 4 * time.Minute
)

type cellEvent = map[string]any

// cellStream writes the answer to /execute as lines of JSON, and calls lost when the client stops reading them.
type cellStream struct {
	w    http.ResponseWriter
	lost func()

	mu            sync.Mutex
	begun, closed bool
	// pending is text that has been gathered from the stream named kind, since a time.
	pending []byte
	kind    string
	since   time.Time
	// timer sends that text or, while there is none, a sign of life.
	timer *time.Timer
}

func (c *cellStream) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	c.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the lines back
	c.begun, c.timer = true, time.AfterFunc(cellKeepAlive, c.tick)
	_ = http.NewResponseController(c.w).Flush() // the next write notices a client that has left
}

func (c *cellStream) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.begun {
		c.timer.Stop()
	}
}

func (c *cellStream) send(event cellEvent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendText(len(c.pending))
	c.write(event)
}

func (c *cellStream) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) == 0 {
		c.write(cellEvent{"type": "keepalive"})
	} else {
		c.sendLines()
	}
}

// sendLines sends the whole lines that are pending or, if there are none, the whole characters.
func (c *cellStream) sendLines() {
	if end := bytes.LastIndexByte(c.pending, '\n'); end >= 0 {
		c.sendText(end + 1)
	} else {
		c.sendText(sandboxes.WholeCharacters(c.pending))
	}
	if len(c.pending) > 0 && !c.closed {
		c.timer.Reset(gatherTime)
	}
}

func (c *cellStream) sendText(size int) {
	if size > 0 {
		c.write(cellEvent{"type": c.kind, "text": string(c.pending[:size]), "timestamp": c.since.UnixNano()})
		c.pending = append(c.pending[:0], c.pending[size:]...)
	}
}

func (c *cellStream) write(event cellEvent) {
	if c.closed {
		return
	}
	c.timer.Reset(cellKeepAlive)
	line, _ := json.Marshal(event) // it has only strings, numbers and JSON that has been checked
	// Python's SDK also ends a line at this character, which alone of such is not escaped.
	line = bytes.ReplaceAll(line, []byte("\u0085"), []byte(`\u0085`))
	if _, err := c.w.Write(append(line, '\n')); err != nil || http.NewResponseController(c.w).Flush() != nil {
		c.closed = true
		c.lost()
	}
}

// text returns the writer of "stdout" or "stderr".
func (c *cellStream) text(kind string) io.Writer { return cellText{c, kind} }

type cellText struct {
	stream *cellStream
	kind   string
}

func (t cellText) Write(p []byte) (int, error) {
	c := t.stream
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kind != t.kind {
		c.sendText(len(c.pending))
	}
	if len(c.pending) == 0 {
		c.kind, c.since = t.kind, time.Now()
		c.timer.Reset(gatherTime)
	}
	if c.pending = append(c.pending, p...); len(c.pending) >= gatherSize {
		c.sendLines()
	}
	return len(p), nil
}

// resultFields names the parts of a display for which the SDKs have a field. The others are extra.
var resultFields = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex", "image/svg+xml": "svg",
	"image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf", "application/json": "json",
	"application/javascript": "javascript", sandbox.MIMETable: "data", sandbox.MIMEChart: "chart",
}

func resultEvent(display sandbox.Display) cellEvent {
	event, extra := cellEvent{"type": "result", "is_main_result": display[sandbox.MIMEValue] != ""}, cellEvent{}
	for mime, text := range display {
		var value any = text
		if mime == "text/plain" {
			value = unquoted(text)
		} else if strings.HasSuffix(mime, "json") && json.Valid([]byte(text)) {
			value = json.RawMessage(text)
		}
		if field := resultFields[mime]; field != "" {
			event[field] = value
		} else if mime != sandbox.MIMEValue {
			extra[mime], event["extra"] = value, extra
		}
	}
	return event
}

// unquoted gives a string's representation as E2B does, without the quotes around it.
func unquoted(text string) string {
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '\'' || text[0] == '"') {
		return text[1:last]
	}
	return text
}
