package expr

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// notation is a way of writing values down.
type notation struct {
	comma, colon  string
	null, yes, no string
	quote         func([]byte, string) []byte
}

var (
	compactJSON = notation{",", ":", "null", "true", "false", appendJSONString}
	spacedJSON  = notation{", ", ": ", "null", "true", "false", appendJSONString}
	python      = notation{", ", ": ", "None", "True", "False", appendPythonString}
)

// Encode writes v as compact JSON. A whole float keeps its ".0", and a
// date-time becomes a string. Check Size first if v may be huge.
func Encode(v Value) []byte { return compactJSON.append(nil, v) }

// MarshalJSON writes the list as Encode does.
func (l *List) MarshalJSON() ([]byte, error) { return Encode(l), nil }

// MarshalJSON writes the object as Encode does.
func (o *Object) MarshalJSON() ([]byte, error) { return Encode(o), nil }

// Render writes v as it appears inside text: a string as it is, True, False and
// None, and lists and objects as JSON with spaces.
func Render(v Value) string {
	switch v.(type) {
	case *List, *Object:
		return string(spacedJSON.append(nil, v))
	}
	return PythonText(v)
}

// PythonText writes v as Python's str does.
func PythonText(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case time.Time:
		return isoTime(v)
	}
	return string(python.append(nil, v))
}

func (n *notation) append(b []byte, v Value) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, n.null...)
	case bool:
		if v {
			return append(b, n.yes...)
		}
		return append(b, n.no...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case *big.Int:
		return v.Append(b, 10)
	case float64:
		return appendFloat(b, v)
	case string:
		return n.quote(b, v)
	case time.Time:
		return n.quote(b, isoTime(v))
	case *List:
		b = append(b, '[')
		for i, item := range v.items {
			if i > 0 {
				b = append(b, n.comma...)
			}
			b = n.append(b, item)
		}
		return append(b, ']')
	case *Object:
		b = append(b, '{')
		for i := range v.Len() {
			if i > 0 {
				b = append(b, n.comma...)
			}
			b = n.append(append(n.quote(b, v.keys[i]), n.colon...), v.values[i])
		}
		return append(b, '}')
	}
	panic(fmt.Sprintf("expr: %T is not a Value", v))
}

// appendFloat writes the shortest digits that read back, laid out as Python does.
func appendFloat(b []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.AppendFloat(b, f, 'f', 1, 64)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}

func isoTime(t time.Time) string {
	if t.Nanosecond() >= 1000 {
		return t.Format("2006-01-02T15:04:05.000000-07:00")
	}
	return t.Format("2006-01-02T15:04:05-07:00")
}

// appendJSONString escapes only what JSON requires, which encoding/json cannot do.
func appendJSONString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ':
			b = append(b, string(r)...)
		case strings.ContainsRune("\b\f\n\r\t", r):
			b = append(b, '\\', "bfnrt"[strings.IndexRune("\b\f\n\r\t", r)])
		default:
			b = hex.AppendEncode(append(b, `\u00`...), []byte{byte(r)})
		}
	}
	return append(b, '"')
}

func appendPythonString(b []byte, s string) []byte {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b = append(b, byte(quote))
	for _, r := range s {
		switch {
		case r == quote || r == '\\':
			b = append(b, '\\', byte(r))
		case unicode.IsPrint(r):
			b = append(b, string(r)...)
		case r < 0x100 && !strings.ContainsRune("\n\r\t", r):
			b = fmt.Appendf(b, `\x%02x`, r)
		default:
			b = append(b, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	return append(b, byte(quote))
}
