package expr

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The budget is counted in bytes touched, so that it bounds time and memory alike.
const (
	budget   = 256 << 20
	stepCost = 64 // an operation, or an item of a list
	// MaxSize is the largest value that an expression may build.
	MaxSize     = 32 << 20
	maxWarnings = 20
)

// fatal ends an evaluation and fails the node.
type fatal struct{ error }

// typeError makes the span, item or field around it null.
type typeError struct {
	reason string
	// punctuation is set when the operator is likely part of a text: "$dir/$name".
	punctuation bool
}

func mismatch(format string, args ...any) typeError {
	return typeError{reason: fmt.Sprintf(format, args...)}
}

// Evaluator evaluates fields against one scope, within one budget.
type Evaluator struct {
	scope    Scope
	spent    int64
	locals   []local
	warnings []string
	patterns map[string]*pattern
}

type local struct {
	name  string
	value Value
}

// NewEvaluator returns an evaluator with a full budget.
func NewEvaluator(scope Scope) *Evaluator {
	return &Evaluator{scope: scope, patterns: map[string]*pattern{}}
}

// Warnings lists the type errors and the references to nothing so far.
func (e *Evaluator) Warnings() []string { return e.warnings }

func (e *Evaluator) warn(format string, args ...any) {
	e.spend(4 * stepCost)
	if len(e.warnings) < maxWarnings {
		if w := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, w) {
			e.warnings = append(e.warnings, w)
		}
	}
}

func (e *Evaluator) nothing(n *node) Value {
	e.warn("%.80s resolves to nothing", n.source)
	return nil
}

func (e *Evaluator) spend(cost int64) {
	if e.spent += min(cost, budget+1); e.spent > budget {
		panic(fatal{errors.New("the expression takes too many steps; do this work in a code node")})
	}
}

func (e *Evaluator) steps(n int) { e.spend(int64(n) * stepCost) }

// allocate is called before a value of about this size is built.
func (e *Evaluator) allocate(size int64) {
	checkSize(size)
	e.spend(size)
}

func checkSize(size int64) {
	if size > MaxSize {
		panic(fatal{fmt.Errorf("the expression builds a value of more than %d MiB", MaxSize>>20)})
	}
}

// orNull evaluates n, and turns a type error into null and a warning.
func (e *Evaluator) orNull(n *node) (v Value) {
	locals := len(e.locals)
	defer catch(func(err typeError) {
		e.locals = e.locals[:locals]
		if e.steps(16); n.source != "" {
			e.warn("%.80s: %s", n.source, err.reason)
		} else {
			e.warn("%s", err.reason)
		}
	})
	return e.eval(n)
}

func (e *Evaluator) eval(n *node) Value {
	e.spend(stepCost + int64(len(n.text)))
	switch n.kind {
	case kindLiteral:
		return n.value
	case kindName, kindWord, kindLocal:
		return e.name(n)
	case kindSpan:
		return e.orNull(n.args[0])
	case kindMember:
		return e.member(n)
	case kindIndex:
		return e.index(n)
	case kindLogic:
		if left := e.eval(n.args[0]); Truthy(left) == (n.text == "or" || n.text == "||") {
			return left
		}
		return e.eval(n.args[1])
	case kindChoice:
		if Truthy(e.eval(n.args[0])) {
			return e.eval(n.args[1])
		}
		return e.eval(n.args[2])
	case kindCompare:
		return e.compareChain(n)
	case kindEither:
		return e.either(n)
	}
	v := e.build(n)
	if checkSize(Size(v)); depth(v) > maxDepth {
		panic(fatal{fmt.Errorf("the expression builds a value nested more than %d deep", maxDepth)})
	}
	return v
}

