package egress

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// The words that stand for several methods.
const readMethods, writeMethods = "read", "write"

// scope is a rule about requests: "[METHODS ]HOST[:PORT][/PATH]".
type scope struct {
	Rule
	// methods is empty for every method, and path nil for every path.
	methods []string
	path    pattern
}

const ruleForm = "a rule is [METHODS ]HOST[:PORT][/PATH], such as 'api.example.com' or 'POST,PUT api.example.com/v1/*/items/**'"

func parseScope(text string) (scope, error) {
	s, err := readScope(text)
	if err != nil {
		return s, malformed(text, err)
	}
	return s, nil
}

func malformed(text string, fault error) error {
	return fmt.Errorf("rule %.100q: %w; %s", text, fault, ruleForm)
}

func readScope(text string) (s scope, err error) {
	words := strings.Fields(strings.ReplaceAll(text, ", ", ","))
	switch len(words) {
	case 0:
		return s, errors.New("it is empty")
	case 1:
		if _, isMethod := readMethod(text); isMethod && (strings.ToUpper(text) == text || text == readMethods || text == writeMethods) {
			return s, errors.New("it names a method and no host; put quotes around the whole rule")
		}
	case 2:
		for word := range strings.SplitSeq(words[0], ",") {
			method, known := readMethod(word)
			if !known {
				return s, fmt.Errorf("%.40q is not read, write or an HTTP method", word)
			}
			s.methods = append(s.methods, method)
		}
	default:
		return s, errors.New("it has more than one space; put commas between methods, and %20 for a space in a path")
	}
	host, path, hasPath := strings.Cut(words[len(words)-1], "/")
	if _, err := netip.ParsePrefix(host + "/" + path); err == nil {
		return s, errors.New("it takes no mask")
	} else if strings.HasSuffix(host, ":") && strings.HasPrefix(path, "/") {
		return s, errors.New("it takes no scheme")
	} else if strings.Contains(host, "@") && host[0] != '@' {
		return s, errors.New("it takes no user")
	}
	if s.Rule, err = parseRule(host); err == nil && hasPath {
		s.path, err = parsePattern("/" + path)
	}
	if err == nil && hasPath && path == "" && s.methods == nil {
		err = errLastSlash
	}
	return s, err
}

// errLastSlash is for what a pasted base URL looks like, which as a path would hold back next to nothing.
var errLastSlash = errors.New("it ends in a slash; leave that out for that path alone, or for a whole host, and end in /** for all below")

// knownMethods are those of HTTP and WebDAV. A mistyped one would make a deny rule that denies nothing.
var knownMethods = strings.Fields(`GET HEAD OPTIONS POST PUT PATCH DELETE TRACE QUERY PURGE LINK UNLINK
	PROPFIND PROPPATCH MKCOL MKCALENDAR COPY MOVE LOCK UNLOCK REPORT SEARCH MERGE`)

func readMethod(word string) (method string, known bool) {
	if lower := strings.ToLower(word); lower == readMethods || lower == writeMethods {
		return lower, true
	}
	return strings.ToUpper(word), slices.Contains(knownMethods, strings.ToUpper(word))
}

func methodClass(method string) string {
	if method == readMethods || method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions {
		return readMethods
	}
	return writeMethods
}

// hasMethod takes a method, or the word for several.
func (s scope) hasMethod(method string) bool {
	return s.methods == nil || slices.Contains(s.methods, method) || slices.Contains(s.methods, methodClass(method))
}

// restrictsMethod is for a rule that takes away. Servers answer a HEAD with the code for GET.
func (s scope) restrictsMethod(method string) bool {
	return s.hasMethod(method) || method == http.MethodHead && s.hasMethod(http.MethodGet)
}

// whole says that the rule is about a host, whatever is asked of it.
func (s scope) whole() bool { return s.methods == nil && s.path == nil }

func (s scope) String() string {
	return strings.TrimSpace(strings.Join(s.methods, ",") + " " + s.Rule.String() + s.path.String())
}

// covers says that s matches all that other does.
func (s scope) covers(other scope) bool { return other.within([]scope{s}) }

// within says that for each of a rule's methods, one of the wider rules matches all that it does.
func (s scope) within(wider []scope) bool {
	methods, path := s.methods, s.path
	if methods == nil {
		methods = []string{readMethods, writeMethods}
	}
	if path == nil {
		path = pattern{anySegments}
	}
	for _, method := range methods {
		if !slices.ContainsFunc(wider, func(wide scope) bool {
			return wide.hasMethod(method) && wide.Rule.covers(s.Rule) && wide.path.matches(path)
		}) {
			return false
		}
	}
	return true
}

// RuleFor returns the rule that names one method, host and path. A pattern, if given, stands in for the path.
func RuleFor(method, address, pattern string) (string, error) {
	s, err := scopeFor(method, address, pattern)
	return s.String(), err
}

func scopeFor(method, address, text string) (s scope, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return s, err
	}
	to, err := parseTarget(u.Host, defaultPort(u.Scheme))
	if err != nil {
		return s, err
	}
	s = scope{Rule: Rule{host: to.host, port: to.port, exact: true}, methods: []string{method}}
	own, err := splitPath(u.EscapedPath())
	if s.path = own; text == "" || err != nil {
		return s, err
	}
	if s.path, err = parsePattern(text); err == nil && !s.path.matches(own) {
		err = fmt.Errorf("%.200s does not match the request's own path, %.200s", text, own)
	}
	return s, err
}
