package curl

import (
	"encoding/json"
	"errors"
	"strings"
)

// Text is a string with credentials left out. In JSON it is a string or, if it
// has credentials, a list of strings and {"credential": name}. So no data, and
// no edit of a string, can come to name one.
type Text []Part

// Part is literal text or a reference to a credential.
type Part struct{ Text, Credential string }

// String shows each credential as $credentials.Name.
func (t Text) String() string {
	return t.fill(func(name string) string { return "$credentials." + name })
}

func (t Text) fill(credential func(name string) string) string {
	var b strings.Builder
	for _, p := range t {
		if b.WriteString(p.Text); p.Credential != "" {
			b.WriteString(credential(p.Credential))
		}
	}
	return b.String()
}

func (t Text) trim() Text {
	if len(t) > 0 {
		t[0].Text = strings.TrimLeft(t[0].Text, " \t")
		t[len(t)-1].Text = strings.TrimRight(t[len(t)-1].Text, " \t")
	}
	return t
}

// MarshalJSON writes the form described at Text.
func (t Text) MarshalJSON() ([]byte, error) {
	if len(t) == 0 || len(t) == 1 && t[0].Credential == "" {
		return json.Marshal(t.String())
	}
	var parts []any
	for _, p := range t {
		if p.Credential != "" {
			parts = append(parts, map[string]string{"credential": p.Credential})
		} else if p.Text != "" {
			parts = append(parts, p.Text)
		}
	}
	return json.Marshal(parts)
}

// UnmarshalJSON reads the form described at Text.
func (t *Text) UnmarshalJSON(data []byte) error {
	var v any
	if err := json.Unmarshal(data, &v); err != nil || v == nil {
		return err
	}
	parts, ok := v.([]any)
	if !ok {
		parts = []any{v}
	}
	*t = nil
	for _, part := range parts {
		text, isText := part.(string)
		reference, _ := part.(map[string]any)
		name, _ := reference["credential"].(string)
		if !isText && (name == "" || len(reference) != 1) {
			return errors.New(`want a string, or a list of strings and {"credential": name}`)
		}
		*t = append(*t, Part{text, name})
	}
	return nil
}
