// Package curl turns the curl line of an http node into a request.
//
// The line is parsed once and never executed. Each value is then encoded for the
// place where it goes, and credentials stay references until the request is sent.
package curl

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	// Options that would change the request, and so cannot be ignored.
	unsupported = " -F --form --form-string -T --upload-file -G --get --url-query -x --proxy --socks5 --unix-socket" +
		" --resolve --connect-to -E --cert --key --cacert -K --config -n --netrc --digest --ntlm --negotiate --aws-sigv4 -r --range "
	// Options with an argument. Those that apply does not know are ignored.
	withArgument = " -X --request -H --header -d --data --data-raw --data-binary --data-ascii --data-urlencode --json --url" +
		" -u --user --oauth2-bearer -b --cookie -A --user-agent -e --referer -m --max-time" +
		" -o --output -w --write-out -c --cookie-jar -D --dump-header --connect-timeout --max-redirs --retry --retry-delay "
)

func listed(list, option string) bool { return strings.Contains(list, " "+option+" ") }

// Template is a parsed curl line. It is safe for concurrent use.
type Template struct {
	method, url, user, body word
	headers                 []header
	hasBody, form, json     bool
	follow, fail            bool
	timeoutMS               int64
}

type header struct {
	name  string
	value word
}

// Parse reads a curl line.
func Parse(line string) (*Template, error) {
	words, err := split(line)
	t := &Template{}
	for err == nil && len(words) > 0 {
		words, err = t.take(words[0], words[1:])
	}
	if err != nil {
		return nil, err
	}
	if t.url == nil {
		return nil, errors.New("there is no URL; give one that starts with http:// or https://")
	}
	if t.json {
		t.addDefault("Content-Type", "application/json")
		t.addDefault("Accept", "application/json")
	} else if t.form {
		t.addDefault("Content-Type", "application/"+formType)
	}
	if len(t.method) == 0 {
		if t.method = literal(http.MethodGet); t.hasBody {
			t.method = literal(http.MethodPost)
		}
	}
	return t, t.check()
}

func (t *Template) check() error {
	if t.method.constant() && !httpguts.ValidHeaderFieldName(t.Method()) {
		return fmt.Errorf("%.40q is not a method", t.Method())
	}
	if slices.ContainsFunc(t.method, isCredential) || isCredential(t.url[0]) {
		return errors.New("a credential cannot be the method or the start of the URL, since it is bound to a host")
	}
	if t.url.constant() {
		_, err := target(Text{{Text: t.url.lead()}})
		return err
	}
	return nil
}

// take reads one word, and the argument of an option.
func (t *Template) take(w word, rest []word) ([]word, error) {
	lead := w.lead()
	switch {
	case hasScheme(lead), len(w) > 0 && !isLiteral(w[0]):
		return rest, t.apply("--url", w)
	case !strings.HasPrefix(lead, "-"):
		return rest, nil
	case strings.HasPrefix(lead, "--"):
		option, _, joined := strings.Cut(lead, "=")
		if joined && listed(withArgument, option) {
			return rest, t.apply(option, w.after(len(option)+1))
		}
		return t.takeOption(option, rest)
	}
	// Short options may run together, as in -sSL and -XPUT.
	var err error
	for i := 1; i < len(lead) && err == nil; i++ {
		option := "-" + lead[i:i+1]
		if listed(withArgument, option) && (i+1 < len(lead) || len(w) > 1) {
			return rest, t.apply(option, w.after(i+1))
		}
		rest, err = t.takeOption(option, rest)
	}
	return rest, err
}

func (t *Template) takeOption(option string, rest []word) ([]word, error) {
	switch {
	case listed(unsupported, option):
		return nil, fmt.Errorf("the option %s is not supported", option)
	case !listed(withArgument, option):
		return rest, t.apply(option, nil)
	case len(rest) == 0:
		return nil, fmt.Errorf("the option %s needs a value", option)
	}
	return rest[1:], t.apply(option, rest[0])
}

