// Package jsonshape bounds what a JSON document will cost, before it is decoded.
// What is malformed it leaves to the decoder.
package jsonshape

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"
)

const (
	maxDepth = 256
	// MaxItems is the most items in a request. An item of three bytes takes
	// dozens once decoded, so the request's size is no bound.
	MaxItems = 40_000
)

// Excess names the field or member that is too deep or too long.
type Excess struct{ Field, Reason string }

func (e *Excess) Error() string { return e.Field + ": " + e.Reason }

// Check returns an *Excess if a field's JSON is too deep or has too many items. Opaque, when set,
// names the field or the member of it that is never decoded, and whose items therefore do not count.
func Check(field string, text []byte, opaque string) error {
	items, member := 0, []byte(field)
	for m := range marks(text) {
		switch {
		case m.char == ':' && m.depth == 1 && field != opaque:
			member = m.lastString[:min(len(m.lastString), 100)]
		case m.char == ',' && (opaque == "" || string(member) != opaque):
			items++
		}
		if m.depth > maxDepth {
			return &Excess{string(member), fmt.Sprintf("is nested more than %d deep", maxDepth)}
		} else if items > MaxItems {
			return &Excess{string(member), fmt.Sprintf("has more than %d items", MaxItems)}
		}
	}
	return nil
}

// CheckEncoding refuses text that is not UTF-8, in which a decoder would replace characters in silence.
func CheckEncoding(text []byte) error {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return errors.New("the text is in UTF-16; save it as UTF-8")
	} else if utf8.Valid(text) {
		return nil
	}
	for at := 0; ; {
		char, size := utf8.DecodeRune(text[at:])
		if char == utf8.RuneError && size <= 1 {
			return fmt.Errorf("the text is not UTF-8: line %d has the byte %#x, as Windows-1252 or Latin-1 would; save it as UTF-8",
				1+bytes.Count(text[:at], []byte("\n")), text[at])
		}
		at += size
	}
}

// Deeper reports whether text nests more than levels deep.
func Deeper(text []byte, levels int) bool {
	for m := range marks(text) {
		if m.depth > levels {
			return true
		}
	}
	return false
}

// mark is a colon, a comma or an opening bracket, outside any string.
type mark struct {
	char       byte
	at, depth  int
	lastString []byte
}

func marks(text []byte) iter.Seq[mark] {
	return func(yield func(mark) bool) {
		var m mark
		for i := 0; i < len(text); i++ {
			switch m.char = text[i]; m.char {
			case '"':
				start := i + 1
				for i++; i < len(text) && text[i] != '"'; i++ {
					if text[i] == '\\' {
						i++
					}
				}
				m.lastString = text[start:min(i, len(text))]
			case ']', '}':
				m.depth--
			case '[', '{':
				m.depth++
				fallthrough
			case ':', ',':
				if m.at = i; !yield(m) {
					return
				}
			}
		}
	}
}

// Weight is about how much memory a document takes while it is worked on as a tree of values, garbage included.
func Weight(text []byte) int64 {
	weight := 4 * int64(len(text))
	for m := range marks(text) {
		if weight += 32; m.char == '[' || m.char == '{' {
			weight += 128
		}
	}
	return weight
}

// Marshal is json.Marshal without the escapes for HTML, each of which takes six times its character's size.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// DecodeStrict decodes the first JSON value of a text, and refuses a member for which into has no field.
func DecodeStrict(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Member returns the value of a key of a document that is a JSON object in UTF-8, or else nil. It decodes none of the other members.
func Member(text []byte, key string) (value json.RawMessage) {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil
	}
	for m := range marks(text) {
		if m.char == ':' && m.depth == 1 && string(m.lastString) == key {
			value = text[m.at+1:]
		}
	}
	var first json.RawMessage
	_ = json.NewDecoder(bytes.NewReader(value)).Decode(&first) // it fails only if there is no such key
	return first
}
