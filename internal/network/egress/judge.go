package egress

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ruling is the rules that name one target.
type ruling struct {
	to               target
	allow, ask, deny []scope
}

// reads says that the rules depend on more than the host, so that the proxy must see each request.
func (r ruling) reads() bool {
	return r.ask != nil || r.deny != nil || slices.ContainsFunc(r.allow, func(s scope) bool { return !s.whole() })
}

// denyHost is the error if no request to the target can go.
func (r ruling) denyHost() error {
	if at := slices.IndexFunc(r.deny, scope.whole); at >= 0 {
		return deny(r.to, "the rule '"+r.deny[at].String()+"' denies it", "")
	} else if r.allow == nil && plainlyLocal(r.to.host) && r.ask != nil && !slices.ContainsFunc(r.ask, func(s scope) bool { return s.exact }) {
		return deny(r.to, needsExactRule, r.to.String())
	}
	return nil
}

// verdict is what the rules say of one reading of a request.
type verdict struct {
	// by is the allow or ask rule that lets it go, and nil if it is denied. against is the deny rule, if one matches.
	by, against *scope
	ask         bool
}

func (v verdict) agrees(other verdict) bool {
	return (v.by == nil) == (other.by == nil) && v.ask == other.ask
}

func (r ruling) decide(method string, path pattern, l liberties) (v verdict) {
	path = path.read(l)
	fits := func(s scope) bool { return s.restrictsMethod(method) && s.path.read(l).matches(path) }
	if at := slices.IndexFunc(r.deny, fits); at >= 0 {
		return verdict{against: &r.deny[at]}
	}
	for _, list := range [][]scope{r.allow, r.ask} {
		for i, s := range list {
			if (v.by == nil || s.exact && !v.by.exact) && s.grants(r.to) && s.hasMethod(method) && fits(s) {
				v.by = &list[i]
			}
		}
	}
	v.ask = v.by != nil && slices.ContainsFunc(r.ask, fits)
	return v
}

// judge gives the verdict on a request, if every way in which a server may read it gets the same.
func (r ruling) judge(req *http.Request, body *wholeBody) (v verdict, err error) {
	if err := r.denyHost(); err != nil {
		return v, err
	}
	ambiguous := func(why string) (verdict, error) { return verdict{}, deny(r.to, "the request is ambiguous: "+why, "") }
	var path pattern
	readings := liberties(0)
	if slices.ContainsFunc(slices.Concat(r.allow, r.ask, r.deny), func(s scope) bool { return s.path != nil }) {
		if path, err = splitPath(req.URL.EscapedPath()); err != nil {
			return ambiguous(err.Error())
		}
		readings = everyLiberty
	}
	if v = r.decide(req.Method, path, 0); v.against != nil {
		return v, deny(r.to, "the rule '"+v.against.String()+"' denies it", "")
	} else if v.by == nil {
		return v, r.unlisted(req)
	} else if !r.reads() {
		return v, nil
	}
	agrees := func(method string) bool {
		for l := range readings + 1 {
			if !v.agrees(r.decide(method, path, l)) {
				return false
			}
		}
		return true
	}
	if !agrees(req.Method) {
		return ambiguous("servers differ on its path's case, encoded slashes, semicolons or final dots, and the rules depend on them")
	} else if req.Header.Get("Upgrade") != "" {
		return v, deny(r.to, "a WebSocket would pass the rules about this host's requests unread", "")
	}
	others, rerouted := overrides(req)
	if rerouted != "" {
		return ambiguous("its header " + rerouted + " names another path or host")
	}
	if req.Method == http.MethodPost && mayNameMethod(req.Header) && slices.ContainsFunc(knownMethods, func(m string) bool { return methodClass(m) == writeMethods && !agrees(m) }) {
		named, err := methodsIn(req.Header, body)
		if err != nil {
			return v, deny(r.to, "a form or JSON can name another method in _method, so this body must be searched, but "+err.Error()+
				"; send it with another Content-Type, or have the rules treat every write to this path alike", "")
		}
		others = append(others, named...)
	}
	if slices.ContainsFunc(others, func(other string) bool { return !slices.Contains(knownMethods, other) || !agrees(other) }) {
		return ambiguous("a server may take it for another method than " + shorten(req.Method, 20))
	}
	return v, nil
}

