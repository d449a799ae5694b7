// Package expr is the expression language of workflow files, and its values.
//
// A field is compiled once, when its file is loaded, and evaluated against a
// Scope. Values are bound to the parsed tree, so data is never read as source.
package expr

import (
	"iter"
	"math/big"
	"slices"
	"sync"
	"time"
)

// Value is one of nil, bool, int64, *big.Int (only outside int64's range),
// float64 (finite), string, time.Time, *List and *Object. Values are shared
// between nodes and goroutines, so none is changed once it has been handed on.
type Value = any

// extent is kept by each container, because sharing lets a value that is small
// in memory be huge or deep when written out.
type extent struct {
	size  int64 // of the members
	depth int   // of the deepest member
}

func (e *extent) include(v Value) {
	e.size = min(e.size+Size(v)+1, 1<<61)
	e.depth = max(e.depth, depth(v))
}

// Size is about the length of v as JSON. It takes constant time.
func Size(v Value) int64 {
	switch v := v.(type) {
	case string:
		return int64(len(v)) + 2
	case *big.Int:
		return int64(v.BitLen() / 3)
	case time.Time:
		return 34
	case *List:
		return v.size + 2
	case *Object:
		if v != nil {
			return v.size + 2
		}
	}
	return 8
}

func depth(v Value) int {
	switch v := v.(type) {
	case *List:
		return v.depth + 1
	case *Object:
		if v != nil {
			return v.depth + 1
		}
	}
	return 0
}

// List is an immutable sequence.
type List struct {
	extent
	items []Value
	line  *lineage
}

// lineage is shared by lists of which each is a prefix of the longest.
type lineage struct {
	mu      sync.Mutex
	longest int
}

// NewList returns a list that takes the items over.
func NewList(items ...Value) *List {
	l := &List{items: slices.Clip(items), line: &lineage{longest: len(items)}}
	for _, v := range items {
		l.include(v)
	}
	return l
}

// Len is the number of items.
func (l *List) Len() int { return len(l.items) }

// Items returns the list's own storage, which must not be changed.
func (l *List) Items() []Value { return slices.Clip(l.items) }

// Append returns l followed by the items. Appending to the result, over and
// over, takes constant amortised time; appending to one list twice copies it.
func (l *List) Append(items ...Value) *List {
	next, _ := l.append(items)
	return next
}

func (l *List) append(items []Value) (next *List, copied int) {
	next = &List{extent: l.extent, items: l.items, line: l.line}
	for _, v := range items {
		next.include(v)
	}
	l.line.mu.Lock()
	defer l.line.mu.Unlock()
	if l.line.longest != len(l.items) {
		next.items, next.line, copied = slices.Clip(l.items), &lineage{}, len(l.items)
	}
	next.items = append(next.items, items...)
	next.line.longest = len(next.items)
	return next, copied
}

// Extends reports in constant time whether l was made by appending to earlier,
// and returns what was appended. Lists that are merely equal are unrelated.
func (l *List) Extends(earlier *List) (added []Value, ok bool) {
	if earlier == nil || l.line != earlier.line || len(l.items) < len(earlier.items) {
		return nil, false
	}
	return l.Items()[len(earlier.items):], true
}

// Lineage is a map key that is equal for two lists when one extends the other.
func (l *List) Lineage() any { return l.line }

// Object is a map that keeps its keys in order. A nil Object reads as empty.
type Object struct {
	extent
	keys   []string
	values []Value
	index  map[string]int // nil while a scan is quicker
}

// NewObject returns an empty object.
func NewObject() *Object { return &Object{} }

// Set adds or replaces a key and returns o. It is for building an object that
// nobody else holds yet: Clone any other first. An int is stored as an int64.
func (o *Object) Set(key string, v Value) *Object {
	if n, ok := v.(int); ok {
		v = int64(n)
	}
	if i := o.find(key); i >= 0 {
		o.size -= Size(o.values[i]) + 1
		o.values[i] = v
		o.include(v)
		return o
	}
	o.keys, o.values = append(o.keys, key), append(o.values, v)
	o.size += int64(len(key)) + 3
	o.include(v)
	if o.index == nil && len(o.keys) > 8 {
		o.index = map[string]int{}
	}
	for i := len(o.index); o.index != nil && i < len(o.keys); i++ {
		o.index[o.keys[i]] = i
	}
	return o
}

func (o *Object) find(key string) int {
	if o == nil {
		return -1
	}
	if o.index == nil {
		return slices.Index(o.keys, key)
	}
	if i, ok := o.index[key]; ok {
		return i
	}
	return -1
}

// Get returns the value of a key.
func (o *Object) Get(key string) (Value, bool) {
	if i := o.find(key); i >= 0 {
		return o.values[i], true
	}
	return nil, false
}

// Len is the number of keys.
func (o *Object) Len() int {
	if o == nil {
		return 0
	}
	return len(o.keys)
}

// All yields the keys and values in order.
func (o *Object) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range o.Len() {
			if !yield(o.keys[i], o.values[i]) {
				return
			}
		}
	}
}

// Clone returns a shallow copy.
func (o *Object) Clone() *Object {
	c := NewObject()
	for k, v := range o.All() {
		c.Set(k, v)
	}
	return c
}

// Truthy is false for null, false, zero and whatever is empty.
func Truthy(v Value) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case *List:
		return v.Len() > 0
	case *Object:
		return v.Len() > 0
	}
	return true
}

// TypeName is "null", "boolean", "number", "string", "date", "array" or "object".
func TypeName(v Value) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case int64, *big.Int, float64:
		return "number"
	case string:
		return "string"
	case time.Time:
		return "date"
	case *List:
		return "array"
	}
	return "object"
}
