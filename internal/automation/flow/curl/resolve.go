package curl

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

func isCredential(p expr.Piece) bool { return p.Credential != "" }

// A place encodes values for one part of a request.
type place interface {
	// literal is told of the text between the values.
	literal(text string)
	encode(v expr.Value, source string) (string, error)
}

type resolver struct {
	*expr.Evaluator
	warnings []string
	size     int64
	err      error
}

// Resolve binds the scope's values, and returns any warnings.
func (t *Template) Resolve(scope expr.Scope) (*Request, []string, error) {
	r := &resolver{Evaluator: expr.NewEvaluator(scope)}
	request := &Request{
		Method: strings.ToUpper(r.text(t.method, asIs{}).String()),
		URL:    r.text(t.url, &inURL{}),
		User:   r.text(t.user, asIs{}),
		Follow: t.follow, Fail: t.fail, TimeoutMS: t.timeoutMS,
	}
	for _, h := range t.headers {
		request.Headers = append(request.Headers, Header{h.name, r.text(h.value, asIs{}).trim()})
	}
	switch kind := request.contentType(); {
	case t.form, strings.Contains(kind, formType) && len(t.body) > 1:
		request.Body = r.text(t.body, inForm{})
	case isJSON(kind, t.body.lead()):
		request.Body = r.text(t.body, &inJSON{alone: len(t.body) == 1})
	default:
		request.Body = r.text(t.body, asIs{})
	}
	if r.err == nil {
		r.err = request.Validate()
	}
	warnings := slices.Concat(r.Warnings(), r.warnings)
	if r.err != nil {
		return nil, warnings, r.err
	}
	return request, slices.Compact(warnings), nil
}

// isJSON goes by a body's content type, and by the text that it starts with.
func isJSON(kind, start string) bool {
	start = strings.TrimSpace(start)
	return strings.Contains(kind, "json") || strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") && kind == ""
}

func (r *resolver) text(w word, at place) (text Text) {
	var b strings.Builder
	for _, p := range w {
		switch {
		case r.err != nil:
			return nil
		case isCredential(p):
			text = append(text, Part{Text: b.String()}, Part{Credential: p.Credential})
			b.Reset()
		case isLiteral(p):
			at.literal(p.Text)
			b.WriteString(p.Text)
		default:
			b.WriteString(r.value(p, at))
		}
	}
	return slices.DeleteFunc(append(text, Part{Text: b.String()}), func(p Part) bool { return p == Part{} })
}

func (r *resolver) value(p expr.Piece, at place) (s string) {
	var v expr.Value
	if v, r.err = r.Eval(p.Span); r.err != nil {
		return ""
	}
	if r.size += expr.Size(v); r.size > expr.MaxSize {
		r.err = fmt.Errorf("the request is larger than %d MiB", expr.MaxSize>>20)
		return ""
	}
	if j, ok := at.(*inJSON); v == nil && (!ok || j.quoted) {
		if len(r.Warnings()) == 0 {
			r.warnings = append(r.warnings, p.Text+" resolves to nothing")
		}
		v = p.Text
	}
	s, r.err = at.encode(v, p.Text)
	return s
}

// endsWith reports whether the author has already encoded a span with a method.
func endsWith(source, method string) bool {
	return strings.HasSuffix(strings.ToLower(strings.ReplaceAll(source, "_", "")), "."+method+"()")
}

type asIs struct{}

func (asIs) literal(string)                                {}
func (asIs) encode(v expr.Value, _ string) (string, error) { return expr.Render(v), nil }

type inForm struct{ asIs }

func (inForm) encode(v expr.Value, source string) (string, error) {
	if endsWith(source, "urlencode") || v == source {
		return expr.Render(v), nil
	}
	return expr.URLEncode(expr.Render(v)), nil
}

// inURL lets a value be the start of a URL. Anywhere else it is part of the
// host, one segment of the path or one value of the query.
type inURL struct{ started, inPath, inQuery bool }

func (u *inURL) literal(text string) {
	if !u.started {
		_, u.inPath = origin(text)
	} else if strings.ContainsAny(strings.TrimPrefix(text, "://"), "/?#") { // a value may have been the scheme
		u.inPath = true
	}
	u.started, u.inQuery = true, u.inQuery || strings.ContainsAny(text, "?#")
}

func (u *inURL) encode(v expr.Value, source string) (string, error) {
	s := expr.Render(v)
	switch {
	case !u.started, !u.inPath && strings.HasPrefix(s, "/"):
		u.literal(s)
		return s, nil
	case !u.inPath && strings.ContainsAny(s, `/?#@\`):
		return "", fmt.Errorf("%s is in the URL's host, which %.60q cannot be", source, s)
	case !u.inPath:
		return s, nil
	case !u.inQuery && (s == "." || s == ".."):
		return "", fmt.Errorf("%s is %q, which would change the URL's path", source, s)
	}
	return inForm{}.encode(v, source)
}

// inJSON escapes a value inside a string, and writes it as JSON outside one.
type inJSON struct{ alone, quoted, escaped bool }

func (j *inJSON) literal(text string) {
	for _, c := range []byte(text) {
		j.quoted = j.quoted != (c == '"' && !j.escaped)
		j.escaped = c == '\\' && !j.escaped
	}
}

func (j *inJSON) encode(v expr.Value, source string) (string, error) {
	s, isText := v.(string)
	switch {
	case j.escaped:
		return "", fmt.Errorf("a backslash comes before %s in the JSON body", source)
	case j.quoted:
		return jsonEscape(expr.Render(v)), nil
	case isText && (j.alone || endsWith(source, "escape")) && json.Valid([]byte(s)):
		return s, nil
	}
	return string(expr.Encode(v)), nil
}

func jsonEscape(s string) string {
	quoted := expr.Encode(s)
	return string(quoted[1 : len(quoted)-1])
}