func (r ruling) unlisted(req *http.Request) error {
	if r.allow == nil && r.ask == nil {
		return deny(r.to, "no rule allows it", r.to.String())
	}
	rule, err := RuleFor(req.Method, req.URL.String(), "")
	if err != nil || len(rule) > maxListedURL || !slices.Contains(knownMethods, req.Method) {
		rule = ""
	}
	return deny(r.to, "no rule allows this method and path", rule)
}

// overrides returns the methods that a request's head names beside its own, and any header that could send it elsewhere.
func overrides(req *http.Request) (methods []string, rerouted string) {
	if upper := strings.ToUpper(req.Method); upper != req.Method {
		methods = append(methods, upper)
	}
	for name, values := range req.Header {
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) { // CGI makes the two spellings one
		case "x-http-method-override", "x-http-method", "x-method-override":
			for _, value := range values {
				methods = append(methods, strings.ToUpper(strings.TrimSpace(value)))
			}
		case "x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-prefix", "x-forwarded-host", "x-host", "x-http-host-override", "forwarded":
			rerouted = name
		}
	}
	return append(methods, methodsInForm(req.URL.RawQuery)...), rerouted
}

// methodField is how Rails, Laravel, Spring and others let a POST stand for another method.
const methodField = "_method"

// isMethodField knows that PHP drops a name's leading spaces, and turns its dots into underscores.
func isMethodField(name string) bool {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "[")
	return strings.EqualFold(name, methodField) || name == ".method"
}

func methodsInForm(form string) (methods []string) {
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); isMethodField(name) {
			methods = append(methods, strings.ToUpper(value))
		}
	}
	return methods
}

func mayNameMethod(header http.Header) bool {
	kind := strings.ToLower(strings.Join(header.Values("Content-Type"), ","))
	return kind == "" || strings.Contains(kind, "form") || strings.Contains(kind, "multipart") || strings.Contains(kind, "json")
}

// methodsIn returns the methods that a body names.
func methodsIn(header http.Header, whole *wholeBody) (methods []string, _ error) {
	body, err := whole.read()
	if err != nil || len(body) == 0 {
		return nil, err
	} else if len(header.Values("Content-Type")) > 1 {
		return nil, errors.New("it has several types")
	}
	switch strings.ToLower(strings.Join(header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip": // a server that does not unzip sees the bytes as they are
		methods = methodsInForm(string(body))
		zipped, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(zipped, maxHeldBody+1))
		}
		if err != nil || len(body) > maxHeldBody {
			return nil, errors.New("it is too large when unzipped, or is not gzip")
		}
	default:
		return nil, errors.New("it has another encoding than gzip")
	}
	var members map[string]json.RawMessage
	switch kind := strings.ToLower(header.Get("Content-Type")); {
	case strings.Contains(kind, "multipart") && methodPart().Match(body):
		return nil, errors.New("one of its parts may have that name")
	case json.Unmarshal(body, &members) == nil:
		for name, value := range members {
			if isMethodField(name) {
				methods = append(methods, strings.ToUpper(strings.Trim(string(value), `"`)))
			}
		}
	}
	if kind, _, _ := mime.ParseMediaType(header.Get("Content-Type")); strings.Contains(kind, "multipart") || strings.Contains(kind, "json") && members != nil {
		return methods, nil
	}
	return append(methods, methodsInForm(string(body))...), nil
}

// methodPart finds the head of a multipart form's part with that name, however its quotes and escapes are written.
var methodPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)content-disposition[^\n]*(\n[ \t][^\n]*)*\bname\s*(\*|=\s*["']?\s*([_.]method|[_.method]*(\\|%[0-9a-f]{2})))`)
})
