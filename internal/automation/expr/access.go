package expr

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// as returns v if it has the type that an operation needs.
func as[T any](v Value) T {
	t, ok := v.(T)
	if !ok {
		panic(mismatch("want %s, found %s", TypeName(t), TypeName(v)))
	}
	return t
}

// required returns an argument that must be there.
func required[T any](args []Value, i int) T { return as[T](argument(args, i)) }

// optional returns an argument that may be missing or null.
func optional[T any](args []Value, i int, otherwise T) T {
	if i >= len(args) || args[i] == nil {
		return otherwise
	}
	return as[T](args[i])
}

func argument(args []Value, i int) Value {
	if i >= len(args) {
		panic(mismatch("argument %d is missing", i+1))
	}
	return args[i]
}

// fold lets urlEncode and url_encode be the same name.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// property reads of.name.
func (e *Evaluator) property(of Value, name string) (Value, bool) {
	switch of := of.(type) {
	case time.Time:
		return dateProperty(of, fold(name))
	case *Object:
		if name != "length" {
			return e.item(of, name)
		}
	case string, *List:
	default:
		return nil, false
	}
	if name == "length" {
		return e.length(of), true
	}
	i, err := strconv.ParseInt(name, 10, 64)
	if err != nil {
		return nil, false
	}
	return e.item(of, i)
}

// item reads of[key].
func (e *Evaluator) item(of, key Value) (Value, bool) {
	if o, ok := of.(*Object); ok {
		e.spend(Size(key))
		return o.Get(e.text(key))
	}
	i, ok := key.(int64)
	if !ok || of == nil {
		return nil, false
	}
	n := e.length(of)
	if i < 0 {
		i += n
	}
	if i < 0 || i >= n {
		return nil, false
	}
	if l, ok := of.(*List); ok {
		return l.items[i], true
	}
	return e.slice(of, i, i+1, nil), true
}

func (e *Evaluator) length(v Value) int64 {
	switch v := v.(type) {
	case string:
		e.spend(int64(len(v)))
		return int64(utf8.RuneCountInString(v))
	case *List:
		return int64(v.Len())
	case *Object:
		return int64(v.Len())
	}
	panic(mismatch("%s has no length", TypeName(v)))
}

// sequence returns what Python would iterate over, and pays for one pass. The
// result must not be changed.
func (e *Evaluator) sequence(v Value) []Value {
	e.steps(int(e.length(v)))
	switch v := v.(type) {
	case string:
		return stringValues(strings.Split(v, ""))
	case *Object:
		if v == nil {
			return nil
		}
		return stringValues(v.keys)
	}
	return as[*List](v).Items()
}

func stringValues(texts []string) []Value {
	values := make([]Value, len(texts))
	for i, s := range texts {
		values[i] = s
	}
	return values
}

// slice follows Python's rules. A bound may be null.
func (e *Evaluator) slice(of, from, to, step Value) Value {
	bounds := []Value{from, to, step}
	switch of := of.(type) {
	case nil:
		return nil
	case string:
		e.spend(4 * int64(len(of)))
		return string(pick([]rune(of), bounds))
	}
	items := pick(as[*List](of).items, bounds)
	e.steps(len(items))
	return NewList(items...)
}

func pick[T any](items []T, bounds []Value) (picked []T) {
	n := int64(len(items))
	step := min(max(optional(bounds, 2, int64(1)), -n-1), n+1)
	if step == 0 {
		panic(mismatch("the step of a slice cannot be zero"))
	}
	first, end := int64(0), n
	if step < 0 {
		first, end = n-1, -1
	}
	bound := func(i int, otherwise int64) int64 {
		at := optional(bounds, i, otherwise)
		if at < 0 && bounds[i] != nil {
			at += n
		}
		return min(max(at, min(first, end)), max(first, end))
	}
	from, to := bound(0, first), bound(1, end)
	if step == 1 {
		return items[from:max(from, to)]
	}
	for i := from; (to-i)*step > 0; i += step {
		picked = append(picked, items[i])
	}
	return picked
}

// text is str(v), which writes a boolean in lower case.
func (e *Evaluator) text(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case bool:
		return strconv.FormatBool(v)
	}
	return e.write(v, PythonText)
}

// write pays for writing a value down, which escapes can make longer than its Size.
func (e *Evaluator) write(v Value, how func(Value) string) string {
	e.allocate(Size(v))
	text := how(v)
	if same, ok := v.(string); !ok || len(same) != len(text) {
		e.spend(4 * int64(len(text)))
	}
	return text
}
