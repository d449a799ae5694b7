//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// caller is a token that sends one kind of request again and again.
type caller struct {
	// In the body, MARK stands for a text that no other request has, and HOST for the outside service.
	name, body string
	// path is /v1/runs unless it is set. With sandbox, which is the body that creates one, it lies below that.
	path, sandbox string
	// second sends it to the server that is killed, in place of the one that lasts.
	second bool
	// want are the statuses of an answer that no fault has touched.
	want        string
	connections int
	pause       time.Duration
	// good callers are timed against an idle server, and must never be turned away for want of room.
	good  bool
	token string

	mu                  sync.Mutex
	alone, times        []time.Duration
	turnedAway, faulted int
	// marks maps the mark of each request that was accepted to its run's ID.
	marks map[string]string
}

const (
	echoWorkflow = `{"nodes": [{"id": "in", "type": "textInput"}, {"id": "out", "type": "output", "data": {"message": "$in.mark"}}], "edges": [{"source": "in", "target": "out"}]}`
	payWorkflow  = `{"nodes": [{"id": "in", "type": "textInput"}, {"id": "pay", "type": "http", "data": {"curl": "curl HOST -d $in.mark"}}], "edges": [{"source": "in", "target": "pay"}]}`
)

func soakCallers() []*caller {
	const (
		answer = `{"code": "print(6*7)"}`
		mark   = `{"mark": "MARK"}`
		post   = `{"profile": "asking", "code": "import urllib.request; urllib.request.urlopen('HOST', b'MARK')"}`
	)
	large := func(mib int) string {
		return `{"code": "open('out', 'wb').write(open('in', 'rb').read()[1:])", "files": [{"path": "in", "content_base64": "` + strings.Repeat("QUJD", mib<<20/3) + `"}]}`
	}
	return []*caller{
		{name: "run", body: answer, want: "ok", pause: 400 * time.Millisecond, good: true},
		{name: "workflow", path: "/v1/flows/echo/runs", body: mark, want: "success", pause: 30 * time.Millisecond, good: true},
		{name: "cell", sandbox: "{}", path: "/runs", body: answer, want: "ok", pause: 20 * time.Millisecond, good: true},
		{name: "persistent", sandbox: `{"persistent": true}`, path: "/commands", body: `{"command": "echo MARK >>marks"}`, want: "ok", second: true, pause: 100 * time.Millisecond, good: true},
		{name: "held", body: post, want: "ok", second: true, pause: 2 * time.Second},
		{name: "payment", path: "/v1/flows/pay/runs", body: mark, want: "pending running success", second: true, pause: 200 * time.Millisecond},
		{name: "async", path: "/v1/runs?async=true", body: answer, want: "queued", second: true, pause: time.Second},
		{name: "files", body: large(4), want: "ok", second: true, pause: 5 * time.Second},

		{name: "greedy runs", body: answer, want: "ok", connections: 32},
		{name: "greedy flows", path: "/v1/flows/echo/runs?async=true", body: mark, want: "running success", connections: 16, pause: 200 * time.Millisecond},
		{name: "greedy files", body: large(16), want: "ok", connections: 3, pause: 20 * time.Second},
		{name: "greedy keeper", path: "/v1/sandboxes", body: "{}", want: "open", pause: time.Second},
		{name: "slow", body: `{"code": "import time; time.sleep(9)", "limits": {"timeout_ms": 500}}`, want: "timeout", pause: 2 * time.Second},
		{name: "memory", body: `{"code": "x = b'x' * (256 << 20)"}`, want: "out_of_memory", pause: 10 * time.Second},
		{name: "forks", body: `{"code": "import os, time\nfor _ in range(64):\n  if not os.fork(): time.sleep(9); os._exit(0)"}`, want: "error", pause: 10 * time.Second},
		{name: "flood", body: `{"code": "for _ in range(80): print('x' * 100_000)"}`, want: "ok", pause: 5 * time.Second},
	}
}

func (f *fleet) callers() ([]*caller, error) {
	admin := f.servers[0].Load()
	_, err := admin.call("POST /v1/flows?name=echo", echoWorkflow, "")
	_, payErr := admin.call("POST /v1/flows?name=pay&profile=asking", strings.ReplaceAll(payWorkflow, "HOST", f.host.URL), "")
	if err := cmp.Or(err, payErr); err != nil {
		return nil, err
	}
	callers := soakCallers()
	for _, c := range callers {
		token, err := f.command(f.binary, "token", "create", c.name, "--role", "run").Output()
		if err != nil {
			return nil, err
		}
		c.token, c.marks, c.body = strings.TrimSpace(string(token)), map[string]string{}, strings.ReplaceAll(c.body, "HOST", f.host.URL)
		if c.sandbox != "" {
			status, created := c.send(f, "/v1/sandboxes", c.sandbox)
			if status != http.StatusCreated {
				return nil, fmt.Errorf("create a kept sandbox: %d %s", status, created.Detail)
			}
			c.path = "/v1/sandboxes/" + created.ID + c.path
		}
	}
	return callers, nil
}

// timeAlone times a good caller, at its own pace, while nobody else calls.
func (c *caller) timeAlone(f *fleet) error {
	for c.good && len(c.times) < 21 {
		pause, err := c.call(f)
		if err != nil {
			return err
		}
		time.Sleep(pause)
	}
	c.alone, c.times = c.times, nil
	return nil
}

func (c *caller) keepCalling(ctx context.Context, f *fleet) error {
	for ctx.Err() == nil {
		pause, err := c.call(f)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return nil
}

// faultWords are in the answers that a dead server, a database that is away or a full disk explain.
var faultWords = regexp.MustCompile(`database|disk|record|space|server that has its files is away|did not answer`)

// call returns an error if the server answers in a way that no fault explains.
func (c *caller) call(f *fleet) (pause time.Duration, _ error) {
	mark, body := rand.Text(), c.body
	if len(body) < 1000 {
		body = strings.ReplaceAll(body, "MARK", mark)
	}
	began := time.Now()
	status, answer := c.send(f, cmp.Or(c.path, "/v1/runs"), body)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case status/100 == 2 && slices.Contains(strings.Fields(c.want), fmt.Sprint(answer.Status)):
		f.accepted.Add(1)
		f.seen.Store(answer.ID, answer.Status)
		c.times = append(c.times, time.Since(began))
		if body != c.body {
			c.marks[mark] = answer.ID
		}
		return c.pause, nil
	case status == 0 || faultWords.MatchString(fmt.Sprint(answer.Detail, answer.Warnings, answer.Stderr)):
		c.faulted++
		return max(c.pause, 200*time.Millisecond), nil
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		c.turnedAway++
		return max(c.pause, time.Second), nil // as Retry-After asks
	}
	return 0, fmt.Errorf("%s got %d %+v, and wants the status %s", c.name, status, answer, c.want)
}

// soakAnswer is a run, a workflow run, a sandbox, or a problem, whose status is a number.
type soakAnswer struct {
	ID, Detail, Stderr string
	Status             any
	Warnings           []string
}

// send returns the status 0 if the server died.
func (c *caller) send(f *fleet, path, body string) (status int, answer soakAnswer) {
	s := f.servers[0].Load()
	if c.second {
		s = f.servers[1].Load()
	}
	req, _ := http.NewRequest(http.MethodPost, s.url+path, strings.NewReader(body)) // the URL is the server's own
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, answer
	}
	defer resp.Body.Close()
	if json.NewDecoder(resp.Body).Decode(&answer) != nil {
		return 0, answer
	}
	return resp.StatusCode, answer
}
