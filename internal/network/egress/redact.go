package egress

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const redacted = "[redacted]"

// redactor holds the byte strings that must not reach the sandbox. None holds a newline.
type redactor [][]byte

// spellings returns a value as it is and as hosts commonly escape it.
func spellings(value string) (forms redactor) {
	quoted, _ := json.Marshal(value)
	plain := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
	texts := []string{
		value, plain, strings.ReplaceAll(plain, "/", `\/`), string(quoted[1 : len(quoted)-1]),
		url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
	}
	// In base64 a value looks three ways, by its offset. Its neighbours decide the characters at the ends.
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
		if from, to := (offset*8+5)/6, (offset+len(value))*8/6; to-from >= 8 {
			texts = append(texts, encoded[from:to])
		}
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		forms = append(forms, []byte(text))
	}
	return forms
}

func (r redactor) text(text string) string {
	clean, _ := io.ReadAll(r.reader(strings.NewReader(text)))
	return string(clean)
}

// error is for net/http's errors, which quote a reply that is malformed.
func (r redactor) error(err error) error {
	if clean := r.text(err.Error()); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}

// reply returns a copy that is decoded and redacted, and has no trailers. Spend
// is told of what decoding yields, which a small reply can make large.
func (r redactor) reply(reply *http.Response, spend func(int) error) (*http.Response, error) {
	clean := &http.Response{
		Status: r.text(reply.Status), StatusCode: reply.StatusCode, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{}, Body: reply.Body, ContentLength: reply.ContentLength,
	}
	for name, values := range reply.Header {
		// Names come back in another case.
		if !slices.ContainsFunc(r, func(form []byte) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(string(form))) }) {
			for _, value := range values {
				clean.Header.Add(name, r.text(value))
			}
		}
	}
	clean.Header.Del("Accept-Ranges")
	if reply.Body == http.NoBody {
		return clean, nil
	}
	body, err := decode(reply.Body, strings.Join(reply.Header["Content-Encoding"], ","), spend)
	if err != nil || reply.StatusCode == http.StatusSwitchingProtocols {
		return nil, errors.New("the reply is in an encoding that cannot be checked for the secret")
	}
	clean.Header.Del("Content-Encoding")
	clean.Header.Del("Content-Length")
	clean.ContentLength = -1
	clean.Body = struct {
		io.Reader
		io.Closer
	}{r.reader(body), reply.Body}
	return clean, nil
}

func decode(body io.Reader, encoding string, spend func(int) error) (decoded io.Reader, err error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		if decoded, err = gzip.NewReader(body); errors.Is(err, io.EOF) {
			return body, nil
		}
	case "deflate": // RFC 9110 says zlib, and some servers send the bare stream.
		buffered := bufio.NewReader(body)
		if head, _ := buffered.Peek(2); len(head) == 2 && head[0]&15 == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
			decoded, err = zlib.NewReader(buffered)
		} else {
			decoded = flate.NewReader(buffered)
		}
	default:
		err = errors.ErrUnsupported
	}
	return io.TeeReader(decoded, spender(spend)), err
}

type spender func(int) error

func (s spender) Write(data []byte) (int, error) { return len(data), s(len(data)) }

func (r redactor) reader(source io.Reader) io.Reader {
	longest := 1
	for _, form := range r {
		longest = max(longest, len(form))
	}
	return &redacting{source: source, forms: r, longest: longest}
}

// redacting holds back the end of an unfinished line, which might be the start
// of a secret. It does not look whether it is: when bytes arrive would then let
// the code guess a secret letter by letter. Event streams end in newlines, so
// they are not delayed.
type redacting struct {
	source  io.Reader
	forms   redactor
	longest int

	held   []byte
	hidden int // bytes at the start of held that belong to a match already replaced
	ready  bytes.Buffer
	err    error
}

func (r *redacting) Read(data []byte) (int, error) {
	for r.ready.Len() == 0 && r.err == nil && len(data) > 0 {
		var n int
		n, r.err = r.source.Read(data)
		r.held = append(r.held, data[:n]...)
		clear(data[:n])
		if errors.Is(r.err, io.EOF) {
			r.release(len(r.held))
		} else {
			r.release(max(bytes.LastIndexByte(r.held, '\n')+1, len(r.held)-r.longest+1))
		}
	}
	switch {
	case r.ready.Len() > 0 || r.err == nil:
		return r.ready.Read(data)
	case errors.Is(r.err, io.EOF):
		return 0, io.EOF
	}
	return 0, r.forms.error(r.err)
}

// release passes on the first n bytes held. A match that starts among them is complete.
func (r *redacting) release(n int) {
	var matches [][2]int
	for _, form := range r.forms {
		for from := 0; from < n; from++ {
			at := bytes.Index(r.held[from:], form)
			if from += at; at < 0 || from >= n {
				break
			}
			matches = append(matches, [2]int{from, from + len(form)})
		}
	}
	slices.SortFunc(matches, func(a, b [2]int) int { return a[0] - b[0] })
	done := r.hidden
	for _, match := range matches {
		if match[0] >= done {
			r.ready.Write(r.held[done:match[0]])
			r.ready.WriteString(redacted)
		}
		done = max(done, match[1])
	}
	r.ready.Write(r.held[min(done, n):n])
	r.hidden = max(done-n, 0)
	r.held = append(r.held[:0], r.held[n:]...)
}
