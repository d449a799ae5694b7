package expr

import (
	"fmt"
	"strings"
)

// compileParameters reads a JSON object whose strings hold references. One with
// bare references, as in {"rows": $job.rows}, is read as an expression, so that
// data cannot add keys to it.
func compileParameters(source string) (*node, error) {
	if source == "" {
		return literal(NewObject()), nil
	}
	document, err := Decode([]byte(source))
	if err == nil {
		if _, ok := document.(*Object); !ok {
			return nil, fmt.Errorf("want a JSON object, found %s", TypeName(document))
		}
		return parameter(document)
	}
	n, syntax := parseWhole(source)
	switch {
	case syntax != nil || !strings.Contains(source, "$") || len(loneWords(n)) > 0:
		return nil, fmt.Errorf("want a JSON object: %w", err)
	case len(source) > maxExpression:
		return nil, checkLength(source)
	case n.kind == kindObject:
		return n, nil
	}
	// A whole reference may give the object, or its JSON text.
	return &node{kind: kindCall, text: "toJson", args: []*node{n}}, nil
}

func parameter(v Value) (*node, error) {
	var members []Value
	n := &node{kind: kindList}
	switch v := v.(type) {
	case string:
		return parameterText(v)
	case *List:
		members = v.items
	case *Object:
		n.kind, members = kindObject, v.values
	default:
		return literal(v), nil
	}
	for i, member := range members {
		value, err := parameter(member)
		if err != nil {
			return nil, err
		}
		if o, ok := v.(*Object); ok {
			n.args = append(n.args, literal(o.keys[i]))
		}
		n.args = append(n.args, value)
	}
	return n, nil
}

// parameterText keeps the type of a string that is one expression with no space.
func parameterText(s string) (*node, error) {
	if amount, ok := strings.CutPrefix(s, "$"); ok && numberLength(amount) == len(amount) {
		if n, err := parseNumber(amount); err == nil {
			return literal(n), nil
		}
	}
	return compile(s, ModePrompt)
}
