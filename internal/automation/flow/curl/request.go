package curl

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/glovebox/glovebox/internal/automation/expr"
)

const (
	formType     = "x-www-form-urlencoded"
	maxRedirects = 20
)

// Request is a resolved request whose credentials are still references. It is
// what a reviewer sees, and may edit.
type Request struct {
	Method  string   `json:"method"`
	URL     Text     `json:"url"`
	Headers []Header `json:"headers,omitempty"`
	// User is "name:password", for basic authentication.
	User      Text  `json:"user,omitempty"`
	Body      Text  `json:"body,omitempty"`
	Follow    bool  `json:"follow_redirects,omitempty"`
	Fail      bool  `json:"fail_on_status,omitempty"`
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// Header is one header line.
type Header struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
}

func (r *Request) contentType() string {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Name, "Content-Type") {
			return strings.ToLower(h.Value.String())
		}
	}
	return ""
}

// Credentials lists the credentials that the request needs.
func (r *Request) Credentials() (names []string) {
	parts := slices.Concat(r.URL, r.User, r.Body)
	for _, h := range r.Headers {
		parts = append(parts, h.Value...)
	}
	for _, p := range parts {
		if p.Credential != "" {
			names = append(names, p.Credential)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Validate checks a request that was edited or read back.
func (r *Request) Validate() error {
	if !httpguts.ValidHeaderFieldName(r.Method) || strings.EqualFold(r.Method, http.MethodConnect) {
		return fmt.Errorf("%.40q is not a method that can be used", r.Method)
	}
	for _, h := range r.Headers {
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value.String()) {
			return fmt.Errorf("the header %.40q holds a line break or another character that a header cannot", h.Name)
		}
		// On a shared front end, this header would choose another site than the one allowed.
		if strings.EqualFold(h.Name, "Host") {
			return errors.New("the Host header cannot be set; it is the URL's host")
		}
	}
	if r.TimeoutMS < 0 {
		return errors.New("the timeout is negative")
	}
	_, err := target(r.URL)
	return err
}

// target returns the host and port that a URL leads to.
func target(address Text) (string, error) {
	shown := address.String()
	u, err := url.Parse(shown)
	if err != nil || !hasScheme(shown) || u.Hostname() == "" {
		return "", fmt.Errorf("%.100q is not an http:// or https:// URL", shown)
	}
	if _, closed := origin(address[0].Text); len(address) > 1 && !closed {
		return "", errors.New("a credential cannot come before the URL's path; use -u for a password")
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])), nil
}

// Fill builds the request to send, and a function that takes the credentials out
// of a text. lookup is asked for each credential with the host that it would go to.
func (r *Request) Fill(ctx context.Context, lookup func(name, hostPort string) (string, error)) (*http.Request, func(string) string, error) {
	if err := r.Validate(); err != nil {
		return nil, nil, err
	}
	hostPort, err := target(r.URL)
	values := map[string]string{}
	for _, name := range r.Credentials() {
		if err == nil {
			values[name], err = lookup(name, hostPort)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	plain := func(name string) string { return values[name] }
	encoded := func(name string) string { return expr.URLEncode(values[name]) }
	inBody := plain
	if kind := r.contentType(); strings.Contains(kind, formType) {
		inBody = encoded
	} else if isJSON(kind, r.Body.String()) {
		inBody = func(name string) string { return jsonEscape(values[name]) }
	}
	address := strings.ReplaceAll(r.URL.fill(encoded), " ", "%20")
	request, err := http.NewRequestWithContext(ctx, r.Method, address, strings.NewReader(r.Body.fill(inBody)))
	if err != nil {
		return nil, nil, fmt.Errorf("%.100q is not a URL", r.URL.String())
	}
	for _, h := range r.Headers {
		request.Header.Add(h.Name, h.Value.fill(plain))
	}
	basic := ""
	if user := r.User.fill(plain); user != "" {
		if !strings.Contains(user, ":") {
			user += ":"
		}
		basic = base64.StdEncoding.EncodeToString([]byte(user))
		request.Header.Set("Authorization", "Basic "+basic)
	}
	return request, redactor(values, basic), nil
}

// redactor knows each form in which a value was sent, for a server that echoes it.
func redactor(values map[string]string, basic string) func(string) string {
	var forms [][2]string
	for name, v := range values {
		escaped := jsonEscape(v)
		for _, form := range []string{v, expr.URLEncode(v), url.QueryEscape(v), escaped, strings.ReplaceAll(escaped, "/", `\/`), basic} {
			if form != "" {
				forms = append(forms, [2]string{form, "$credentials." + name})
			}
		}
	}
	// The longest goes first, since one value may be the start of another.
	slices.SortFunc(forms, func(a, b [2]string) int { return cmp.Or(len(b[0])-len(a[0]), strings.Compare(a[1], b[1])) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form[:]...)
	}
	return strings.NewReplacer(pairs...).Replace
}

// CheckRedirect is for the http.Client that sends r. Nothing secret follows a
// redirect to another origin.
func (r *Request) CheckRedirect(next *http.Request, via []*http.Request) error {
	if !r.Follow {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	elsewhere := func(hop *http.Request) bool {
		return hop.URL.Scheme != next.URL.Scheme || hop.URL.Host != next.URL.Host
	}
	if !slices.ContainsFunc(via, elsewhere) {
		return nil
	}
	if len(r.Credentials()) > 0 && next.Body != nil && next.Body != http.NoBody {
		return fmt.Errorf("a redirect would take a request made with a credential to %s", next.URL.Host)
	}
	for name := range next.Header {
		secret := slices.ContainsFunc(r.Headers, func(h Header) bool {
			return strings.EqualFold(h.Name, name) && slices.ContainsFunc(h.Value, func(p Part) bool { return p.Credential != "" })
		})
		if secret || name != "Accept" && name != "Content-Type" && name != "User-Agent" {
			next.Header.Del(name)
		}
	}
	return nil
}
