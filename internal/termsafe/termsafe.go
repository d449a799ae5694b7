// Package termsafe keeps untrusted text from commanding a terminal.
package termsafe

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns s on one line, with all that is invisible or a control spelled out.
func Line(s string) string { return spell(s, "") }

// Text is Line, but keeps line feeds and tabs.
func Text(s string) string { return spell(s, "\n\t") }

func spell(s, keep string) string {
	var out []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		hidden := !unicode.IsGraphic(r) || r == '\u2800' || // a blank in braille
			unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
		out = appendRune(out, s[:size], r, hidden && !strings.ContainsRune(keep, r))
		s = s[size:]
	}
	return string(out)
}

func appendRune(out []byte, raw string, r rune, escape bool) []byte {
	switch {
	case r == utf8.RuneError && len(raw) == 1:
		return fmt.Appendf(out, `\x%02x`, raw[0])
	case !escape:
		return append(out, raw...)
	case r == '\n':
		return append(out, `\n`...)
	case r > 0xffff:
		return fmt.Appendf(out, `\U%08x`, r)
	}
	return fmt.Appendf(out, `\u%04x`, r) // valid inside a JSON string too
}

// Writer passes on a program's output: text, line controls and colour. It drops
// sequences that move the cursor or erase, and spells out every other control.
type Writer struct {
	to       io.Writer
	held     []byte // the start of a character or a sequence that the next write may complete
	coloured bool
}

const longestSequence = 64

// NewWriter returns a Writer, which must be closed.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to} }

func (w *Writer) Write(p []byte) (int, error) {
	in, out := append(w.held, p...), make([]byte, 0, len(p))
	for len(in) > 0 && utf8.FullRune(in) {
		if in[0] == 0x1b {
			size := sequenceLength(in)
			if size < 0 {
				break
			}
			if size > 0 {
				if isColour(in[:size]) {
					out, w.coloured = append(out, in[:size]...), true
				}
				in = in[size:]
				continue
			}
		}
		r, size := utf8.DecodeRune(in)
		control := unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' || r > 0x600 && unicode.Is(unicode.Bidi_Control, r)
		out, in = appendRune(out, string(in[:size]), r, control), in[size:]
	}
	w.held = bytes.Clone(in)
	_, err := w.to.Write(out)
	return len(p), err
}

// Close writes what was held back, and leaves the terminal in its own colours.
func (w *Writer) Close() error {
	rest := Line(string(w.held))
	if w.coloured {
		rest += "\x1b[0m"
	}
	w.held, w.coloured = nil, false
	_, err := io.WriteString(w.to, rest)
	return err
}

// sequenceLength measures the control sequence (ECMA-48, 5.4) that starts in.
// It returns 0 if there is none, and -1 if it is too early to say.
func sequenceLength(in []byte) int {
	for i := 1; i < len(in); i++ {
		switch c := in[i]; {
		case i == 1 && c != '[', i == longestSequence, c < 0x20, c > 0x7e:
			return 0
		case i > 1 && c >= 0x40:
			return i + 1
		}
	}
	return -1
}

// isColour accepts "select graphic rendition", unless it conceals text.
func isColour(sequence []byte) bool {
	body, ok := strings.CutSuffix(string(sequence[2:]), "m")
	if !ok || strings.Trim(body, "0123456789;:") != "" {
		return false
	}
	fields := strings.Split(body, ";")
	for i := 0; i < len(fields); i++ {
		attribute, _, _ := strings.Cut(fields[i], ":")
		switch strings.TrimLeft(attribute, "0") {
		case "8":
			return false
		case "38", "48", "58": // what follows is a colour's number, or its red, green and blue
			if i+1 < len(fields) && attribute == fields[i] {
				i += map[string]int{"5": 2, "2": 4}[fields[i+1]]
			}
		}
	}
	return true
}
