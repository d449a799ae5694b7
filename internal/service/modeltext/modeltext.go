// Package modeltext puts what a run printed into the form and the size that a model is shown.
package modeltext

import (
	"strings"

	"github.com/glovebox/glovebox/sandbox"
)

// Cut brings text for a model down to the strict profile's size, whatever the run's.
func Cut(text string) string {
	text, _ = sandbox.Cut(text, sandbox.Strict().Limits.Stdout)
	return text
}

// CutError is Cut at the smaller size of stderr.
func CutError(text string) string {
	text, _ = sandbox.Cut(text, sandbox.Strict().Limits.Stderr)
	return text
}

// Printed is a run's standard output, and the text of what it displayed.
func Printed(r *sandbox.Result) string {
	parts := []string{r.Stdout}
	for _, display := range r.Displays {
		parts = append(parts, "[displayed] ", display["text/plain"], "\n")
	}
	return strings.Join(parts, "")
}
