package expr

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenWord
	tokenReference // a word after a dollar sign
	tokenNumber
	tokenString
	tokenSymbol
)

type token struct {
	kind       tokenKind
	text       string
	start, end int
}

// scan returns the first token at or after pos. It never fails, since a field
// may turn out to be prose: what it does not know is a symbol.
func scan(s string, pos int) token {
	pos = len(s) - len(strings.TrimLeftFunc(s[pos:], unicode.IsSpace))
	rest := s[pos:]
	made := func(kind tokenKind, text string, length int) token { return token{kind, text, pos, pos + length} }
	if rest == "" {
		return made(tokenEnd, "", 0)
	}
	if startsSpan(rest) {
		n := 1 + wordLength(rest[1:])
		return made(tokenReference, rest[1:n], n)
	}
	if n := numberLength(rest); n > 0 {
		return made(tokenNumber, rest[:n], n)
	}
	if n := quotedLength(rest); n > 0 {
		return made(tokenString, unescape(rest[1:n-1]), n)
	}
	if n := quotedLength(rest[1:]); n > 0 && rest[0] == 'r' {
		return made(tokenString, rest[2:n], n+1)
	}
	if n := wordLength(rest); n > 0 {
		return made(tokenWord, rest[:n], n)
	}
	for _, symbol := range [...]string{"===", "!==", "==", "!=", "<=", ">=", "&&", "||", "**", "//"} {
		if strings.HasPrefix(rest, symbol) {
			return made(tokenSymbol, symbol, len(symbol))
		}
	}
	_, n := utf8.DecodeRuneInString(rest)
	return made(tokenSymbol, rest[:n], n)
}

func startsSpan(s string) bool {
	rest, ok := strings.CutPrefix(s, "$")
	r, _ := utf8.DecodeRuneInString(rest)
	return ok && unicode.IsLetter(r)
}

func wordLength(s string) int {
	return len(s) - len(strings.TrimLeftFunc(s, func(r rune) bool {
		return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark)
	}))
}

func numberLength(s string) int {
	digits := func(from int) int { return len(s) - len(strings.TrimLeft(s[from:], "0123456789")) }
	n := digits(0)
	if n < len(s) && s[n] == '.' && digits(n+1) > n+1 {
		n = digits(n + 1)
	}
	if n > 0 && n+1 < len(s) && s[n]|0x20 == 'e' {
		from := n + 1
		if s[from] == '+' || s[from] == '-' {
			from++
		}
		if end := digits(from); end > from {
			return end
		}
	}
	return n
}

// quotedLength is the length of the string literal that s starts with, or 0.
func quotedLength(s string) int {
	if s == "" || s[0] != '"' && s[0] != '\'' {
		return 0
	}
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			return i + 1
		}
	}
	return 0
}

// unescape keeps the backslash of an unknown escape, as Python does, so that
// patterns such as "\d+" and replacements such as "\1" mean what they say.
func unescape(s string) string {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, `\`)
		b.WriteString(before)
		if !found || after == "" {
			return b.String()
		}
		r, _, tail, err := strconv.UnquoteChar(s[len(before):], after[0])
		if err != nil {
			r, tail = '\\', after
		}
		b.WriteRune(r)
		s = tail
	}
}

// spanLength measures the span that s starts with. An open bracket that is
// never closed ends the span, and is reported.
func spanLength(s string) (n int, unclosed bool) {
	for n = 1 + wordLength(s[1:]); n < len(s); {
		switch s[n] {
		case '.':
			word := wordLength(s[n+1:])
			if word == 0 {
				return n, false
			}
			n += 1 + word
		case '(', '[':
			group := bracketLength(s[n:])
			if group == 0 {
				return n, true
			}
			n += group
		default:
			return n, false
		}
	}
	return n, false
}

func bracketLength(s string) int {
	open := 0
	for i := 0; i < min(len(s), maxExpression); i++ {
		switch s[i] {
		case '(', '[':
			open++
		case ')', ']':
			if open--; open == 0 {
				return i + 1
			}
		case '"', '\'':
			n := quotedLength(s[i:min(len(s), maxExpression)])
			if n == 0 {
				return 0
			}
			i += n - 1
		}
	}
	return 0
}
