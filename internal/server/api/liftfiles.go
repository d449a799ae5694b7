package api

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// liftedFiles is a filter for a run request in JSON. It decodes each content_base64 into a spool as it arrives, and
// passes on a short ticket in its place. So files are never in memory, however they are sent. It does not check
// the JSON: what it does not recognise it passes on, and the decoder has the last word.
type liftedFiles struct {
	in    *bufio.Reader
	spool *spool.Spool
	// reserve is told of the number of files so far.
	reserve func(files int) error
	// files maps what each ticket decodes to, which no caller can guess, to its file.
	files map[string]sandbox.File

	out              bytes.Buffer
	err              error
	depth            int
	inString, escape bool
	// last is the start of the latest string, member the latest key of the whole document, and isContent says that the next value is a file's.
	last      []byte
	member    string
	isContent bool
}

func (l *liftedFiles) Read(p []byte) (int, error) {
	for l.out.Len() < len(p) && l.err == nil {
		l.err = l.next()
	}
	if l.out.Len() > 0 {
		return l.out.Read(p)
	}
	return 0, l.err
}

func (l *liftedFiles) next() error {
	c, err := l.in.ReadByte()
	if err != nil {
		return err
	}
	l.out.WriteByte(c)
	switch {
	case l.inString:
		l.inString, l.escape = l.escape || c != '"', !l.escape && c == '\\'
		if l.inString && len(l.last) < 32 {
			l.last = append(l.last, c)
		}
		return nil
	case c == '"' && l.isContent && len(l.files) < maxParts:
		err = l.lift()
	case c == '"':
		l.inString, l.last = true, l.last[:0]
	case c == '{' || c == '[':
		l.depth++
	case c == '}' || c == ']':
		l.depth--
	case c == ':' && l.depth == 1:
		l.member = string(l.last)
	}
	if c > ' ' {
		l.isContent = c == ':' && l.depth == 3 && l.member == "files" && string(l.last) == "content_base64"
	}
	return err
}

// lift reads a string whose opening quote has been passed on.
func (l *liftedFiles) lift() error {
	file, err := l.spool.Add("", base64.NewDecoder(base64.StdEncoding, &jsonString{in: l.in}))
	if errors.As(err, new(base64.CorruptInputError)) || errors.Is(err, io.ErrUnexpectedEOF) {
		return huma.Error422UnprocessableEntity(fmt.Sprintf("files.content_base64: that of file %d is not whole base64, with its padding", len(l.files)+1))
	}
	ticket := rand.Text()
	l.files[ticket] = file
	l.out.WriteString(base64.StdEncoding.EncodeToString([]byte(ticket)) + `"`)
	return cmp.Or(err, l.reserve(len(l.files)))
}

// restore gives the decoded files their contents back.
func (l *liftedFiles) restore(files []inputFile) {
	for i, f := range files {
		if lifted, found := l.files[string(f.Content)]; found && lifted.Size == 0 {
			files[i].Content = nil
		} else if found {
			lifted.Path, lifted.MIME, lifted.Mode, lifted.Link, lifted.Folder = f.Path, spec.MIME(f.Path), f.Mode, f.Link, f.Folder
			files[i].uploaded = &lifted
		}
	}
}

// jsonString reads the rest of a JSON string that holds base64, up to and including its closing quote.
type jsonString struct {
	in            *bufio.Reader
	ended, padded bool
}

// Read refuses text after base64's padding, which the streaming decoder notices only within one read.
func (s *jsonString) Read(p []byte) (int, error) {
	n, err := s.read(p)
	rest := p[:n]
	if !s.padded {
		_, rest, s.padded = bytes.Cut(rest, []byte("="))
	}
	if len(bytes.Trim(rest, "=\r\n")) > 0 {
		return 0, base64.CorruptInputError(0)
	}
	return n, err
}

func (s *jsonString) read(p []byte) (int, error) {
	if s.ended {
		return 0, io.EOF
	}
	if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
		return 0, io.ErrUnexpectedEOF
	} else if err != nil {
		return 0, err
	}
	ready, _ := s.in.Peek(min(len(p), s.in.Buffered()))
	switch n := bytes.IndexAny(ready, "\"\\\r\n"); {
	case n < 0:
		return s.in.Read(p[:len(ready)])
	case n > 0:
		return s.in.Read(p[:n])
	case ready[0] == '"':
		s.ended = true
		_, err := s.in.Discard(1)
		return 0, cmp.Or(err, io.EOF)
	}
	// Encoders escape "/", "+" and line breaks.
	escape, _ := s.in.Peek(2)
	if bytes.HasSuffix(escape, []byte("u")) {
		escape, _ = s.in.Peek(6)
	}
	var text string
	if json.Unmarshal(slices.Concat([]byte(`"`), escape, []byte(`"`)), &text) != nil {
		return 0, base64.CorruptInputError(0)
	}
	_, err := s.in.Discard(len(escape))
	return copy(p, text), err
}
