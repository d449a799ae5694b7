package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxExpression = 64 << 10
	maxNesting    = 200
	// quoteNesting is how deep a string counts that holds an expression itself.
	// Such a string is read several ways, so the work multiplies with each level.
	quoteNesting = 50
)

// syntaxError says what is wrong with an expression.
type syntaxError struct {
	error
	// leftover is set when a whole expression was followed by something else.
	leftover bool
}

// The grammar is Python's, with ?:, &&, ||, !, === and $ added.
type parser struct {
	source  string
	token   token
	last    int // where the token before ended
	nesting int
}

// parse reads all of source, from the offset on, as one expression.
func parse(source string, offset, nesting int) (n *node, err error) {
	defer catch(func(e syntaxError) { n, err = nil, e })
	p := &parser{source: source, token: scan(source, offset), nesting: nesting}
	n = p.expression()
	if p.token.kind != tokenEnd {
		return nil, syntaxError{p.unexpected("an operator"), true}
	}
	return n, nil
}

// checkLength is for text that is known to be an expression. Other text may be longer.
func checkLength(expression string) error {
	if len(expression) > maxExpression {
		return fmt.Errorf("an expression is longer than %d KiB; pass long data as input", maxExpression>>10)
	}
	return nil
}

// catch, deferred, hands a panic of type T to handle. Parsing and evaluation
// unwind this way, and no such panic leaves the package.
func catch[T any](handle func(T)) {
	switch r := recover().(type) {
	case nil:
	case T:
		handle(r)
	default:
		panic(r)
	}
}

func (p *parser) unexpected(want string) error {
	found := "the end"
	if p.token.kind != tokenEnd {
		found = fmt.Sprintf("%.20q", p.source[p.token.start:p.token.end])
	}
	return fmt.Errorf("%.80q, character %d: want %s, found %s", p.source, utf8.RuneCountInString(p.source[:p.token.start])+1, want, found)
}

func (p *parser) check(err error) {
	if err != nil {
		panic(syntaxError{error: err})
	}
}

func (p *parser) next() token {
	t := p.token
	p.last, p.token = t.end, scan(p.source, t.end)
	return t
}

func (p *parser) at(texts ...string) bool {
	return (p.token.kind == tokenSymbol || p.token.kind == tokenWord) && slices.Contains(texts, p.token.text)
}

func (p *parser) accept(text string) bool {
	found := p.at(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.check(p.unexpected(fmt.Sprintf("%q", text)))
	}
}

// deeper counts a level of the tree. A caller restores p.nesting when it returns.
func (p *parser) deeper() {
	if p.nesting++; p.nesting > maxNesting {
		p.check(fmt.Errorf("%.40q is nested or chained more than %d deep", p.source, maxNesting))
	}
}

func (p *parser) restore(nesting int) { p.nesting = nesting }

func (p *parser) expression() *node {
	defer p.restore(p.nesting)
	p.deeper()
	n := p.or()
	switch {
	case p.accept("?"):
		yes := p.expression()
		p.expect(":")
		return &node{kind: kindChoice, text: "?", args: []*node{n, yes, p.expression()}}
	case p.accept("if"):
		test := p.or()
		p.expect("else")
		return &node{kind: kindChoice, args: []*node{test, n, p.expression()}}
	}
	return n
}

func (p *parser) chain(kind kind, operand func() *node, operators ...string) *node {
	defer p.restore(p.nesting)
	n := operand()
	for p.at(operators...) {
		p.deeper()
		operator := p.next().text
		n = &node{kind: kind, text: operator, args: []*node{n, operand()}}
	}
	return n
}

func (p *parser) prefix(operand func() *node) *node {
	defer p.restore(p.nesting)
	p.deeper()
	operator := p.next().text
	return &node{kind: kindUnary, text: operator, args: []*node{operand()}}
}

