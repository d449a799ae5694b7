package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/sandbox"
)

// decodeJSON reads one strict JSON document, and names the field of whatever is wrong with it.
func decodeJSON(field string, text []byte, into any) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := checkShape(field, text); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	var (
		wrongType *json.UnmarshalTypeError
		notBase64 base64.CorruptInputError
		syntax    *json.SyntaxError
	)
	switch {
	case err == nil && len(bytes.TrimSpace(text[decoder.InputOffset():])) == 0:
		return nil
	case err == nil:
		return huma.Error400BadRequest(field + ": more follows the JSON document")
	case errors.As(err, &wrongType):
		name := strings.TrimPrefix(strings.TrimSuffix(field+"."+wrongType.Field, "."), "body.")
		return &sandbox.RequestError{Field: name, Reason: fmt.Sprintf("cannot be this %.40s; /openapi.json has its type", wrongType.Value)}
	case errors.As(err, &notBase64):
		return &sandbox.RequestError{Field: "files.content_base64", Reason: err.Error()}
	case errors.As(err, &syntax):
		return huma.Error400BadRequest(fmt.Sprintf("%s: malformed JSON at byte %d: %v", field, syntax.Offset, err))
	}
	if name, found := strings.CutPrefix(err.Error(), "json: unknown field "); found {
		return &sandbox.RequestError{Field: fmt.Sprintf("%.100s", strings.Trim(name, `"`)), Reason: "is an unknown field; /openapi.json lists the known ones"}
	}
	return huma.Error400BadRequest(field + ": the JSON is empty or cut short")
}

// The most nesting in a request, and the most items in it outside params. An
// item of three bytes takes dozens once decoded, so its size is no bound.
const (
	maxDepth = 256
	maxItems = 4 * maxParts
)

// checkShape refuses JSON that is too deep or has too many items, before it is
// decoded. What is malformed it leaves to the decoder.
func checkShape(field string, text []byte) error {
	depth, items, member := 0, 0, []byte(field)
	var lastString []byte
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			start := i + 1
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			lastString = text[start:min(i, len(text), start+100)]
		case ':':
			if depth == 1 && field != "params" {
				member = lastString
			}
		case ',':
			if string(member) != "params" {
				items++
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth > maxDepth {
			return &sandbox.RequestError{Field: string(member), Reason: fmt.Sprintf("is nested more than %d deep", maxDepth)}
		} else if items > maxItems {
			return &sandbox.RequestError{Field: string(member), Reason: fmt.Sprintf("has more than %d items", maxItems)}
		}
	}
	return nil
}
