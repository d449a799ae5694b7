package engine

import (
	"cmp"
	"strings"
	"sync"
)

// Diagnostics keeps the start of what a launcher prints, for Box.Failure.
// It is safe for concurrent use.
type Diagnostics struct {
	mu   sync.Mutex
	text []byte
}

func (d *Diagnostics) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text = append(d.text, p[:min(len(p), 2048-len(d.text))]...)
	return len(p), nil
}

// String returns the text as one line.
func (d *Diagnostics) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(strings.Join(strings.Fields(string(d.text)), " "), "it printed nothing")
}
