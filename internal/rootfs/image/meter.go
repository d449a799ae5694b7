package image

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/docker/go-units"
)

// Meter shows how far a pull has come, on one line of a terminal.
type Meter struct {
	out   io.Writer
	name  string
	mu    sync.Mutex
	shown time.Time
}

// NewMeter returns a meter for the named image. With a nil writer it shows nothing.
func NewMeter(out io.Writer, name string) *Meter { return &Meter{out: out, name: name} }

// Show redraws the line, at most ten times a second.
func (m *Meter) Show(done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.out == nil || time.Since(m.shown) < 100*time.Millisecond {
		return
	}
	m.shown = time.Now()
	// A line that wraps cannot be overwritten.
	fmt.Fprintf(m.out, "\r\x1b[Kpulling %.44s: %s of %s", m.name, units.HumanSize(float64(done)), units.HumanSize(float64(total)))
}

// Clear erases the line.
func (m *Meter) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.shown.IsZero() {
		fmt.Fprint(m.out, "\r\x1b[K")
	}
}
