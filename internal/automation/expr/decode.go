package expr

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxDepth is how deeply lists and objects may nest.
	maxDepth = 200
	// maxDigits bounds an integer, since converting one takes quadratic time.
	// Python has the same limit.
	maxDigits = 4300
)

// JSONError says where a document stops being acceptable. Both counts start at 1.
type JSONError struct {
	Line, Column int
	Reason       string
}

func (e *JSONError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
}

// Decode parses one JSON document, after any byte-order mark. It keeps the order
// of keys, and integers apart from floats. Its errors are *JSONError.
func Decode(data []byte) (Value, error) {
	d, err := newDecoder(data)
	if err != nil {
		return nil, err
	}
	return d.value(0)
}

// Compact is Encode of Decode, without the memory that the values would take, but it keeps a key
// that is repeated. Within is the number of lists and objects that the document is going to be put in.
func Compact(data []byte, within int) ([]byte, error) {
	d, err := newDecoder(data)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(d.data))
	for depth := within; d.pos < len(d.data); {
		switch c := d.data[d.pos]; {
		case c <= ' ':
			d.pos++
		case strings.IndexByte("[]{},:", c) < 0:
			scalar, err := d.value(0)
			if err != nil {
				return nil, err
			}
			out = compactJSON.append(out, scalar)
		default:
			switch c {
			case ']', '}':
				depth--
			case '[', '{':
				if depth++; depth > maxDepth {
					return nil, d.fail(fmt.Sprintf("nested more than %d deep", maxDepth-within))
				}
			}
			out, d.pos = append(out, c), d.pos+1
		}
	}
	return out, nil
}

func newDecoder(data []byte) (*decoder, error) {
	d := &decoder{data: bytes.TrimPrefix(data, []byte("\ufeff"))}
	if !json.Valid(d.data) {
		// With a space added, the offset of an early end lies past the last byte.
		err := json.Unmarshal(append(bytes.Clone(d.data), ' '), new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			d.pos = min(max(int(syntax.Offset)-1, 0), len(d.data))
		}
		return nil, d.fail(err.Error())
	}
	return d, nil
}

// decoder walks a document that is known to be valid.
type decoder struct {
	data []byte
	pos  int
}

func (d *decoder) fail(reason string) error {
	before := d.data[:d.pos]
	return &JSONError{
		Line:   bytes.Count(before, []byte("\n")) + 1,
		Column: utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1,
		Reason: reason,
	}
}

// peek moves to the next token that is not a separator.
func (d *decoder) peek() byte {
	for d.data[d.pos] <= ' ' || d.data[d.pos] == ',' || d.data[d.pos] == ':' {
		d.pos++
	}
	return d.data[d.pos]
}

func (d *decoder) value(depth int) (Value, error) {
	switch c := d.peek(); c {
	case '"':
		return d.text(), nil
	case '[', '{':
		if depth >= maxDepth {
			return nil, d.fail(fmt.Sprintf("nested more than %d deep", maxDepth))
		}
		d.pos++
		if c == '[' {
			return d.list(depth + 1)
		}
		return d.object(depth + 1)
	case 't':
		d.pos += len("true")
		return true, nil
	case 'f':
		d.pos += len("false")
		return false, nil
	case 'n':
		d.pos += len("null")
		return nil, nil
	}
	end := d.pos
	for end < len(d.data) && strings.IndexByte("0123456789+-.eE", d.data[end]) >= 0 {
		end++
	}
	n, err := parseNumber(string(d.data[d.pos:end]))
	if err != nil {
		return nil, d.fail(err.Error())
	}
	d.pos = end
	return n, nil
}

func (d *decoder) list(depth int) (Value, error) {
	var items []Value
	for d.peek() != ']' {
		v, err := d.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, v)
	}
	d.pos++
	return NewList(items...), nil
}

func (d *decoder) object(depth int) (Value, error) {
	o := NewObject()
	for d.peek() != '}' {
		key := d.text()
		v, err := d.value(depth)
		if err != nil {
			return nil, err
		}
		o.Set(key, v)
	}
	d.pos++
	return o, nil
}

func (d *decoder) text() (s string) {
	start, escaped := d.pos, false
	for d.pos++; d.data[d.pos] != '"'; d.pos++ {
		if d.data[d.pos] == '\\' {
			escaped = true
			d.pos++
		}
	}
	d.pos++
	quoted := d.data[start:d.pos]
	if !escaped && utf8.Valid(quoted) {
		return string(quoted[1 : len(quoted)-1])
	}
	_ = json.Unmarshal(quoted, &s) // known to be valid
	return s
}

// parseNumber reads a decimal number, which is a float if it has a point or an exponent.
func parseNumber(s string) (Value, error) {
	if len(s) > maxDigits {
		return nil, fmt.Errorf("a number has more than %d digits", maxDigits)
	}
	if strings.ContainsAny(s, ".eE") {
		if f, err := strconv.ParseFloat(s, 64); err == nil && !strings.ContainsAny(s, "xX") {
			return f, nil
		}
	} else if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return n, nil
	} else if n, ok := new(big.Int).SetString(s, 10); ok {
		return n, nil
	}
	return nil, fmt.Errorf("%.40q is not a number within range", s)
}

// FromGo converts whatever encoding/json can write.
func FromGo(v any) (Value, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

// UnmarshalJSON reads an object as Decode does.
func (o *Object) UnmarshalJSON(data []byte) error {
	v, err := Decode(data)
	if err != nil || v == nil {
		return err
	}
	read, ok := v.(*Object)
	if !ok {
		return fmt.Errorf("want a JSON object, found %s", TypeName(v))
	}
	*o = *read
	return nil
}
