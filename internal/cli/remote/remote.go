// Package remote is the command line's client of a Glovebox server.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"
)

// DefaultURL is where `glovebox serve` listens unless it is told otherwise.
const DefaultURL = "http://127.0.0.1:8750"

// Client calls one server with one token.
type Client struct {
	url, token string
	http       *http.Client
	warn       func(string)
}

// Problem is an error that the server answered with.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

// IsNotFound reports whether the server answered 404.
func IsNotFound(err error) bool {
	problem, ok := errors.AsType[*Problem](err)
	return ok && problem.Status == http.StatusNotFound
}

// New returns a client, which gives the server's warnings to warn.
func New(address, token string, warn func(string)) (*Client, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a server's URL; write --url or GLOVEBOX_URL as in %s", address, DefaultURL)
	}
	if token = strings.TrimSpace(token); token == "" {
		return nil, errors.New("there is no token; set GLOVEBOX_TOKEN or pass --token-file. On the server, `glovebox token create NAME --role run` makes one")
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the token is for this server alone
	return &Client{strings.TrimRight(address, "/"), token, &http.Client{CheckRedirect: stay}, warn}, nil
}

// Send makes a request, and returns the body of an answer that is a success.
func (c *Client) Send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	r, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+c.token)
	if body != nil {
		r.Header.Set("Content-Type", contentType)
	}
	answer, err := c.http.Do(r)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if err := c.check(answer); err != nil {
		answer.Body.Close()
		return nil, err
	}
	return answer.Body, nil
}

// Call is Send with JSON in both directions. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		text, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	answer, err := c.Send(ctx, method, path, "application/json", body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if out == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(out); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.url, err)
	}
	return nil
}

// Dial opens a WebSocket.
func (c *Client) Dial(ctx context.Context, path string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.token}}}
	socket, answer, err := websocket.Dial(ctx, c.url+path, options) //nolint:bodyclose // the library has
	if answer == nil {
		return nil, c.unreachable(err)
	}
	if problem := c.check(answer); problem != nil {
		return nil, problem
	}
	return socket, err
}

func (c *Client) check(answer *http.Response) error {
	for _, warning := range answer.Header.Values("Glovebox-Warning") {
		c.warn(warning)
	}
	if answer.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	var problem Problem
	if json.NewDecoder(io.LimitReader(answer.Body, 1<<20)).Decode(&problem) != nil || problem.Detail == "" {
		return fmt.Errorf("%s answered %s, and not as Glovebox does; check --url or GLOVEBOX_URL", c.url, answer.Status)
	}
	return &problem
}

func (c *Client) unreachable(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("no server answers at %s (%w); start one with `glovebox serve`, or set --url or GLOVEBOX_URL", c.url, failed.Err)
	}
	return err
}
