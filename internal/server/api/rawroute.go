package api

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox/glovebox/sandbox"
)

// This file does for raw routes what huma does for the others.

func pathParameters(names ...string) (parameters []*huma.Param) {
	for _, name := range names {
		parameters = append(parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: "string"}})
	}
	return parameters
}

func queryParameter(name, kind, description string) *huma.Param {
	return &huma.Param{Name: name, In: "query", Schema: &huma.Schema{Type: kind}, Description: description}
}

func binaryContent(contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
}

// checkQuery refuses any parameter but these, so that a misspelt one is not ignored in silence.
func checkQuery(r *http.Request, known ...string) error {
	for name := range r.URL.Query() {
		if slices.Contains(known, name) {
			continue
		}
		reason := "is an unknown parameter; this route takes none"
		if len(known) > 0 {
			reason = "is an unknown parameter; this route takes " + strings.Join(known, ", ")
		}
		return &sandbox.RequestError{Field: fmt.Sprintf("query.%.100s", name), Reason: reason}
	}
	return nil
}

// queryFlag is false for a parameter that is missing.
func queryFlag(r *http.Request, name string) (bool, error) {
	query := r.URL.Query()
	set, err := strconv.ParseBool(query.Get(name))
	if err != nil && query.Has(name) {
		return false, &sandbox.RequestError{Field: "query." + name, Reason: "must be true or false"}
	}
	return set, nil
}

// queryChoice returns the one of these flags that is set, if any is.
func queryChoice(r *http.Request, names ...string) (chosen string, err error) {
	for _, name := range names {
		switch set, err := queryFlag(r, name); {
		case err != nil:
			return "", err
		case set && chosen != "":
			return "", &sandbox.RequestError{Field: "query." + name, Reason: "does not go with " + chosen}
		case set:
			chosen = name
		}
	}
	return chosen, nil
}

func readJSON(r *http.Request, into any) error {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return Unreadable(err)
	}
	return decodeJSON("body", text, into)
}

// noContent answers 204, unless there is an error to return.
func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
