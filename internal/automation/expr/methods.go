package expr

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (e *Evaluator) method(n *node) Value {
	warned := len(e.warnings)
	of := e.eval(n.args[0])
	if fold(n.text) != "orempty" {
		return e.invoke(of, n.text, e.all(n.args[1:]))
	}
	if e.warnings = e.warnings[:warned]; of == nil {
		return ""
	}
	return of
}

// invoke calls a method. Null has them all, and they give null.
func (e *Evaluator) invoke(of Value, name string, args []Value) (v Value) {
	folded, ok := fold(name), false
	e.spend(stepCost + int64(len(name)))
	switch {
	case of == nil:
		return nil
	case folded == "length":
		return e.length(of)
	case folded == "contains":
		return e.contains(of, argument(args, 0))
	case folded == "tostring":
		return e.plain(of)
	case folded == "escape":
		return e.write(of, func(v Value) string { return string(spacedJSON.append(nil, v)) })
	}
	switch of := of.(type) {
	case string:
		v, ok = e.stringMethod(of, folded, args)
	case *List:
		v, ok = e.listMethod(of, folded, args)
	case *Object:
		v, ok = e.objectMethod(of, folded, args)
	case time.Time:
		v, ok = e.dateMethod(of, folded, args)
	}
	if !ok {
		panic(mismatch("%s has no method %.40s", TypeName(of), name))
	}
	return v
}

// plain is text, but with lists and objects as JSON.
func (e *Evaluator) plain(v Value) string {
	if depth(v) == 0 {
		return e.text(v)
	}
	return e.write(v, Render)
}

func (e *Evaluator) listMethod(l *List, name string, args []Value) (v Value, ok bool) {
	switch name {
	case "first":
		v, _ = e.item(l, int64(0))
	case "last":
		v, _ = e.item(l, int64(-1))
	case "random":
		v, _ = e.item(l, rand.Int64N(int64(max(l.Len(), 1))))
	case "add":
		v = e.add(l, argument(args, 0))
	case "reverse":
		v = e.slice(l, nil, nil, int64(-1))
	case "take":
		if n := required[int64](args, 0); n < 0 {
			v = e.slice(l, n, nil, nil)
		} else {
			v = e.slice(l, nil, n, nil)
		}
	case "flat":
		v = NewList(e.flatten(nil, l, optional(args, 0, int64(1)))...)
	case "distinct":
		v = e.distinct(l.items, l.items)
	case "notnull":
		v = e.keep(l.items, func(i int) bool { return l.items[i] != nil })
	case "join":
		v = e.join(e.sequence(l), optional(args, 0, ","))
	case "indexof":
		v = int64(slices.IndexFunc(l.items, func(v Value) bool { return e.equal(v, argument(args, 0)) }))
	default:
		return nil, false
	}
	return v, true
}

func (e *Evaluator) objectMethod(o *Object, name string, args []Value) (Value, bool) {
	switch name {
	case "get":
		if v, ok := e.item(o, argument(args, 0)); ok {
			return v, true
		}
		return optional[Value](args, 1, nil), true
	case "keys":
		return NewList(e.sequence(o)...), true
	case "values":
		e.steps(o.Len())
		return NewList(o.Clone().values...), true
	case "entries", "items":
		return e.entries(o), true
	}
	return nil, false
}

func (e *Evaluator) entries(o *Object) *List {
	e.steps(4 * o.Len())
	var entries []Value
	for key, v := range o.All() {
		entries = append(entries, NewObject().Set("key", key).Set("value", v))
	}
	return NewList(entries...)
}

func (e *Evaluator) add(l *List, items ...Value) *List {
	next, copied := l.append(items)
	e.steps(copied)
	return next
}

func (e *Evaluator) flatten(into []Value, l *List, levels int64) []Value {
	for _, v := range e.sequence(l) {
		if inner, ok := v.(*List); ok && levels > 0 {
			into = e.flatten(into, inner, levels-1)
		} else {
			into = append(into, v)
		}
	}
	return into
}

func (e *Evaluator) keep(items []Value, wanted func(i int) bool) *List {
	e.steps(len(items))
	var kept []Value
	for i, v := range items {
		if wanted(i) {
			kept = append(kept, v)
		}
	}
	return NewList(kept...)
}

func (e *Evaluator) distinct(items, keys []Value) *List {
	seen := map[string]bool{}
	return e.keep(items, func(i int) bool {
		e.spend(stepCost)
		key := e.write(keys[i], identity)
		first := !seen[key]
		seen[key] = true
		return first
	})
}

// identity is the same for equal values, whatever the order of their keys.
func identity(v Value) string {
	if f, ok := v.(float64); ok {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return string(appendIdentity(nil, v))
}

func appendIdentity(b []byte, v Value) []byte {
	switch v := v.(type) {
	case float64:
		// A larger one, in all its digits, could make the text many times its Size.
		if v == math.Trunc(v) && math.Abs(v) < 1<<63 {
			return strconv.AppendInt(b, int64(v), 10)
		}
	case *List:
		b = append(b, '[')
		for _, item := range v.items {
			b = append(appendIdentity(b, item), ',')
		}
		return append(b, ']')
	case *Object:
		b = append(b, '{')
		members := maps.Collect(v.All())
		for _, key := range slices.Sorted(maps.Keys(members)) {
			b = append(appendIdentity(appendJSONString(b, key), members[key]), ',')
		}
		return append(b, '}')
	}
	return compactJSON.append(b, v)
}

func (e *Evaluator) join(items []Value, separator string) string {
	texts, size := make([]string, len(items)), int64(0)
	for i, v := range items {
		texts[i] = e.plain(v)
		size += int64(len(texts[i]) + len(separator))
	}
	e.allocate(size)
	return strings.Join(texts, separator)
}

// sort is stable, and puts nulls last when ascending.
func (e *Evaluator) sort(items, keys []Value, descending bool) *List {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		if descending {
			i, j = j, i
		}
		switch e.spend(stepCost / 2); {
		case keys[i] == nil && keys[j] == nil:
			return 0
		case keys[i] == nil:
			return 1
		case keys[j] == nil:
			return -1
		}
		return e.compare(keys[i], keys[j])
	})
	sorted := make([]Value, len(items))
	for i, from := range order {
		sorted[i] = items[from]
	}
	return NewList(sorted...)
}
