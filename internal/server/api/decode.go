package api

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// decodeJSON reads one strict JSON document, and names the field of whatever is wrong with it.
func decodeJSON(field string, text []byte, into any) error {
	return decodeAround(field, text, into, "params")
}

// decodeAround is decodeJSON for a document whose member opaque stays JSON, and so may have any number of items.
func decodeAround(field string, text []byte, into any, opaque string) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := jsonshape.CheckEncoding(text); err != nil {
		return huma.Error400BadRequest(field + ": " + err.Error())
	}
	if excess, found := errors.AsType[*jsonshape.Excess](jsonshape.Check(field, text, opaque)); found {
		return (*sandbox.RequestError)(excess)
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
	case errors.As(err, new(*sandbox.RequestError)): // a field that decodes itself has said what is wrong
		return err
	case errors.As(err, &wrongType):
		name := strings.TrimPrefix(strings.TrimSuffix(field+"."+strings.TrimPrefix(wrongType.Field, "runRequest."), "."), "body.")
		return spec.Invalid(name, "cannot be this %.40s; send %s", wrongType.Value, layout(wrongType.Type))
	case errors.As(err, &notBase64):
		return &sandbox.RequestError{Field: "files.content_base64", Reason: err.Error()}
	case errors.As(err, &syntax):
		return huma.Error400BadRequest(fmt.Sprintf("%s: malformed JSON at byte %d: %v", field, syntax.Offset, err))
	}
	if name, found := strings.CutPrefix(err.Error(), "json: unknown field "); found {
		name = fmt.Sprintf("%.100s", strings.Trim(name, `"`))
		return &sandbox.RequestError{Field: name, Reason: "is an unknown field" + cmp.Or(alternativeFor(name), "; send any of "+layout(reflect.TypeOf(into)))}
	}
	return huma.Error400BadRequest(field + ": the JSON is empty or cut short")
}

// layout writes what a type is in JSON, so that an error can say what to send.
func layout(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return layout(t.Elem())
	case t == reflect.TypeFor[json.RawMessage]():
		return "{...}"
	case t == reflect.TypeFor[[]byte](), t == reflect.TypeFor[sandbox.Mode](), kind == reflect.String:
		return "string"
	case kind == reflect.Slice:
		return "[" + layout(t.Elem()) + "]"
	case kind == reflect.Map:
		return "{NAME: " + layout(t.Elem()) + "}"
	case t == reflect.TypeFor[terminalOption]():
		return "true or {rows, columns}"
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.Float64:
		return "number"
	case kind == reflect.Struct:
		var members []string
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() {
				members = append(members, name+": "+layout(field.Type))
			}
		}
		return "{" + strings.Join(members, ", ") + "}"
	default:
		return "integer"
	}
}

// alternativeFor says how to get what people often ask for with a field or a parameter.
func alternativeFor(name string) string {
	switch name {
	case "async", "wait", "background":
		return "; to queue a run, add ?async=true"
	case "stream":
		return "; for events, send the header Accept: " + eventStream
	}
	return ""
}
