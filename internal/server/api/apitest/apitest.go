// Package apitest is a client of the HTTP API, for tests.
package apitest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
)

// Client calls one server with one token.
type Client struct {
	T          testing.TB
	URL, Token string
}

// Send makes a request, such as "GET /v1/runs", with headers as names and values in turn.
func (c Client) Send(route string, body io.Reader, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+c.Token)
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return http.DefaultClient.Do(r)
}

// Call ends the test unless the answer has this status, and returns its text and headers.
func (c Client) Call(status int, route, body string, headers ...string) (string, http.Header) {
	c.T.Helper()
	resp, err := c.Send(route, strings.NewReader(body), headers...)
	if err != nil {
		c.T.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		c.T.Fatalf("%s %.200s: got %d %.500s (%v), want %d", route, body, resp.StatusCode, text, err, status)
	}
	return string(text), resp.Header
}

// JSON is Call for an answer of type T.
func JSON[T any](c Client, status int, route, body string, headers ...string) (answer T) {
	c.T.Helper()
	text, _ := c.Call(status, route, body, headers...)
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		c.T.Fatalf("%s: %v in %.500s", route, err, text)
	}
	return answer
}

// Code returns the body of a request that runs code.
func Code(code string) string {
	text, _ := json.Marshal(map[string]string{"code": code})
	return string(text)
}

// Run runs code to its end.
func (c Client) Run(code string) store.Run {
	c.T.Helper()
	return JSON[store.Run](c, http.StatusOK, "POST /v1/runs", Code(code))
}

// Start queues code, and returns the run's ID.
func (c Client) Start(code string) string {
	c.T.Helper()
	return JSON[store.Run](c, http.StatusAccepted, "POST /v1/runs?async=true", Code(code)).ID
}

// Wait returns a run once it has ended.
func (c Client) Wait(id string) store.Run {
	c.T.Helper()
	return JSON[store.Run](c, http.StatusOK, "GET /v1/runs/"+id+"?wait=120", "")
}

// List returns the first page of runs for a query.
func (c Client) List(query string) []store.RunSummary {
	c.T.Helper()
	return JSON[struct{ Runs []store.RunSummary }](c, http.StatusOK, "GET /v1/runs?"+query, "").Runs
}

// AwaitMetric returns once /metrics has this line.
func (c Client) AwaitMetric(line string) {
	c.T.Helper()
	Until(c.T, line, func() bool {
		text, _ := c.Call(http.StatusOK, "GET /metrics", "")
		return strings.Contains(text, "\n"+line+"\n")
	})
}

// Until waits for something that another process does and gives no signal of.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
