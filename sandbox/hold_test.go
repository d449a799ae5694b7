package sandbox_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// slowYes approves one request, after a while.
type slowYes struct {
	after   time.Duration
	asked   func()
	request sandbox.HeldRequest
	outcome atomic.Value
}

func (g *slowYes) Ask(_ context.Context, request sandbox.HeldRequest, _ []sandbox.HTTPRequest) (string, error) {
	if g.request = request; g.asked != nil {
		g.asked()
	}
	return "apr_1", nil
}

func (g *slowYes) Await(ctx context.Context, _ string) (sandbox.Answer, error) {
	select {
	case <-time.After(g.after):
		return sandbox.Answer{Decision: sandbox.Approved, Request: g.request}, nil
	case <-ctx.Done():
		return sandbox.Answer{}, ctx.Err()
	}
}

func (*slowYes) Use(context.Context, string) error                          { return nil }
func (*slowYes) UseMore(context.Context, string, sandbox.HTTPRequest) error { return nil }

func (g *slowYes) Conclude(_ string, outcome sandbox.Outcome, _ int, _ string) bool {
	g.outcome.Store(outcome)
	return true
}

// askingRequest runs code whose writes to URL wait for the gate. The count is of those that arrive.
func askingRequest(t *testing.T, policy sandbox.Policy, gate *slowYes, code string) (sandbox.Request, *atomic.Int64) {
	var count atomic.Int64
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "paid ", count.Add(1)) }))
	t.Cleanup(host.Close)
	policy.Ask, policy.Limits.Timeout = []string{"write " + host.Listener.Addr().String()}, 4*time.Second
	const pay = "import os, threading, time, urllib.request\ndef pay(**options): print(urllib.request.urlopen(os.environ['URL'], b'5', **options).read().decode(), flush=True)\n"
	return sandbox.Request{Code: pay + code, Env: map[string]string{"URL": host.URL}, Policy: policy, Gate: gate}, &count
}

func TestWaitingForAPersonStopsTheCodeAndItsClock(t *testing.T) {
	t.Parallel()
	// A thread that went on during the wait would tick 60 times.
	const code = `
payer, ticks = threading.Thread(target=pay), 0
payer.start()
while payer.is_alive():
    time.sleep(0.1)
    ticks += 1
print(ticks < 40)`
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		t.Parallel()
		req, _ := askingRequest(t, policy, &slowYes{after: 6 * time.Second}, code)
		result := sandboxtest.Run(t, runner, req)
		wantPrinted(t, result, "paid 1\nTrue")
		if want := (sandbox.HTTPRequest{Method: "POST", URL: req.Env["URL"] + "/", Status: 200, Decision: sandbox.Approved, Approval: "apr_1"}); len(result.Requests) != 1 || result.Requests[0] != want {
			t.Errorf("requests = %v", result.Requests)
		}
	})
}

func TestAnOpenQuestionGainsNoTime(t *testing.T) {
	t.Parallel()
	// The client gives up at once, and leaves its question open.
	const code = `
import socket, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
with socket.create_connection((proxy.hostname, proxy.port)) as client:
    client.sendall(f"POST {os.environ['URL']} HTTP/1.1\r\n\r\n".encode())
time.sleep(600)`
	gate := &slowYes{after: time.Hour}
	req, count := askingRequest(t, sandbox.Standard(), gate, code)
	if result := sandboxtest.Run(t, sandboxtest.Runner(t), req); result.Status != sandbox.StatusTimeout || count.Load() != 0 || gate.outcome.Load() != sandbox.NotSent {
		t.Errorf("%d were sent, the outcome is %v, and the result %+v", count.Load(), gate.outcome.Load(), result)
	}
}

func TestAClientThatTimedOutWhileFrozenSendsNothingUntilItRetries(t *testing.T) {
	t.Parallel()
	for retry, want := range map[string]int64{"print('gave up')": 0, "time.sleep(0.5); pay()": 1} {
		req, count := askingRequest(t, sandbox.Standard(), &slowYes{after: 2 * time.Second}, "try: pay(timeout=1)\nexcept OSError: "+retry)
		if result := sandboxtest.Run(t, sandboxtest.Runner(t), req); result.Status != sandbox.StatusOK || count.Load() != want {
			t.Errorf("%s: %d were sent: %+v", retry, count.Load(), result)
		}
	}
}

func TestARunThatWaitsCanBeCanceled(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	gate := &slowYes{after: time.Hour, asked: func() { time.AfterFunc(500*time.Millisecond, cancel) }}
	req, count := askingRequest(t, sandbox.Standard(), gate, "pay()")
	result, err := sandboxtest.Runner(t).Run(ctx, req)
	if err != nil || result.Status != sandbox.StatusCanceled || count.Load() != 0 || gate.outcome.Load() != sandbox.NotSent || result.Requests[0].Decision != sandbox.Expired {
		t.Errorf("%d were sent, the outcome is %v, and the result %+v, %v", count.Load(), gate.outcome.Load(), result, err)
	}
}
