package approval

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/termsafe"
)

// template is a JSON document with {{field}} inside its strings. Since it must
// be JSON before it is filled, a field can stand nowhere else, and filling has
// one way to escape.
type template string

var (
	placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{\{\s*([^{}"]*?)\s*\}\}`) })
	// markup finds what chat services take for a mention or a disguised link:
	// <!here>, <@U1>, <https://a|b>, <a href>, [a](b) and @everyone.
	markup = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)<[!@#]|<[a-z][a-z0-9+.-]*[:|/]|<a[ t]|\]\(|\B@\w`)
	})
)

func fieldNames() []string {
	return []string{"text", "event", "id", "summary", "totals", "url", "kind", "digest", "asked_by", "expires_at", "run", "name", "step"}
}

func (t template) check() error {
	if t == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(t), new(any)); err != nil {
		return fmt.Errorf(`must be JSON with fields inside its strings, such as {"text": "{{text}}"}: %w`, err)
	}
	for _, match := range placeholder().FindAllStringSubmatch(string(t), -1) {
		if !slices.Contains(fieldNames(), match[1]) {
			return fmt.Errorf("has no field %q; the fields are %s", match[1], strings.Join(fieldNames(), ", "))
		}
	}
	return nil
}

// render fills the template in one pass, so a value that holds {{url}} stays as it is.
func (t template) render(fields map[string]string) []byte {
	safe := map[string]string{}
	for name, value := range fields {
		safe[name] = forChat(value)
	}
	safe["url"] = fields["url"]
	safe["text"] = sentence(safe)
	if t == "" {
		fields["text"] = safe["text"]
		body, _ := json.Marshal(fields)
		return body
	}
	return placeholder().ReplaceAllFunc([]byte(t), func(match []byte) []byte {
		quoted, _ := json.Marshal(safe[string(placeholder().FindSubmatch(match)[1])])
		return quoted[1 : len(quoted)-1]
	})
}

// forChat keeps someone's text to one visible line, and breaks markup with a
// space. That works for every service, where each has its own escapes.
func forChat(text string) string {
	line := termsafe.Line(strings.Join(strings.Fields(text), " "))
	return markup().ReplaceAllStringFunc(line, func(m string) string { return m[:1] + " " + m[1:] })
}

// sentence is the whole notice as a message for a person.
func sentence(f map[string]string) string {
	subject := f["summary"]
	if f["totals"] != "" {
		subject += " (" + f["totals"] + ")"
	}
	switch f["event"] {
	case eventRequested:
		return fmt.Sprintf("Approval needed: %s\nAsked by %s, expires %s\n%s", subject, f["asked_by"], f["expires_at"], f["url"])
	case eventExpired:
		return fmt.Sprintf("Approval expired, and counts as refused: %s\n%s", subject, f["url"])
	}
	return fmt.Sprintf("Run %s (%s) failed: %s", f["run"], f["name"], subject)
}
