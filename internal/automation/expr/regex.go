package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

const maxPattern = 2000 // bytes of source, and instructions

// pattern is matched through a reader, so that each character looked at is paid
// for: finding all matches can take quadratic time even in Go.
type pattern struct {
	// later takes one character first, which gives ^ and \b their context.
	first, later *regexp.Regexp
	size         int64
}

// parsePattern returns the pattern in Go's notation, and its size when compiled.
func parsePattern(source string) (string, int64, error) {
	if len(source) > maxPattern {
		return "", 0, fmt.Errorf("a pattern is longer than %d bytes", maxPattern)
	}
	source = strings.NewReplacer(`\\`, `\\`, `\Z`, `\z`).Replace(source)
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return "", 0, fmt.Errorf("%w (look-around and back-references are not supported)", err)
	}
	size := instructions(tree)
	if size > maxPattern {
		return "", 0, fmt.Errorf("the pattern %.40q repeats too much", source)
	}
	return source, size, nil
}

// unicodeCost is for classes and ranges beyond ASCII, of which one can take
// milliseconds to parse. They are left for a run, which has a budget.
func unicodeCost(source string) int64 {
	classes := strings.Count(source, `\p`) + strings.Count(source, `\P`)
	if strings.Contains(source, `\x{`) || utf8.RuneCountInString(source) < len(source) {
		classes += 16 * strings.Count(source, "-")
	}
	return int64(classes) << 18
}

func (e *Evaluator) pattern(source string) *pattern {
	if p := e.patterns[source]; p != nil {
		return p
	}
	e.spend(stepCost*int64(64+16*len(source)) + unicodeCost(source))
	text, size, err := parsePattern(source)
	e.steps(8 * int(size))
	p := &pattern{size: size}
	if err == nil {
		p.first, err = regexp.Compile("(" + text + ")")
	}
	if err == nil {
		p.later, err = regexp.Compile("(?s:.)(" + text + ")")
	}
	if err != nil {
		panic(mismatch("%v", err))
	}
	e.patterns[source] = p
	return p
}

func instructions(tree *syntax.Regexp) int64 {
	n := int64(1)
	if tree.Op == syntax.OpLiteral {
		n = int64(len(tree.Rune))
	}
	for _, sub := range tree.Sub {
		n += instructions(sub) * int64(max(tree.Min, tree.Max, 1))
	}
	return n
}

type meteredReader struct {
	*strings.Reader
	e    *Evaluator
	cost int64
}

func (r meteredReader) ReadRune() (rune, int, error) {
	r.e.spend(r.cost)
	return r.Reader.ReadRune()
}

func (e *Evaluator) regexReplace(s, source, replacement string) string {
	p, with := e.pattern(source), goReplacement(replacement)
	e.steps(int(p.size))
	references := int64(strings.Count(with, "${"))
	var out []byte
	copied := 0
	for from := 0; from <= len(s); {
		re, base := p.first, 0
		if from > 0 {
			_, width := utf8.DecodeLastRuneInString(s[:from])
			re, base = p.later, from-width
		}
		match := re.FindReaderSubmatchIndex(meteredReader{strings.NewReader(s[base:]), e, 16 + p.size*int64(4+re.NumSubexp()/4)})
		if match == nil {
			break
		}
		start, end := base+match[2], base+match[3]
		e.allocate(stepCost + int64(len(with)) + references*int64(end-start))
		out = re.ExpandString(append(out, s[copied:start]...), with, s[base:], match)
		checkSize(int64(len(out)))
		if copied, from = end, end; start == end {
			_, width := utf8.DecodeRuneInString(s[end:])
			from += max(width, 1)
		}
	}
	return string(out) + s[copied:]
}

// goReplacement turns \1 and \g<name> into Go's notation. Numbers go up by one,
// for the group around the whole pattern.
func goReplacement(s string) string {
	var b strings.Builder
	s = strings.ReplaceAll(s, "$", "$$")
	for {
		before, after, _ := strings.Cut(s, `\`)
		b.WriteString(before)
		if after == "" {
			return b.String()
		}
		rest := strings.TrimLeft(after, "0123456789")
		group := after[:len(after)-len(rest)]
		if named, ok := strings.CutPrefix(after, "g<"); ok {
			group, rest, _ = strings.Cut(named, ">")
		}
		if n, err := parseNumber(group); err == nil {
			group = fmt.Sprint(as[int64](n) + 1)
		}
		if group != "" {
			b.WriteString("${" + group + "}")
		} else if i := strings.IndexByte(`nrt\`, after[0]); i >= 0 {
			b.WriteByte("\n\r\t\\"[i])
			rest = after[1:]
		} else {
			b.WriteByte('\\')
		}
		s = rest
	}
}