// build evaluates the kinds of node that can make a new value.
func (e *Evaluator) build(n *node) Value {
	switch n.kind {
	case kindSlice:
		args := e.all(n.args)
		return e.slice(args[0], args[1], args[2], args[3])
	case kindCall:
		return e.call(n)
	case kindMethod:
		return e.method(n)
	case kindEach:
		return e.each(n)
	case kindUnary:
		return e.unary(n.text, e.eval(n.args[0]))
	case kindBinary:
		return e.binary(n.text, e.eval(n.args[0]), e.eval(n.args[1]))
	case kindList:
		return NewList(e.all(n.args)...)
	case kindObject:
		o := NewObject()
		for pair := range slices.Chunk(e.all(n.args), 2) {
			e.set(o, pair[0], pair[1])
		}
		return o
	case kindFor:
		return e.comprehension(n)
	}
	return e.template(n, e.asWritten)
}

func (e *Evaluator) all(nodes []*node) []Value {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		values[i] = e.eval(n)
	}
	return values
}

func (e *Evaluator) set(o *Object, key, v Value) {
	e.spend(2*stepCost + Size(key))
	o.Set(e.text(key), v)
}

func (e *Evaluator) lookup(name string) (Value, bool) {
	if name == "UUID" {
		var id [16]byte
		rand.Read(id[:])
		return hex.EncodeToString(id[:]), true
	}
	v, ok := e.scope.Lookup(name)
	if _, isTime := v.(time.Time); name == "now" && !isTime {
		return time.Now().Truncate(time.Microsecond), true
	}
	return v, ok
}

func (e *Evaluator) name(n *node) Value {
	if n.kind == kindLocal {
		for _, l := range slices.Backward(e.locals) {
			if e.spend(8); l.name == n.text {
				return l.value
			}
		}
	}
	v, ok := e.lookup(n.text)
	switch {
	case ok:
		return v
	case n.kind == kindWord:
		panic(mismatch("%.40s has no value; if it is text, put it in quotes", n.text))
	}
	return e.nothing(n)
}

// throughInput reads $input.x, which is x in the whole scope.
func (e *Evaluator) throughInput(of *node, key string) (Value, bool) {
	if of.kind != kindName || of.text != "input" {
		return nil, false
	}
	e.spend(int64(len(key)))
	return e.scope.Lookup(key)
}

func (e *Evaluator) member(n *node) Value {
	if v, ok := e.throughInput(n.args[0], n.text); ok {
		return v
	}
	if v, ok := e.property(e.eval(n.args[0]), n.text); ok {
		return v
	}
	return e.nothing(n)
}

func (e *Evaluator) index(n *node) Value {
	key := e.eval(n.args[1])
	if name, ok := key.(string); ok {
		if v, ok := e.throughInput(n.args[0], name); ok {
			return v
		}
	}
	if v, ok := e.item(e.eval(n.args[0]), key); ok {
		return v
	}
	return e.nothing(n)
}

func (e *Evaluator) compareChain(n *node) bool {
	left := e.eval(n.args[0])
	for i, operator := range n.words {
		right := e.eval(n.args[i+1])
		if !e.holds(operator, left, right) {
			return false
		}
		left = right
	}
	return true
}

func (e *Evaluator) comprehension(n *node) Value {
	var made []Value
	outer := len(e.locals)
	for _, item := range e.sequence(e.eval(n.args[0])) {
		values := []Value{item}
		if len(n.words) > 1 {
			values = e.unpack(item, len(n.words))
		}
		for i, name := range n.words {
			e.locals = append(e.locals, local{name, values[i]})
		}
		switch {
		case !Truthy(e.eval(n.args[2])):
		case n.text != "":
			made = append(made, e.sequence(e.eval(n.args[1]))...)
		default:
			made = append(made, e.eval(n.args[1]))
		}
		e.locals = e.locals[:outer]
	}
	return NewList(made...)
}

// unpack takes a list, or an entry of an object, apart.
func (e *Evaluator) unpack(v Value, want int) []Value {
	if o, ok := v.(*Object); ok && o.Len() == want {
		v = NewList(o.values...)
	}
	values := e.sequence(v)
	if len(values) != want {
		panic(mismatch("want %d values, found %d", want, len(values)))
	}
	return values
}
