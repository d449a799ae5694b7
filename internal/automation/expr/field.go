package expr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Mode says how the text of a field is read.
type Mode int

// The modes.
const (
	ModeText       Mode = iota // errorMessage, errorHandler message: always a string
	ModePrompt                 // userMessage, systemInstruction, hitlSummary: always a string
	ModeValue                  // mappings, variableValue
	ModeOutput                 // an output node's message and outputSchema
	ModeExpression             // arrayExpression, logMessage, switch expression, execute inputs
	ModeCondition              // always a bool
	ModeParameters             // codeParameters: always an *Object
)

// Scope gives names their values: labels, the fields of direct parents, "input"
// (the first input), "vars", "global", "error", "workflowName" and the like. It
// may give "now". $input.x, $UUID and the literals are handled here.
type Scope interface {
	Lookup(name string) (Value, bool)
}

// Lookup makes an object a Scope.
func (o *Object) Lookup(name string) (Value, bool) { return o.Get(name) }

// Field is a compiled field. It is safe for concurrent use.
type Field struct {
	root  *node
	mode  Mode
	paths [][]string
}

// Compile parses a field.
func Compile(source string, mode Mode) (*Field, error) {
	root, err := compile(source, mode)
	if err != nil {
		return nil, err
	}
	return newField(root, mode)
}

func newField(root *node, mode Mode) (*Field, error) {
	f := &Field{root: root, mode: mode, paths: pathsIn(root)}
	if slices.ContainsFunc(f.paths, func(path []string) bool { return len(path) > 1 && path[0] == credentials }) {
		return nil, errCredential
	}
	return f, nil
}

func compile(source string, mode Mode) (*node, error) {
	trimmed := strings.TrimSpace(source)
	switch {
	case mode == ModeCondition && trimmed == "":
		return nil, errors.New("the condition is empty")
	case mode == ModeCondition:
		return compileCondition(trimmed)
	case mode == ModeParameters:
		return compileParameters(trimmed)
	case !strings.Contains(source, "$"):
		return literal(source), nil
	}
	text, err := template(source, 0)
	if err != nil {
		return nil, err
	}
	whole, err := parseWhole(trimmed)
	if err != nil {
		if syntax, _ := errors.AsType[syntaxError](err); mode == ModeExpression && startsSpan(trimmed) && !syntax.leftover {
			return nil, err
		}
		return text, nil
	}
	switch {
	case !readsAsExpression(source, whole, text, mode):
		return text, nil
	case len(trimmed) > maxExpression:
		return nil, checkLength(trimmed)
	case whole.kind == kindSpan:
		return whole, nil
	case mode == ModeValue && trimmed[0] != '$' && (whole.kind == kindList || whole.kind == kindObject):
		whole = &node{kind: kindTemplate, args: []*node{whole}}
	}
	return either(whole, text), nil
}

func compileCondition(source string) (*node, error) {
	root, err := parseWhole(source)
	if err = cmp.Or(checkLength(source), err); err != nil {
		return nil, err
	}
	root.walk(func(n *node) bool {
		if n.kind == kindCall && function(n.text) == nil {
			err = fmt.Errorf("there is no function %.40s", n.text)
		}
		return n.kind != kindTemplate
	})
	return root, err
}

// parseWhole also accepts a dollar sign before a bracket, as in ${"n": job.n}.
func parseWhole(source string) (*node, error) {
	if len(source) > 1 && source[0] == '$' && strings.Contains("([{", source[1:2]) {
		return parse(source, 1, 0)
	}
	return parse(source, 0, 0)
}

// readsAsExpression decides for a field that is valid both ways.
func readsAsExpression(source string, whole, text *node, mode Mode) bool {
	dollar := strings.HasPrefix(strings.TrimSpace(source), "$")
	switch {
	case dollar && whole.kind == kindChoice && whole.text == "?":
		return true
	case mode == ModeText:
		return false
	case mode == ModePrompt:
		return dollar && !strings.ContainsFunc(source, unicode.IsSpace)
	case mode == ModeExpression:
		return dollar
	case whole.kind == kindLogic && (whole.text == "||" || whole.text == "&&"):
		return false
	case dollar:
		return true
	}
	prose := text.kind == kindLiteral || whole.kind == kindTemplate
	whole.walk(func(n *node) bool {
		prose = prose || n.kind == kindWord || n.kind == kindName || n.kind == kindCall && function(n.text) == nil
		return n.kind != kindSpan
	})
	return !prose
}

// Eval returns the field's value and any warnings. An error fails the node.
func (f *Field) Eval(scope Scope) (Value, []string, error) {
	e := NewEvaluator(scope)
	v, err := e.Eval(f)
	return v, e.Warnings(), err
}

// Eval returns the value of a field.
func (e *Evaluator) Eval(f *Field) (v Value, err error) {
	defer catch(func(f fatal) { v, err = nil, f.error })
	v = e.orNull(f.root)
	switch f.mode {
	case ModeCondition:
		return Truthy(v), nil
	case ModeText, ModePrompt:
		if v == nil {
			return "", nil
		}
		return e.write(v, Render), nil
	case ModeParameters:
		if _, ok := v.(*Object); !ok {
			return nil, fmt.Errorf("the parameters must be a JSON object, not %s", TypeName(v))
		}
	}
	return v, nil
}

// Paths lists what the field reads, each as a name and the fixed keys after it.
// $input.x gives both [input x] and [x].
func (f *Field) Paths() [][]string { return f.paths }

// pathsIn returns the sorted paths that a tree reads.
func pathsIn(root *node) (paths [][]string) {
	root.walk(func(n *node) bool {
		path := pathOf(n)
		if len(path) > 1 && path[0] == "input" {
			paths = append(paths, path[1:])
		}
		if path != nil && path[0] != "UUID" {
			paths = append(paths, path)
		}
		return path == nil
	})
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

// pathOf returns nil unless n is a name followed by nothing but fixed keys.
func pathOf(n *node) []string {
	key, fixed := n.text, n.kind == kindMember
	switch n.kind {
	case kindName, kindWord:
		return []string{n.text}
	case kindIndex:
		key, fixed = n.args[1].value.(string)
		fixed = fixed && n.args[1].kind == kindLiteral
	}
	if fixed {
		if path := pathOf(n.args[0]); path != nil {
			return append(path, key)
		}
	}
	return nil
}
