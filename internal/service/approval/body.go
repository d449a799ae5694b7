package approval

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/spec"
)

// maxReadable bounds what is shown of a body for a second time, in another layout.
const maxReadable = 1 << 20

// describeBody lays out the body of a held request by its type, where that is easier to read than its bytes.
func describeBody(action json.RawMessage) []Section {
	var r spec.HeldRequest
	if json.Unmarshal(action, &r) != nil {
		return nil
	}
	header, body, title := http.Header{}, append([]byte(r.Body), r.Binary...), "Its body"
	for _, h := range r.Headers {
		header.Add(h.Name, h.Value)
	}
	if unzipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil && strings.EqualFold(header.Get("Content-Encoding"), "gzip") {
		title += ", unzipped"
		if body, err = io.ReadAll(io.LimitReader(unzipped, maxReadable+1)); err != nil || len(body) > maxReadable {
			// What could be read is still worth showing, but must not pass for all of it.
			title, body = "Only the start of its body, unzipped", body[:min(len(body), maxReadable)]
		}
	}
	var text string
	switch kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type")); {
	case kind == "application/x-git-receive-pack-request":
		title, text = strings.Replace(title, "Its body", "The push", 1), describePush(body)
	case kind == "multipart/form-data":
		title, text = title+", as a form", describeParts(multipart.NewReader(bytes.NewReader(body), parameters["boundary"]))
	case len(body) > maxReadable || !utf8.Valid(body):
	// curl -d gives JSON this type too. But with an equals sign in it, a server would find fields there.
	case kind == "application/x-www-form-urlencoded" && bytes.Contains(body, []byte("=")):
		title, text = title+", as a form", describeForm(string(body))
	case json.Valid(body):
		title, text = title+", as JSON", Indent(body)
	default:
		text = string(body)
	}
	if text == "" || text == r.Body {
		return nil
	}
	return []Section{{title, text}}
}

func describeForm(form string) string {
	var lines []string
	for pair := range strings.SplitSeq(form, "&") {
		name, value, _ := strings.Cut(pair, "=")
		lines = append(lines, decodeField(name)+" = "+decodeField(value))
	}
	return strings.Join(lines, "\n")
}

// decodeField quotes a text that could pass for more than one field.
func decodeField(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		text = decoded
	}
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text || strings.Contains(text, " = ") {
		return quoted
	}
	return text
}

func describeParts(parts *multipart.Reader) string {
	var out strings.Builder
	for out.Len() <= maxReadable {
		part, err := parts.NextRawPart()
		if err == io.EOF {
			return strings.TrimSuffix(out.String(), "\n")
		} else if err != nil {
			break
		}
		if content, _ := io.ReadAll(part); part.FileName() != "" || len(content) > maxReadable {
			fmt.Fprintf(&out, "%q = the file %q, of %d bytes\n", part.FormName(), part.FileName(), len(content))
		} else {
			fmt.Fprintf(&out, "%q = %q\n", part.FormName(), content)
		}
	}
	return out.String() + "(the rest is malformed, or too long to show)"
}

// describePush reads the commands at the start of a push: see gitprotocol-pack(5).
func describePush(body []byte) string {
	var out strings.Builder
	for len(body) >= 4 && out.Len() <= maxReadable {
		length, err := strconv.ParseUint(string(body[:4]), 16, 16)
		if err == nil && length == 0 {
			return out.String() + fmt.Sprintf("with %d bytes of objects and options, which are not shown", len(body)-4)
		} else if err != nil || length < 4 || int(length) > len(body) {
			break
		}
		command, _, _ := strings.Cut(strings.TrimSuffix(string(body[4:length]), "\n"), "\x00")
		switch words := strings.Split(command, " "); {
		case len(words) != 3 || strings.Trim(words[0]+words[1], "0123456789abcdef") != "" || strconv.Quote(command) != `"`+command+`"`:
			fmt.Fprintf(&out, "%q\n", command)
		case strings.Trim(words[1], "0") == "":
			fmt.Fprintf(&out, "delete %s, which is at %.12s\n", words[2], words[0])
		case strings.Trim(words[0], "0") == "":
			fmt.Fprintf(&out, "create %s at %.12s\n", words[2], words[1])
		default:
			fmt.Fprintf(&out, "move %s from %.12s to %.12s\n", words[2], words[0], words[1])
		}
		body = body[length:]
	}
	return out.String() + "(the rest is malformed, or too long to show)"
}