func (p *parser) or() *node      { return p.chain(kindLogic, p.and, "or", "||") }
func (p *parser) and() *node     { return p.chain(kindLogic, p.not, "and", "&&") }
func (p *parser) sum() *node     { return p.chain(kindBinary, p.product, "+", "-") }
func (p *parser) product() *node { return p.chain(kindBinary, p.unary, "*", "/", "//", "%") }

func (p *parser) not() *node {
	if p.at("not") {
		return p.prefix(p.not)
	}
	n := &node{kind: kindCompare, args: []*node{p.sum()}}
	for operator := p.comparator(); operator != ""; operator = p.comparator() {
		n.words, n.args = append(n.words, operator), append(n.args, p.sum())
	}
	if len(n.args) == 1 {
		return n.args[0]
	}
	return n
}

func (p *parser) comparator() string {
	before := *p
	switch {
	case p.at("===", "!=="):
		return p.next().text[:2]
	case p.at("==", "!=", "<", "<=", ">", ">=", "in"):
		return p.next().text
	case p.accept("not") && p.accept("in"):
		return "not in"
	case p.accept("is"):
		// Before anything but a constant, "is" is English.
		operator := "=="
		if p.accept("not") {
			operator = "!="
		}
		if _, ok := constant(p.token.text); ok && p.token.kind == tokenWord {
			return operator
		}
	}
	*p = before
	return ""
}

func (p *parser) unary() *node {
	if p.at("-", "+", "!") {
		return p.prefix(p.unary)
	}
	defer p.restore(p.nesting)
	n := p.postfix()
	if p.accept("**") {
		p.deeper()
		return &node{kind: kindBinary, text: "**", args: []*node{n, p.unary()}}
	}
	return n
}

func (p *parser) postfix() *node {
	defer p.restore(p.nesting)
	first := p.token
	n := p.primary()
	// A suffix touches what it follows, as it must in a span.
	for n.source = p.source[first.start:p.last]; p.token.start == p.last; n.source = p.source[first.start:p.last] {
		outer := p.suffix(n)
		if outer == nil {
			break
		}
		if p.deeper(); n.kind == kindWord {
			n.kind = kindName
		}
		n = outer
	}
	if first.kind == tokenReference {
		return &node{kind: kindSpan, source: n.source, args: []*node{n}}
	}
	return n
}

func (p *parser) suffix(n *node) *node {
	if p.accept("[") {
		return p.subscript(n)
	}
	if !p.at(".") && (p.token.kind != tokenNumber || p.token.text[0] != '.') {
		return nil
	}
	from := p.token.start + 1
	name := p.source[from : from+wordLength(p.source[from:])]
	if name == "" {
		return nil
	}
	p.token.end = from + len(name)
	if p.next(); p.token.start != p.last || !p.at("(") {
		return &node{kind: kindMember, text: name, args: []*node{n}}
	}
	call := p.arguments(&node{kind: kindMethod, text: name, args: []*node{n}})
	p.check(prepareMethod(call, p.nesting+quoteNesting))
	return call
}

func (p *parser) subscript(of *node) *node {
	n := &node{kind: kindSlice, args: []*node{of, literal(nil), literal(nil), literal(nil)}}
	if !p.at(":") {
		if n.args[1] = p.expression(); p.accept("]") {
			return &node{kind: kindIndex, args: n.args[:2]}
		}
	}
	for i := 2; i < len(n.args) && p.accept(":"); i++ {
		if !p.at(":", "]") {
			n.args[i] = p.expression()
		}
	}
	p.expect("]")
	return n
}

// sequence reads items with commas between them, and the closing bracket.
func (p *parser) sequence(closing string, item func()) {
	for !p.accept(closing) {
		if item(); !p.accept(",") {
			p.expect(closing)
			return
		}
	}
}

