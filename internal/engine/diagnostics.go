package engine

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/spec"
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

// NoProgram is the refusal for an image that lacks the init's interpreter.
func NoProgram(launch Spec) *spec.RefusedError {
	return &spec.RefusedError{
		Cause: fmt.Sprintf("the image %s has no %s on its PATH", launch.Image.Name, launch.Argv[0]),
		Fix:   "use one that has, such as python:3.12-slim",
	}
}
