package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/record/spool"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// arguments are those of every tool.
type arguments struct {
	Code         string      `json:"code"`
	Language     string      `json:"language"`
	Stdin        string      `json:"stdin"`
	Files        []inputFile `json:"files"`
	Requirements []string    `json:"requirements"`
	Sandbox      string      `json:"sandbox"`
	Run          string      `json:"run"`
	Path         string      `json:"path"`

	Persistent bool   `json:"persistent"`
	From       string `json:"from"`
	Metadata   pairs  `json:"metadata"`
	Env        pairs  `json:"env"`
	Action     string `json:"action"`
	Minutes    int    `json:"minutes"`

	Command    string   `json:"command"`
	Cwd        string   `json:"cwd"`
	Background bool     `json:"background"`
	Wait       *float64 `json:"wait"`
	Until      string   `json:"until"`
	Offset     int64    `json:"offset"`
	Input      string   `json:"input"`
	CloseInput bool     `json:"close_input"`
	Signal     string   `json:"signal"`

	FirstLine int    `json:"first_line"`
	LastLine  int    `json:"last_line"`
	Content   string `json:"content"`
	Old       string `json:"old"`
	New       string `json:"new"`

	Summary string `json:"summary"`

	Port    int    `json:"port"`
	Method  string `json:"method"`
	Headers pairs  `json:"headers"`
	Body    string `json:"body"`
	Preview bool   `json:"preview"`

	// warnings go at the end of the answer, even if that is an error, since the service gives each only once.
	warnings []string
	progress *progress
	// spool holds the user's files for the length of the call.
	spool *spool.Spool
}

// pairs are declared as a list of "NAME=VALUE", since some model vendors refuse an object without fixed properties.
type pairs map[string]string

// UnmarshalJSON takes such an object too.
func (p *pairs) UnmarshalJSON(text []byte) error {
	var list []string
	if json.Unmarshal(text, &list) != nil {
		return json.Unmarshal(text, (*map[string]string)(p))
	}
	*p = pairs{}
	for _, pair := range list {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return spec.Invalid("arguments", "%.80q is not NAME=VALUE", pair)
		}
		(*p)[name] = value
	}
	return nil
}

func (tool tool) decode(text json.RawMessage) (*arguments, error) {
	var given map[string]json.RawMessage
	if len(text) > 0 && json.Unmarshal(text, &given) != nil {
		return nil, spec.Invalid("arguments", "must be an object")
	}
	in := &arguments{}
	for name := range given {
		if !slices.Contains(tool.arguments, name) {
			return nil, spec.Invalid("arguments", "%s takes no %.40q; it takes %s", tool.name, name, strings.Join(tool.arguments, ", "))
		}
	}
	for _, name := range tool.arguments[:tool.required] {
		if given[name] == nil || string(given[name]) == "null" {
			return nil, spec.Invalid(name, "is required")
		}
	}
	if len(given) == 0 {
		return in, nil
	}
	return in, decodeStrict("arguments", text, in)
}

func decodeStrict(field string, text []byte, into any) error {
	var wrong *json.UnmarshalTypeError
	switch err := jsonshape.DecodeStrict(text, into); {
	case err == nil, errors.As(err, new(*sandbox.RequestError)):
		return err
	case errors.As(err, &wrong):
		return spec.Invalid(cmp.Or(wrong.Field, field), "cannot be this %s; the tool's schema has its type", wrong.Value)
	default:
		return spec.Invalid(field, "%s", strings.TrimPrefix(err.Error(), "json: "))
	}
}
