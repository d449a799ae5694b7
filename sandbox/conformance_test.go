package sandbox_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// hangAfter is how long a test waits for what must come, before it says what it has seen instead.
const hangAfter = 2 * time.Minute

// The commands in these tests avoid ls and stat, which fail under the runsc of Debian 12.

// liveCase tests one thing that a live sandbox can do.
type liveCase struct {
	name string
	test func(live)
}

// TestConformance holds every engine to all that a live sandbox can do. The cases of
// one group share a sandbox, so each also shows that those before it did no harm.
func TestConformance(t *testing.T) {
	sandboxtest.EachAndMicroVM(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.Scratch, policy.Limits.Input, policy.Limits.Output = 16<<20, 24<<20, 8<<20
		for _, group := range []struct {
			name  string
			cases []liveCase
		}{
			{"processes", processCases}, {"terminals", terminalCases}, {"files", fileCases}, {"file operations", manageCases},
			{"connections", connectionCases}, {"stalls", stallCases}, {"life", lifeCases},
		} {
			t.Run(group.name, func(t *testing.T) {
				shared := openLive(t, runner, sandbox.Request{Policy: policy, Env: map[string]string{"SHARED": "by all", "BOTH": "sandbox"}})
				for _, c := range group.cases {
					t.Run(c.name, func(t *testing.T) { c.test(shared.in(t)) })
				}
			})
		}
	})
}

// live is a sandbox in the hands of one test.
type live struct {
	*testing.T
	box    *sandbox.Sandbox
	runner *sandbox.Runner
	policy sandbox.Policy
}

func openLive(t *testing.T, runner *sandbox.Runner, req sandbox.Request) live {
	t.Helper()
	box, err := runner.Open(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	l := live{t, box, runner, req.Policy}
	t.Cleanup(func() { l.check(box.Close()) })
	return l
}

func (l live) in(t *testing.T) live {
	l.T = t
	return l
}

func (l live) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// ample stretches a time limit within which a process must get something done, if the machine is emulated.
func (l live) ample(limit time.Duration) time.Duration {
	if l.box.Provenance().Emulated {
		return 6 * limit
	}
	return limit
}

func shell(script string, arguments ...string) sandbox.Command {
	return sandbox.Command{Argv: append([]string{"sh", "-c", script, "sh"}, arguments...)}
}

func python(code string, arguments ...string) sandbox.Command {
	return sandbox.Command{Argv: append([]string{"python3", "-ISuc", code}, arguments...)}
}

// run gives a command the input that it has, or none, and waits for it.
func (l live) run(cmd sandbox.Command) *sandbox.Result {
	l.Helper()
	ctx, cancel := context.WithTimeout(l.Context(), hangAfter)
	defer cancel()
	process, err := l.box.Start(ctx, cmd)
	l.check(err)
	result, err := process.Wait()
	l.check(err)
	return result
}

// prints runs a command that must succeed, and say exactly that.
func (l live) prints(cmd sandbox.Command, want string) {
	l.Helper()
	if r := l.run(cmd); r.Status != sandbox.StatusOK || r.Stdout != want {
		l.Errorf("%.200q: %s, printed %.300q, want %.300q; stderr %q, error %v", cmd.Argv, r.Status, r.Stdout, want, r.Stderr, r.Error)
	}
}

// dialogue is a process that a test talks to. It is killed when the test ends.
type dialogue struct {
	*sandbox.Process
	l      live
	input  *io.PipeWriter
	cancel context.CancelFunc

	mu      sync.Mutex
	unread  []byte
	arrived chan struct{}
}

func (l live) talk(cmd sandbox.Command) *dialogue {
	l.Helper()
	ctx, cancel := context.WithCancel(l.Context())
	d := &dialogue{l: l, cancel: cancel, arrived: make(chan struct{}, 1)}
	cmd.Stdin, d.input = io.Pipe()
	if cmd.Stdout == nil {
		cmd.Stdout = d
	}
	var err error
	d.Process, err = l.box.Start(ctx, cmd)
	l.check(err)
	l.Cleanup(func() {
		_, _ = d.Wait()
		d.input.Close()
	})
	return d
}

// Write takes the process's output.
func (d *dialogue) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unread = append(d.unread, p...)
	select {
	case d.arrived <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (d *dialogue) say(text string) {
	d.l.Helper()
	_, err := io.WriteString(d.input, text)
	d.l.check(err)
}

// expect waits for a text, and returns what came between the last one and it.
func (d *dialogue) expect(text string) string {
	d.l.Helper()
	for hung := time.After(hangAfter); ; {
		d.mu.Lock()
		before, after, found := bytes.Cut(d.unread, []byte(text))
		if found {
			d.unread = after
		}
		d.mu.Unlock()
		if found {
			return string(before)
		}
		select {
		case <-d.arrived:
		case <-hung:
			d.l.Fatalf("waited for %q, and got %q", text, before)
		}
	}
}

func (d *dialogue) line() string {
	d.l.Helper()
	return strings.TrimSuffix(d.expect("\n"), "\r")
}

func (d *dialogue) ends(status sandbox.Status, code int) *sandbox.Result {
	d.l.Helper()
	defer time.AfterFunc(hangAfter, d.cancel).Stop()
	r, err := d.Wait()
	d.l.check(err)
	if r.Status != status || r.ExitCode != code {
		d.l.Fatalf("ended as %s with %d, want %s with %d; stdout %.300q, stderr %.300q, error %v", r.Status, r.ExitCode, status, code, r.Stdout, r.Stderr, r.Error)
	}
	return r
}

// until repeats a shell's condition until it holds.
func (l live) until(condition string, arguments ...string) {
	l.Helper()
	if r := l.run(shell("until "+condition+"; do sleep 0.01; done", arguments...)); r.Status != sandbox.StatusOK {
		l.Fatalf("%s never held for %q: %s %s", condition, arguments, r.Status, r.Stderr)
	}
}
