package approval

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/glovebox/glovebox/internal/jsonshape"
)

// Section is a part of an action, laid out for a person. Both fields are
// untrusted text, for an entrance to make safe.
type Section struct{ Title, Text string }

// maxIndent keeps the layout of a deeply nested value linear in its size.
const maxIndent = 12

// Describe lays out an action of a kind. It leaves nothing out but a binary body: whatever it does
// not recognise, it shows as JSON.
func Describe(kind string, action json.RawMessage) []Section {
	var items []json.RawMessage
	if text, ok := Text(action); ok {
		return []Section{{"Text", text}}
	}
	switch {
	case kind == KindInterrupted && string(action) == `{"repeat":true}`:
		return []Section{{"Do it again", "Glovebox stopped in the middle of this step, and cannot tell whether it took effect. Ask the other side first.\n" +
			`If it did not, approve. If it did, edit this to {"repeat": false}, and the workflow goes on. To stop the workflow, refuse.`}}
	case kind == KindRequest:
		return append([]Section{{"Request", describeRequest(action)}}, describeBody(action)...)
	case kind == KindRequests && json.Unmarshal(action, &items) == nil && len(items) > 0:
		sections := make([]Section, len(items))
		for i, item := range items {
			sections[i] = Section{fmt.Sprintf("Request %d of %d", i+1, len(items)), describeRequest(item)}
		}
		return sections
	case kind == KindList && json.Unmarshal(action, &items) == nil && len(items) > 0:
		var lines []string
		for i, item := range items {
			lines = append(lines, fmt.Sprintf("%d. %s", i+1, unescape(item)))
		}
		return []Section{{"Items", strings.Join(lines, "\n")}}
	}
	return []Section{{"Action", Outline(action)}}
}

// Outline writes a JSON object a member to a line, and a string of several lines,
// such as code, as a block under its name. Any other value is indented JSON.
func Outline(value json.RawMessage) string {
	var lines []string
	for _, m := range members(value) {
		lines = append(lines, m.outline())
	}
	if lines == nil {
		return Indent(value)
	}
	return strings.Join(lines, "\n")
}

type member struct {
	name  string
	value json.RawMessage
}

// members keeps the order of an object, and both of two members with one name.
func members(object json.RawMessage) (all []member) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		token, _ := decoder.Token()
		name, ok := token.(string)
		m := member{name: name}
		if !ok || decoder.Decode(&m.value) != nil {
			return nil
		}
		all = append(all, m)
	}
	return all
}

func (m member) outline() string {
	name := m.name
	if strings.ContainsAny(name, " :\"\r\n") { // it could pass for more than a name
		name = fmt.Sprintf("%q", name)
	}
	if text, ok := Text(m.value); ok && (m.name == "code" || strings.Contains(text, "\n")) {
		return name + ":\n    " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n    ")
	}
	if len(m.value) <= 400 {
		return name + ": " + unescape(m.value)
	}
	return name + ": " + Indent(m.value)
}

// Indent is a JSON value as a person would write it.
func Indent(value json.RawMessage) string {
	var out bytes.Buffer
	if jsonshape.Deeper(value, maxIndent) || json.Indent(&out, value, "", "  ") != nil {
		return unescape(value)
	}
	return unescape(out.Bytes())
}

// unescape undoes what Go's encoder does for the sake of HTML.
func unescape(value []byte) string {
	if !bytes.Contains(value, []byte(`\u00`)) {
		return string(value)
	}
	return strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(value))
}

// describeRequest writes a request as it goes on the wire, after any of its options.
func describeRequest(request json.RawMessage) string {
	var r struct {
		Method    string
		URL, Body json.RawMessage
		Binary    []byte `json:"body_base64"`
		Headers   []struct {
			Name  string
			Value json.RawMessage
		}
	}
	if json.Unmarshal(request, &r) != nil || r.Method == "" {
		return Outline(request)
	}
	var lines []string
	for _, m := range members(request) {
		if m.name != "method" && m.name != "url" && m.name != "headers" && m.name != "body" && m.name != "body_base64" {
			lines = append(lines, "("+m.outline()+")")
		}
	}
	lines = append(lines, r.Method+" "+joinParts(r.URL))
	for _, h := range r.Headers {
		lines = append(lines, h.Name+": "+joinParts(h.Value))
	}
	if body := joinParts(r.Body); body != "" {
		lines = append(lines, "", body)
	}
	if r.Binary != nil {
		lines = append(lines, "", fmt.Sprintf("(%d bytes that are not text, with the SHA-256 %x)", len(r.Binary), sha256.Sum256(r.Binary)))
	}
	return strings.Join(lines, "\n")
}

// joinParts reads a string, or a list of strings and references to credentials.
func joinParts(value json.RawMessage) string {
	parts := []json.RawMessage{value}
	if bytes.HasPrefix(value, []byte("[")) {
		parts = nil
		_ = json.Unmarshal(value, &parts) // it is part of a value that was read
	}
	var b strings.Builder
	for _, part := range parts {
		var reference struct{ Credential string }
		if text, ok := Text(part); ok {
			b.WriteString(text)
		} else if json.Unmarshal(part, &reference) == nil && reference.Credential != "" {
			b.WriteString("$credentials." + reference.Credential)
		} else {
			b.Write(part)
		}
	}
	return b.String()
}
