package expr

import (
	"fmt"
	"slices"
	"strings"
)

// bind makes the names local wherever n uses them, and reports whether it does.
func bind(n *node, names ...string) (used bool) {
	n.walk(func(n *node) bool {
		// $item stays the loop's item; only the bare word is the local one.
		if (n.kind == kindName || n.kind == kindWord) && !strings.HasPrefix(n.source, "$") && slices.Contains(names, n.text) {
			n.kind, used = kindLocal, true
		}
		return true
	})
	return used
}

// prepareMethod compiles the arguments that are source text themselves.
func prepareMethod(call *node, nesting int) error {
	if len(call.words) > 0 {
		return fmt.Errorf(".%s() takes no named arguments", call.text)
	}
	switch fold(call.text) {
	case "regexreplace":
		if len(call.args) > 1 {
			if pattern, ok := call.args[1].value.(string); ok && unicodeCost(pattern) == 0 {
				_, _, err := parsePattern(pattern)
				return err
			}
		}
	case "map", "filter", "sort", "distinctby":
		if call.kind = kindEach; len(call.args) == 1 {
			call.args = append(call.args, literal("item"))
		}
		item, err := itemExpression(call.args[1], fold(call.text) == "map", nesting)
		call.args[1] = item
		return err
	}
	return nil
}

// itemExpression compiles the argument of map, filter, sort or distinctBy.
func itemExpression(arg *node, mayBeText bool, nesting int) (*node, error) {
	source, isText := arg.value.(string)
	if !isText {
		if bind(arg, "item") {
			return arg, nil
		}
		// Data may name a key to go by, but it is never evaluated.
		return &node{kind: kindCall, text: byPath, args: []*node{{kind: kindLocal, text: "item"}, arg}}, nil
	}
	n, err := parse(source, 0, nesting)
	if err == nil {
		n.walk(func(n *node) bool { return pathsInConcat(n, nesting+quoteNesting) })
		bind(n, "item")
	}
	if !mayBeText {
		return n, err
	}
	text, paths := itemTemplate(source, nesting)
	switch {
	case err == nil && paths > 0 && n.kind == kindBinary:
		return either(n, text), nil
	case err != nil && paths > 0 && !strings.ContainsAny(source, "()"):
		return text, nil
	}
	return n, err
}

// pathsInConcat reads concat('item.id') as concat(item.id).
func pathsInConcat(n *node, nesting int) bool {
	if n.kind == kindCall && n.text == "concat" {
		for i, arg := range n.args {
			if s, ok := arg.value.(string); ok && strings.HasPrefix(s, "item.") {
				if path, err := parse(s, 0, nesting); err == nil && path.kind == kindMember {
					n.args[i] = path
				}
			}
		}
	}
	return true
}

// itemTemplate reads source as text with item.x in it, and counts those.
func itemTemplate(source string, nesting int) (n *node, paths int) {
	n = &node{kind: kindTemplate}
	from := 0
	for i := 0; i < len(source); {
		word := max(wordLength(source[i:]), 1)
		if strings.HasPrefix(source[i:], "item.") && (i == 0 || !strings.Contains(".$", source[i-1:i])) {
			var unclosed bool
			if word, unclosed = spanLength(source[i:]); unclosed {
				break
			}
			if path, err := parse(source[i:i+word], 0, nesting); err == nil {
				bind(path, "item")
				n.args = append(n.args, quoted(source[from:i], nesting), path)
				from, paths = i+word, paths+1
			}
		}
		i += word
	}
	n.args = append(n.args, quoted(source[from:], nesting))
	return n, paths
}

// each applies a method whose argument is an item expression.
func (e *Evaluator) each(n *node) Value {
	of := e.eval(n.args[0])
	if of == nil {
		return nil
	}
	if o, ok := of.(*Object); ok {
		of = e.entries(o)
	}
	items := as[*List](of).items
	keys := make([]Value, len(items))
	e.locals = append(e.locals, local{name: "item"})
	for i, item := range items {
		e.locals[len(e.locals)-1].value = item
		keys[i] = e.orNull(n.args[1])
	}
	e.locals = e.locals[:len(e.locals)-1]
	switch fold(n.text) {
	case "filter":
		return e.keep(items, func(i int) bool { return Truthy(keys[i]) })
	case "distinctby":
		return e.distinct(items, keys)
	case "sort":
		order := optional(e.all(n.args[2:]), 0, "asc")
		return e.sortOrLeave(items, keys, strings.EqualFold(order, "desc"))
	}
	return NewList(keys...)
}

func (e *Evaluator) sortOrLeave(items, keys []Value, descending bool) (sorted Value) {
	defer catch(func(err typeError) {
		e.warn("the list was left unsorted: %s", err.reason)
		sorted = NewList(items...)
	})
	return e.sort(items, keys, descending)
}
