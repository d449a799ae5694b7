package approval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// checkSlips finds the mistakes in an edit that a host would find only after a part of the list had been sent.
func checkSlips(kind string, asked, edited json.RawMessage) error {
	if kind != KindList && kind != KindRequests && kind != KindRequest {
		return nil
	}
	before, after := listOf(kind, asked), listOf(kind, edited)
	if len(after) == 0 {
		return errors.New("it leaves every item out; to do nothing, refuse")
	}
	where := func(i int) string {
		return map[string]string{KindList: fmt.Sprintf("item %d", i+1), KindRequests: fmt.Sprintf("request %d", i+1), KindRequest: "the request"}[kind]
	}
	if kind != KindList {
		if i, err := checkJSONBodies(before, after); err != nil {
			return fmt.Errorf("the body of %s %w", where(i), err)
		}
	}
	if tooManyValues(asked) || tooManyValues(edited) {
		return nil
	}
	alwaysNumber := map[string]bool{}
	for _, f := range fieldsOf(itemsOf(kind, asked)) {
		_, isNumber := readNumber(f.value)
		was, seen := alwaysNumber[f.name]
		alwaysNumber[f.name] = isNumber && (f.meaning == money || f.meaning == quantity) && (was || !seen)
	}
	for _, f := range fieldsOf(itemsOf(kind, edited)) {
		text, _ := f.value.(string)
		if _, isNumber := readNumber(text); !isNumber && meantAsNumber(text) && alwaysNumber[f.name] {
			return fmt.Errorf("in %s, %q must stay a number, such as 200.50, and %.40q is not one", where(f.item), f.name, text)
		}
	}
	return nil
}

// checkJSONBodies returns the first changed request whose body should be JSON and is not. An edit can
// drop and reorder requests, so that goes by its type and its look, and by all the bodies that were asked.
func checkJSONBodies(before, after []json.RawMessage) (int, error) {
	asked, typesOfJSON, typesOfOther := map[request]bool{}, map[string]bool{}, map[string]bool{}
	looksLikeJSON := func(r request) bool { return strings.IndexAny(strings.TrimSpace(r.body), "{[") == 0 }
	for _, raw := range before {
		r := readRequest(raw)
		if asked[r] = true; looksLikeJSON(r) && json.Valid([]byte(r.body)) {
			typesOfJSON[r.contentType] = true
		} else if r.body != "" && !json.Valid([]byte(r.body)) { // such as lines of JSON
			typesOfOther[r.contentType] = true
		}
	}
	for i, raw := range after {
		r := readRequest(raw)
		kind, _, _ := strings.Cut(r.contentType, ";")
		labeled := (strings.HasSuffix(kind, "/json") || strings.HasSuffix(kind, "+json")) && !typesOfOther[r.contentType]
		if !asked[r] && r.body != "" && (labeled || typesOfJSON[r.contentType] || len(typesOfJSON) > 0 && r.contentType == "" && looksLikeJSON(r)) {
			if err := json.Unmarshal([]byte(r.body), new(skipped)); err != nil {
				return i, fmt.Errorf("is not valid JSON%s: %w", brokenField(r.body), err)
			}
		}
	}
	return 0, nil
}

// brokenField names the member in which, or just after which, a JSON text breaks.
func brokenField(text string) string {
	type level struct {
		name             string
		isObject, inName bool
	}
	decoder, levels := json.NewDecoder(strings.NewReader(text)), []level{{}}
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		top := &levels[len(levels)-1]
		switch name, _ := token.(string); {
		case token == json.Delim('}') || token == json.Delim(']'):
			levels = levels[:len(levels)-1]
		case top.inName:
			top.name, top.inName = cmp.Or(name, `""`), false
		default:
			top.inName = top.isObject
			if _, opens := token.(json.Delim); opens {
				levels = append(levels, level{isObject: token == json.Delim('{'), inName: token == json.Delim('{')})
			}
		}
	}
	for _, l := range slices.Backward(levels) {
		if l.name != "" {
			return fmt.Sprintf(" at the field %.60q", l.name)
		}
	}
	return ""
}
