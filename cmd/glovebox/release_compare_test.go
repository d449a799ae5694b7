//go:build linux

package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// comparison finds what a JSON description of an interface, such as an OpenAPI
// document, no longer offers. Additions are fine unless they ask more of a caller.
type comparison struct {
	released, current map[string]any
	visited           map[string]bool
	losses            []string
}

func losses(released, current map[string]any) []string {
	c := comparison{released: released, current: current, visited: map[string]bool{}}
	c.object("", released, current, false)
	return c.losses
}

func (c *comparison) report(path, format string, args ...any) {
	c.losses = append(c.losses, strings.TrimSpace(path)+": "+fmt.Sprintf(format, args...))
}

// object compares two objects. Input says that they describe what a caller sends.
func (c *comparison) object(path string, old, now map[string]any, input bool) {
	// Below "properties", a key such as "description" names a field and is no keyword.
	keywords := !strings.HasSuffix(path, " properties")
	for _, key := range slices.Sorted(maps.Keys(old)) {
		if !keywords || !c.keyword(path, key, old[key], now[key], input) {
			c.value(path+" "+key, old[key], now[key], input || key == "requestBody" || key == "parameters" || key == "inputSchema")
		}
	}
	if !keywords {
		return
	}
	if old["security"] == nil && now["security"] != nil {
		c.report(path, "needs a token now")
	}
	if !input {
		return
	}
	for _, key := range []string{"enum", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if old[key] == nil && now[key] != nil {
			c.report(path, "has a new %s", key)
		}
	}
	if now["required"] == true && old["required"] != true {
		c.report(path, "is required now")
	}
	for _, name := range asList(now["required"]) {
		if !slices.Contains(asList(old["required"]), name) {
			c.report(path, "requires %v now", name)
		}
	}
}

// keyword compares the keys that have a rule of their own, and returns false for the rest.
func (c *comparison) keyword(path, key string, old, now any, input bool) bool {
	switch key {
	case "description", "summary", "title", "examples", "tags": // prose is free to change
		return true
	case "text/event-stream": // a schema cannot describe a stream, so only that there is one counts
		return now != nil
	case "schemas": // each is compared where it is used, which tells a request from an answer
		return true
	case "required": // a request may need less, but an answer must keep what it always had
		return input
	case "enum", "pattern":
		return input && now == nil
	case "minimum":
		return now == nil || now.(float64) <= old.(float64)
	case "maximum":
		return now == nil || now.(float64) >= old.(float64)
	case "type":
		if !reflect.DeepEqual(old, now) {
			c.report(path, "had the type %v, and has %v", old, now)
		}
		return true
	case "$ref":
		name := strings.TrimPrefix(old.(string), "#/components/schemas/")
		if visit := fmt.Sprint(name, input); old == now && !c.visited[visit] {
			c.visited[visit] = true
			c.value(name, schemaNamed(c.released, name), schemaNamed(c.current, name), input)
		}
	}
	return false
}

func (c *comparison) value(path string, old, now any, input bool) {
	oldObject, wasObject := old.(map[string]any)
	nowObject, isObject := now.(map[string]any)
	switch {
	case now == nil && old != nil:
		c.report(path, "has gone")
	case wasObject && isObject:
		c.object(path, withParameters(oldObject), withParameters(nowObject), input)
	case asList(old) != nil:
		for _, item := range asList(old) {
			if !slices.ContainsFunc(asList(now), func(other any) bool { return reflect.DeepEqual(item, other) }) {
				c.report(path, "has lost %v", item)
			}
		}
	case !reflect.DeepEqual(old, now):
		c.report(path, "was %v, and is %v", old, now)
	}
}

// withParameters turns an operation's list of parameters into the schema of an
// object, so that their order does not matter and the rules for fields apply.
func withParameters(operation map[string]any) map[string]any {
	if operation["operationId"] == nil {
		return operation
	}
	properties, required := map[string]any{}, []any{}
	for _, item := range asList(operation["parameters"]) {
		parameter := item.(map[string]any)
		name := fmt.Sprint(parameter["in"], ":", parameter["name"])
		if properties[name] = parameter; parameter["required"] == true {
			required = append(required, name)
		}
	}
	operation = maps.Clone(operation)
	operation["parameters"] = map[string]any{"properties": properties, "required": required}
	return operation
}

func schemaNamed(document map[string]any, name string) any {
	return document["components"].(map[string]any)["schemas"].(map[string]any)[name]
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

// TestReleaseComparisonTellsLossesFromAdditions edits a small document in each way that matters.
func TestReleaseComparisonTellsLossesFromAdditions(t *testing.T) {
	const document = `{"paths": {"/a": {"post": {"operationId": "a", "summary": "Old words",
		"parameters": [{"in": "query", "name": "limit", "schema": {"maximum": 10}}],
		"requestBody": {"schema": {"$ref": "#/components/schemas/In"}},
		"responses": {"200": {"schema": {"$ref": "#/components/schemas/Out"}}}}}},
	"components": {"schemas": {
		"In": {"required": ["code"], "properties": {"code": {"type": "string"}, "lang": {"enum": ["sh"]}}},
		"Out": {"required": ["id"], "properties": {"id": {"type": "integer"}, "summary": {}}}}}}`
	for _, edit := range []struct{ from, to, want string }{
		{`Old words`, `New words`, ""},
		{`"lang"`, `"stdin": {}, "lang"`, ""},
		{`["sh"]`, `["bash", "sh"]`, ""},
		{`["code"]`, `[]`, ""},
		{`["id"]`, `["id", "summary"]`, ""},
		{`10`, `20`, ""},
		{`[{"in"`, `[{"in": "query", "name": "page"}, {"in"`, ""},
		{`"/a"`, `"/b"`, "paths /a: has gone"},
		{`"summary": {}`, `"other": {}`, "Out properties summary: has gone"},
		{`"integer"`, `"string"`, "had the type integer"},
		{`["sh"]`, `["bash"]`, "has lost sh"},
		{`["code"]`, `["code", "lang"]`, "requires lang now"},
		{`["id"]`, `[]`, "has lost id"},
		{`10`, `5`, "was 10, and is 5"},
		{`"type": "string"`, `"type": "string", "maxLength": 9`, "has a new maxLength"},
		{`"limit"`, `"count"`, "query:limit: has gone"},
		{`[{"in"`, `[{"in": "query", "name": "page", "required": true}, {"in"`, "requires query:page now"},
		{`"requestBody": {`, `"requestBody": {"required": true, `, "is required now"},
		{`"operationId"`, `"security": [], "operationId"`, "needs a token now"},
		{`Out"`, `Answer"`, "schemas/Out, and is"},
	} {
		edited := strings.ReplaceAll(document, edit.from, edit.to)
		got := strings.Join(losses(decode[map[string]any](t, document), decode[map[string]any](t, edited)), "\n")
		if edited == document || !strings.Contains(got, edit.want) || edit.want == "" && got != "" {
			t.Errorf("%s to %s: got %q, want %q", edit.from, edit.to, got, edit.want)
		}
	}
}