func (t *Template) apply(option string, value word) error {
	switch option {
	case "--url":
		if t.url != nil {
			return errors.New("there are two URLs; put quotes around a value that has spaces")
		}
		if len(value) > 0 {
			t.url = value
		}
	case "-X", "--request":
		t.method = value
	case "-I", "--head":
		t.method = literal(http.MethodHead)
	case "-H", "--header":
		name, _, found := strings.Cut(value.lead(), ":")
		if !found || !httpguts.ValidHeaderFieldName(strings.TrimSpace(name)) {
			return fmt.Errorf("%s needs \"Name: value\", with the name written out", option)
		}
		t.headers = append(t.headers, header{strings.TrimSpace(name), value.after(len(name) + 1)})
	case "-b", "--cookie":
		t.headers = append(t.headers, header{"Cookie", value})
	case "-A", "--user-agent":
		t.headers = append(t.headers, header{"User-Agent", value})
	case "-e", "--referer":
		t.headers = append(t.headers, header{"Referer", value})
	case "--oauth2-bearer":
		t.headers = append(t.headers, header{"Authorization", slices.Concat(literal("Bearer "), value)})
	case "-u", "--user":
		t.user = value
	case "-d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--data-urlencode", "--json":
		t.body, t.hasBody, t.form, t.json = value, true, option == "--data-urlencode", option == "--json"
	case "-L", "--location", "--location-trusted":
		t.follow = true
	case "-f", "--fail", "--fail-with-body":
		t.fail = true
	case "-m", "--max-time":
		seconds, err := strconv.ParseFloat(value.lead(), 64)
		if t.timeoutMS = int64(seconds * 1000); err != nil || !value.constant() || !(seconds >= 0 && seconds <= 86400) {
			return fmt.Errorf("%s needs a number of seconds", option)
		}
	}
	return nil
}

func (t *Template) addDefault(name, value string) {
	if !slices.ContainsFunc(t.headers, func(h header) bool { return strings.EqualFold(h.name, name) }) {
		t.headers = append(t.headers, header{name, literal(value)})
	}
}

func hasScheme(s string) bool {
	scheme, _, found := strings.Cut(s, "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
}

func (t *Template) pieces() word {
	all := slices.Concat(t.method, t.url, t.user, t.body)
	for _, h := range t.headers {
		all = append(all, h.value...)
	}
	return all
}

// Paths lists what the line reads, as expr.Field does.
func (t *Template) Paths() (paths [][]string) {
	for _, p := range t.pieces() {
		if p.Span != nil {
			paths = append(paths, p.Span.Paths()...)
		}
	}
	return paths
}

// Credentials lists the credentials that the line names.
func (t *Template) Credentials() (names []string) {
	for _, p := range t.pieces() {
		if isCredential(p) {
			names = append(names, p.Credential)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Host is the URL's host and any port, or empty if data chooses them.
func (t *Template) Host() string {
	origin, closed := origin(t.url.lead())
	u, err := url.Parse(origin)
	if err != nil || !closed && !t.url.constant() {
		return ""
	}
	return u.Host
}

// Path is the URL's path as it is written, or empty if data chooses any of it.
func (t *Template) Path() string {
	address, _, closed := strings.Cut(t.url.lead(), "?")
	u, err := url.Parse(address)
	if err != nil || !closed && !t.url.constant() {
		return ""
	}
	return "/" + strings.TrimPrefix(u.EscapedPath(), "/")
}

// origin returns the start of a URL up to its path, and whether more follows.
func origin(address string) (string, bool) {
	scheme, rest, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return scheme + "://" + rest[:end], true
	}
	return address, false
}

// Method is the request's method, or empty if data chooses it.
func (t *Template) Method() string {
	if !t.method.constant() {
		return ""
	}
	return strings.ToUpper(t.method.lead())
}
