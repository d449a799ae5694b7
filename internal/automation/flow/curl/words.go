package curl

import (
	"errors"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

// word is one argument of the line. Its spans are found before its quotes are,
// and are never looked into, so no value can end a word or begin an option.
type word []expr.Piece

func isLiteral(p expr.Piece) bool { return p.Span == nil && p.Credential == "" }

// lead is the literal text that w starts with.
func (w word) lead() string {
	if len(w) == 0 || !isLiteral(w[0]) {
		return ""
	}
	return w[0].Text
}

// after drops n bytes of the lead.
func (w word) after(n int) word {
	if n == 0 {
		return w
	}
	if rest := w[0].Text[n:]; rest != "" {
		return slices.Concat(literal(rest), w[1:])
	}
	return w[1:]
}

func (w word) constant() bool { return len(w) == 0 || len(w) == 1 && isLiteral(w[0]) }

func literal(text string) word { return word{{Text: text}} }

// splitter follows a shell's quoting. Nothing else of a shell applies.
type splitter struct {
	words   []word
	current word
	text    strings.Builder
	started bool
	quote   byte
}

func split(line string) ([]word, error) {
	pieces, err := expr.Split(strings.ReplaceAll(line, "\r\n", "\n"))
	if err != nil {
		return nil, err
	}
	var s splitter
	for _, p := range pieces {
		if isLiteral(p) {
			s.read(p.Text)
			continue
		}
		s.endText()
		s.current, s.started = append(s.current, p), true
	}
	if s.quote != 0 {
		return nil, errors.New("a quote is never closed")
	}
	s.endWord()
	return s.words, nil
}

func (s *splitter) read(text string) {
	for i := 0; i < len(text); i++ {
		c := text[i]
		escapes := c == '\\' && s.quote != '\'' && i+1 < len(text)
		switch {
		case escapes && text[i+1] == '\n':
			i++
		case escapes && (s.quote == 0 || strings.IndexByte("\"\\$`", text[i+1]) >= 0):
			i++
			s.write(text[i])
		case s.quote != 0 && c == s.quote:
			s.quote = 0
		case s.quote == 0 && (c == '"' || c == '\''):
			s.quote, s.started = c, true
		case s.quote == 0 && (c == ' ' || c == '\t' || c == '\n'):
			s.endWord()
		default:
			s.write(c)
		}
	}
}

func (s *splitter) write(c byte) {
	s.text.WriteByte(c)
	s.started = true
}

func (s *splitter) endText() {
	if s.text.Len() > 0 {
		s.current = append(s.current, expr.Piece{Text: s.text.String()})
		s.text.Reset()
	}
}

func (s *splitter) endWord() {
	if s.endText(); s.started {
		s.words = append(s.words, s.current)
	}
	s.current, s.started = nil, false
}