func (p *parser) arguments(call *node) *node {
	p.expect("(")
	p.sequence(")", func() {
		if after := scan(p.source, p.token.end); p.token.kind == tokenWord && after.kind == tokenSymbol && after.text == "=" {
			call.words = append(call.words, p.next().text)
			p.next()
		} else if len(call.words) > 0 {
			p.check(p.unexpected("name=value"))
		}
		call.args = append(call.args, p.comprehension(p.expression()))
	})
	return call
}

func constant(word string) (Value, bool) {
	switch word {
	case "true", "True":
		return true, true
	case "false", "False":
		return false, true
	}
	return nil, word == "null" || word == "None" || word == "undefined"
}

func (p *parser) primary() *node {
	switch t := p.token; {
	case t.kind == tokenNumber:
		if len(t.text) > 1 && t.text[0] == '0' && t.text[1] != '.' {
			p.check(p.unexpected("a number with no leading zero")) // as in "$year-01-01"
		}
		v, err := parseNumber(p.next().text)
		p.check(err)
		return literal(v)
	case t.kind == tokenString:
		return quoted(p.next().text, p.nesting+quoteNesting)
	case t.kind == tokenReference, t.kind == tokenWord && !p.at("and", "or", "not", "in", "is", "if", "else", "for"):
		return p.name()
	case p.accept("("):
		return p.list(")")
	case p.accept("["):
		return p.list("]")
	case p.accept("{"):
		return p.object()
	}
	p.check(p.unexpected("a value"))
	return nil
}

func (p *parser) name() *node {
	t := p.next()
	if v, ok := constant(t.text); ok {
		return literal(v)
	}
	switch {
	case p.at("(") && p.token.start == p.last:
		call := p.arguments(&node{kind: kindCall, text: t.text})
		if len(call.words) > 0 && t.text != "dict" && (t.text != "sorted" || !slices.Equal(call.words, []string{"reverse"})) {
			p.check(fmt.Errorf("%s() takes no argument named %s", t.text, strings.Join(call.words, " or ")))
		}
		return call
	case t.kind == tokenWord:
		return &node{kind: kindWord, text: t.text}
	}
	return &node{kind: kindName, text: t.text}
}

// list reads a list, a tuple (which is a list), a comprehension or a group.
func (p *parser) list(closing string) *node {
	n := &node{kind: kindList}
	whole := n
	p.sequence(closing, func() {
		item := p.expression()
		if len(n.args) == 0 && (p.at("for") || closing == ")" && p.at(")")) {
			if whole = p.comprehension(item); !p.at(closing) {
				p.expect(closing)
			}
		}
		n.args = append(n.args, item)
	})
	return whole
}

func (p *parser) object() *node {
	n := &node{kind: kindObject}
	whole := n
	p.sequence("}", func() {
		key := p.expression()
		p.expect(":")
		if n.args = append(n.args, key, p.expression()); len(n.args) == 2 && p.at("for") {
			pairs := p.comprehension(&node{kind: kindList, args: n.args})
			if whole = (&node{kind: kindCall, text: "dict", args: []*node{pairs}}); !p.at("}") {
				p.expect("}")
			}
		}
	})
	return whole
}

// comprehension reads any "for" clauses that follow body.
func (p *parser) comprehension(body *node) *node {
	if !p.accept("for") {
		return body
	}
	defer p.restore(p.nesting)
	p.deeper()
	n := &node{kind: kindFor}
	p.sequence("in", func() {
		if p.token.kind != tokenWord {
			p.check(p.unexpected("a name"))
		}
		n.words = append(n.words, p.next().text)
	})
	if len(n.words) == 0 {
		p.check(errors.New(`"for" needs a name before "in"`))
	}
	over, test := p.or(), literal(true)
	for p.accept("if") {
		p.deeper()
		test = &node{kind: kindLogic, text: "and", args: []*node{test, p.or()}}
	}
	if p.at("for") {
		n.text, body = "flat", p.comprehension(body)
	}
	n.args = []*node{over, body, test}
	bind(body, n.words...)
	bind(test, n.words...)
	return n
}
