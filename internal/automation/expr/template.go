package expr

import (
	"errors"
	"fmt"
	"strings"
)

// maxStrays bounds the brackets that look like a span's and are not, each of
// which costs a search for its end.
const maxStrays = 100

// template reads text with spans in it.
func template(source string, nesting int) (*node, error) {
	n := &node{kind: kindTemplate}
	from, strays := 0, 0
	for i := 0; i < len(source); i++ {
		if source[i] != '$' || !startsSpan(source[i:]) {
			continue
		}
		length, unclosed := spanLength(source[i:])
		text := source[i : i+length]
		span, err := parse(text, 0, nesting)
		switch {
		case unclosed && len(source)-i > maxExpression:
			err = fmt.Errorf("%.80q: an expression is longer than %d KiB, or a bracket or quote in it is never closed", source[i:], maxExpression>>10)
		case unclosed:
			err = fmt.Errorf("%.80q: a bracket or quote is never closed", source[i:])
		case err == nil:
			err = checkLength(text)
		}
		if err != nil {
			// "$price(in euros)" is prose, whereas "$order.total(" is a mistake.
			word := text[:1+wordLength(text[1:])]
			if strays++; strays > maxStrays || strings.HasPrefix(text, word+".") || function(word[1:]) != nil {
				return nil, err
			}
			if span, err = parse(word, 0, nesting); err != nil {
				return nil, err
			}
		}
		if from < i {
			n.args = append(n.args, literal(source[from:i]))
		}
		n.args = append(n.args, span)
		from = i + len(span.source)
		i = from - 1
	}
	if from == 0 {
		return literal(source), nil
	}
	if from < len(source) {
		n.args = append(n.args, literal(source[from:]))
	}
	return n, nil
}

// quoted reads a string literal, in which spans are filled in too. The node's
// value is the text as written.
func quoted(text string, nesting int) *node {
	n, err := template(text, nesting)
	if err != nil {
		return literal(text)
	}
	n.value = text
	return n
}

func (e *Evaluator) template(n *node, null func(span *node) string) string {
	var b strings.Builder
	for _, part := range n.args {
		v := e.eval(part)
		if v == nil {
			v = null(part)
		}
		b.WriteString(e.write(v, Render))
		checkSize(int64(b.Len()))
	}
	return b.String()
}

func (e *Evaluator) asWritten(span *node) string {
	e.nothing(span)
	return span.source
}

// either is for a field that reads both as an expression and as text. It is
// text if one of its lone words has no value, or if its operators do not apply.
func either(expression, text *node) *node {
	return &node{kind: kindEither, args: []*node{expression, text}, words: loneWords(expression)}
}

func loneWords(n *node) (words []string) {
	n.walk(func(n *node) bool {
		if n.kind == kindWord {
			words = append(words, n.text)
		}
		return n.kind != kindSpan && n.kind != kindEither
	})
	return words
}

func (e *Evaluator) either(n *node) (v Value) {
	expression, text := n.args[0], n.args[1]
	for _, word := range n.words {
		e.spend(stepCost)
		if _, ok := e.lookup(word); !ok {
			return e.eval(text)
		}
	}
	warned, locals := len(e.warnings), len(e.locals)
	defer catch(func(err typeError) {
		e.warnings, e.locals = e.warnings[:warned], e.locals[:locals]
		if err.punctuation || text.kind != kindTemplate {
			v = e.eval(text)
			return
		}
		e.warn("a value was kept as text: %s", err.reason)
		v = e.template(text, func(*node) string { return "None" })
	})
	return e.eval(expression)
}

// Piece is a stretch of text: literal, a span or a credential.
type Piece struct {
	// Text is the piece as written.
	Text       string
	Span       *Field
	Credential string
}

// Split cuts text at its spans, for a caller that puts each value in a place of
// its own. It alone accepts $credentials.Name, and never evaluates one.
func Split(source string) ([]Piece, error) {
	n, err := template(source, 0)
	if err != nil || n.kind == kindLiteral {
		return []Piece{{Text: source}}, err
	}
	pieces := make([]Piece, len(n.args))
	for i, part := range n.args {
		if part.kind == kindLiteral {
			pieces[i].Text = part.value.(string)
			continue
		}
		pieces[i].Text = part.source
		if path := pathOf(part.args[0]); len(path) == 2 && path[0] == credentials {
			pieces[i].Credential = path[1]
		} else if pieces[i].Span, err = newField(part, ModeValue); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

const credentials = "credentials"

var errCredential = errors.New("a credential can be used only as plain $credentials.Name in the curl line of an http node")
