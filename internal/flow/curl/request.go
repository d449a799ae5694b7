// Package curl turns the curl line of an http node into a request.
package curl

import (
	"context"
	"errors"
	"net/http"

	"github.com/glovebox/glovebox/internal/flow/expr"
)

var errUnfinished = errors.New("curl lines cannot be resolved yet")

// Template is a parsed curl line.
type Template struct{}

// Parse reads a curl line.
func Parse(string) (*Template, error) { return &Template{}, nil }

// Resolve binds the scope's values, and returns any warnings.
func (t *Template) Resolve(expr.Scope) (*Request, []string, error) { return nil, nil, errUnfinished }

// Paths lists what the line reads, as expr.Field does.
func (t *Template) Paths() [][]string { return nil }

// Credentials lists the credentials that the line names.
func (t *Template) Credentials() []string { return nil }

// Host is the URL's host and any port, or empty if data chooses them.
func (t *Template) Host() string { return "" }

// Method is the request's method, or empty if data chooses it.
func (t *Template) Method() string { return "" }

// Request is a resolved request whose credentials are still references.
type Request struct {
	Method    string   `json:"method"`
	URL       Text     `json:"url"`
	Headers   []Header `json:"headers,omitempty"`
	Body      Text     `json:"body,omitempty"`
	Follow    bool     `json:"follow_redirects,omitempty"`
	Fail      bool     `json:"fail_on_status,omitempty"`
	TimeoutMS int64    `json:"timeout_ms,omitempty"`
}

// Header is one header line.
type Header struct {
	Name  string `json:"name"`
	Value Text   `json:"value"`
}

// Text is a string with credentials left out.
type Text []Part

// Part is literal text or a reference to a credential.
type Part struct{ Text, Credential string }

func (t Text) String() string { return "" }

// Credentials lists the credentials that the request needs.
func (r *Request) Credentials() []string { return nil }

// Validate checks a request that was edited or read back.
func (r *Request) Validate() error { return errUnfinished }

// Fill builds the request to send, and a function that takes the credentials out of a text.
func (r *Request) Fill(context.Context, func(name, hostPort string) (string, error)) (*http.Request, func(string) string, error) {
	return nil, nil, errUnfinished
}
