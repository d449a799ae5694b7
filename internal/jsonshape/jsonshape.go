// Package jsonshape bounds what a JSON document will cost, before it is decoded.
package jsonshape

import (
	"fmt"

	"github.com/glovebox/glovebox/sandbox"
)

const (
	maxDepth = 256
	// MaxItems is the most items in a request. An item of three bytes takes
	// dozens once decoded, so the request's size is no bound.
	MaxItems = 40_000
)

// Check refuses a field's JSON if it is too deep or has too many items. What is
// malformed it leaves to the decoder. Opaque, when set, names the field or the
// member of it that is never decoded, and whose items therefore do not count.
func Check(field string, text []byte, opaque string) error {
	depth, items, member := 0, 0, []byte(field)
	var lastString []byte
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			start := i + 1
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			lastString = text[start:min(i, len(text), start+100)]
		case ':':
			if depth == 1 && field != opaque {
				member = lastString
			}
		case ',':
			if opaque == "" || string(member) != opaque {
				items++
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth > maxDepth {
			return &sandbox.RequestError{Field: string(member), Reason: fmt.Sprintf("is nested more than %d deep", maxDepth)}
		} else if items > MaxItems {
			return &sandbox.RequestError{Field: string(member), Reason: fmt.Sprintf("has more than %d items", MaxItems)}
		}
	}
	return nil
}
