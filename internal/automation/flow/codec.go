package flow

import (
	"errors"
	"time"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// Below these sizes a value is cheaper to write again than to look up.
const (
	sharedContainer = 48
	sharedString    = 128
	sharedInput     = 4 << 10
)

// codec writes the values of one run so that each is stored once. Without it, a
// variable that grows by an item per pass would make the log quadratic.
//
// A value becomes a flat list of definitions and then the root. Definitions are
// numbered through the whole run, and [n] refers to one:
//
//	["list", item...]  ["object", key, item...]  ["extend", [n], item...]  ["text", s]  ["date", s]
//	["input"]  ["input", key]
//
// The last two are the body that started the run, and a member of it, which are stored with the run already.
type codec struct {
	defined []expr.Value
	numbers map[expr.Value]int
	longest map[any]*expr.List // by lineage
	body    expr.Value
	// given has the definitions of the body and its members, if they are large.
	given map[expr.Value]*expr.List
}

func newCodec(body expr.Value) *codec {
	c := &codec{numbers: map[expr.Value]int{}, longest: map[any]*expr.List{}, body: body, given: map[expr.Value]*expr.List{}}
	if expr.Size(body) >= sharedInput {
		c.given[body] = expr.NewList("input")
	}
	members, _ := body.(*expr.Object)
	for key, v := range members.All() {
		if expr.Size(v) >= sharedInput {
			c.given[v] = expr.NewList("input", key)
		}
	}
	return c
}

func (c *codec) encode(v expr.Value) []byte {
	var parts []expr.Value
	root := c.flatten(v, &parts)
	return expr.Encode(expr.NewList(append(parts, root)...))
}

func (c *codec) flatten(v expr.Value, parts *[]expr.Value) expr.Value {
	if shared(v) {
		if n, ok := c.numbers[v]; ok {
			return expr.NewList(int64(n))
		} else if definition, ok := c.given[v]; ok {
			*parts = append(*parts, definition)
			return expr.NewList(int64(c.define(v)))
		}
	}
	var definition []expr.Value
	switch v := v.(type) {
	case *expr.List:
		definition = []expr.Value{"list"}
		items := v.Items()
		earlier := c.longest[v.Lineage()]
		if added, ok := v.Extends(earlier); ok {
			definition, items = []expr.Value{"extend", c.flatten(earlier, parts)}, added
		}
		for _, item := range items {
			definition = append(definition, c.flatten(item, parts))
		}
	case *expr.Object:
		definition = []expr.Value{"object"}
		for key, item := range v.All() {
			definition = append(definition, key, c.flatten(item, parts))
		}
	case time.Time:
		definition = []expr.Value{"date", v.Format(time.RFC3339Nano)}
	default:
		if !shared(v) {
			return v
		}
		definition = []expr.Value{"text", v}
	}
	*parts = append(*parts, expr.NewList(definition...))
	return expr.NewList(int64(c.define(v)))
}

func shared(v expr.Value) bool {
	switch v := v.(type) {
	case *expr.List, *expr.Object:
		return expr.Size(v) >= sharedContainer
	case string:
		return len(v) >= sharedString
	}
	return false
}

func (c *codec) define(v expr.Value) int {
	n := len(c.defined)
	c.defined = append(c.defined, v)
	if shared(v) {
		c.numbers[v] = n
		if list, ok := v.(*expr.List); ok {
			c.longest[list.Lineage()] = list
		}
	}
	return n
}

var errDamaged = errors.New("a checkpoint is damaged")

func (c *codec) decode(data []byte) (expr.Value, error) {
	document, _ := expr.Decode(data)
	parts, ok := document.(*expr.List)
	if !ok || parts.Len() == 0 {
		return nil, errDamaged
	}
	last := parts.Len() - 1
	for _, part := range parts.Items()[:last] {
		definition, ok := part.(*expr.List)
		if !ok || definition.Len() == 0 {
			return nil, errDamaged
		}
		items, err := c.resolve(definition.Items()[1:])
		if err != nil {
			return nil, err
		}
		v, err := c.rebuild(definition.Items()[0], items)
		if err != nil {
			return nil, err
		}
		c.define(v)
	}
	root, err := c.resolve(parts.Items()[last:])
	if err != nil {
		return nil, err
	}
	return root[0], nil
}

func (c *codec) resolve(items []expr.Value) ([]expr.Value, error) {
	resolved := make([]expr.Value, len(items))
	for i, item := range items {
		resolved[i] = item
		if reference, ok := item.(*expr.List); ok && reference.Len() == 1 {
			n, ok := reference.Items()[0].(int64)
			if !ok || n < 0 || n >= int64(len(c.defined)) {
				return nil, errDamaged
			}
			resolved[i] = c.defined[n]
		}
	}
	return resolved, nil
}

func (c *codec) rebuild(kind expr.Value, items []expr.Value) (expr.Value, error) {
	switch {
	case kind == "list":
		return expr.NewList(items...), nil
	case kind == "object":
		o := expr.NewObject()
		for ; len(items) > 1; items = items[2:] {
			o.Set(expr.Render(items[0]), items[1])
		}
		return o, nil
	case kind == "input" && len(items) == 0:
		return c.body, nil
	case len(items) == 0:
	case kind == "input":
		return member(c.body, expr.Render(items[0])), nil
	case kind == "text":
		return items[0], nil
	case kind == "date":
		return time.Parse(time.RFC3339Nano, expr.Render(items[0]))
	case kind == "extend":
		if earlier, ok := items[0].(*expr.List); ok {
			return earlier.Append(items[1:]...), nil
		}
	}
	return nil, errDamaged
}
