//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// caller is a token that sends one request again and again.
type caller struct {
	name, body string
	// path is /v1/runs unless it is set.
	path string
	// want is the status of a run that no fault has touched.
	want        string
	connections int
	pause       time.Duration
	// polite callers must never be turned away for want of room.
	polite bool
	// kept callers each have a kept sandbox, whose calls cost little and are forwarded.
	kept  bool
	token string

	mu                  sync.Mutex
	times               []time.Duration
	turnedAway, faulted int
}

const soakKept = 6

// soakCallers are mostly cheap, so that the runs are many.
func soakCallers() []*caller {
	const good = `{"code": "print(6*7)"}`
	callers := []*caller{
		{name: "good", body: good, want: "ok", connections: 2, polite: true},
		{name: "files", body: `{"code": "import os; open('out', 'wb').write(os.urandom(2000))"}`, want: "ok", connections: 1, polite: true},
		{name: "async", path: "/v1/runs?async=true", body: good, want: "queued", connections: 1, pause: 200 * time.Millisecond, polite: true},
		{name: "greedy", body: good, want: "ok", connections: 64},
		{name: "slow", body: `{"code": "import time; time.sleep(9)", "limits": {"timeout_ms": 500}}`, want: "timeout", connections: 1, pause: time.Second},
		{name: "memory", body: `{"code": "x = b'x' * (256 << 20)"}`, want: "out_of_memory", connections: 1, pause: 5 * time.Second},
		{name: "forks", body: `{"code": "import os, time\nfor _ in range(64):\n  if not os.fork(): time.sleep(9); os._exit(0)"}`, want: "error", connections: 1, pause: 5 * time.Second},
		{name: "flood", body: `{"code": "for _ in range(80): print('x' * 100_000)"}`, want: "ok", connections: 1, pause: 2 * time.Second},
	}
	for i := range soakKept {
		callers = append(callers, &caller{name: fmt.Sprint("kept", i), body: good, want: "ok", connections: 1, polite: true, kept: true})
	}
	return callers
}

// call returns an error if the server ever answers in a way that no fault explains.
func (c *caller) call(ctx context.Context, f *fleet) error {
	for ctx.Err() == nil {
		began, pause := time.Now(), c.pause
		status, answer := c.send(f.servers[rand.N(keeper)].Load())
		c.mu.Lock()
		var err error
		switch {
		case status/100 == 2 && answer.Status == c.want:
			f.accepted.Add(1)
			f.seen.Store(answer.ID, answer.Status)
			c.times = append(c.times, time.Since(began))
		case status == 0 || status == http.StatusServiceUnavailable && strings.Contains(answer.Detail, "database"):
			c.faulted, pause = c.faulted+1, max(pause, 200*time.Millisecond)
		case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
			c.turnedAway, pause = c.turnedAway+1, max(pause, 2*time.Second)
		default:
			err = fmt.Errorf("%s got %d %+v, and wants the status %s", c.name, status, answer, c.want)
		}
		if c.mu.Unlock(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return nil
}

// soakAnswer is a run or a problem, whose status is a number.
type soakAnswer struct {
	ID, Detail string
	Status     any
}

// send returns the status 0 if the server died.
func (c *caller) send(s *server) (status int, answer soakAnswer) {
	req, _ := http.NewRequest(http.MethodPost, s.url+cmp.Or(c.path, "/v1/runs"), strings.NewReader(c.body)) // the URL is the server's own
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
