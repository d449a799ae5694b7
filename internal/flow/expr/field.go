package expr

import "errors"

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
type Field struct{ source string }

// Compile parses a field.
func Compile(source string, _ Mode) (*Field, error) { return &Field{source}, nil }

// Eval returns the field's value and any warnings. An error fails the node.
func (f *Field) Eval(Scope) (Value, []string, error) {
	return nil, nil, errors.New("expressions cannot be evaluated yet: " + f.source)
}

// Paths lists what the field reads, each as a name and the fixed keys after it.
func (f *Field) Paths() [][]string { return nil }

// Names lists the first element of each path, once.
func (f *Field) Names() []string { return nil }

// Constant reports whether the field has the same value in every run.
func (f *Field) Constant() bool { return false }
