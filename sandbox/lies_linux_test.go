package sandbox_test

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

//go:embed testdata/every_step.py
var everyStep string

func claimSuccess(l *liar) { l.claim('e', 0, 0, 0, 0) }
func claimNoFiles(l *liar) { l.say('X', l.nth("download", 0)) }

// drip sends a file at a byte every few milliseconds, which would take hours.
func drip(l *liar) {
	down := l.nth("download", 0)
	for more := l.send(down, fileHeader("slow", 1<<20)); more; more = l.send(down, []byte{0}) {
		time.Sleep(50 * time.Millisecond)
	}
}

func endEveryStream(kind byte, payload ...byte) func(*liar) {
	return func(l *liar) {
		l.nth("process", 0)
		for _, stream := range l.streams("input", "output", "listen", "process", "download") {
			l.say(kind, stream, payload...)
		}
	}
}

var lies = []struct {
	name string
	tell func(*liar)
	// claimsEnd says that the lie stands in for the news of the process's end, and endsFiles for the end of the download.
	claimsEnd, endsFiles bool
}{
	{name: "ends the stream", tell: func(l *liar) { l.voice.Close() }},
	{name: "ends inside a frame", tell: func(l *liar) { _, _ = l.voice.Write([]byte("D\x00\x00")); l.voice.Close() }},
	{name: "falls silent", tell: func(*liar) {}},
	{name: "sends garbage", tell: func(l *liar) { _, _ = l.voice.Write([]byte("E\x00\x00\x00\x00\x00\x00\x00\x00 and so on")) }},
	{name: "sends a huge frame", tell: func(l *liar) { _, _ = l.voice.Write([]byte("D\x00\x00\x00\x03\xff\xff\xff\xff")) }},
	{name: "claims an exit and stalls", tell: claimSuccess, claimsEnd: true},
	{name: "claims an exit and drips a file", tell: func(l *liar) { claimSuccess(l); drip(l) }, claimsEnd: true},
	{name: "claims an exit and no files", tell: func(l *liar) { claimSuccess(l); claimNoFiles(l) }, claimsEnd: true, endsFiles: true},
	{name: "claims to be idle", tell: func(l *liar) { l.claim('i', 0, 0, 0, 0); claimNoFiles(l) }, claimsEnd: true, endsFiles: true},
	{name: "claims that nothing started", tell: func(l *liar) { l.claim('e', 127, 0, 'p', 2); claimNoFiles(l) }, endsFiles: true},
	{name: "closes every stream", tell: endEveryStream('X'), endsFiles: true},
	{name: "fails every stream", tell: endEveryStream('X', 2, 'x')},
	{name: "finishes every stream", tell: endEveryStream('F'), endsFiles: true},
	{name: "overruns a window", tell: func(l *liar) {
		for input := l.nth("input", 0); l.say('D', input, make([]byte, 64<<10)...); {
		}
	}},
	{name: "floods", tell: func(l *liar) {
		for range 40 {
			l.send(l.nth("output", 0), make([]byte, 64<<10))
		}
	}},
	{name: "stops reading", tell: func(l *liar) {
		l.deaf.Store(true)
		for range 40 {
			l.send(l.nth("output", 0), make([]byte, 64<<10))
		}
	}},
}

// caller is one way to run code. It calls begin just before the code starts, and leaves open what outlasts the call.
type caller struct {
	name string
	run  func(ctx context.Context, runner *sandbox.Runner, req sandbox.Request, begin func()) (*sandbox.Result, error)
	// graces is how many of them a lie may add to the time limit.
	graces       int
	returnsFiles bool
}

func atExecute(req sandbox.Request, begin func()) sandbox.Request {
	req.OnPhase = func(phase sandbox.Phase) {
		if phase == sandbox.PhaseExecute {
			begin()
		}
	}
	return req
}

var (
	oneOffRun = caller{"a run", func(ctx context.Context, runner *sandbox.Runner, req sandbox.Request, begin func()) (*sandbox.Result, error) {
		return runner.Run(ctx, atExecute(req, begin))
	}, 2, true}

	keptCall = caller{"a kept call", func(ctx context.Context, runner *sandbox.Runner, req sandbox.Request, begin func()) (*sandbox.Result, error) {
		// The sandbox's own limit, which also bounds the storing of files, is left generous for a busy machine.
		lasting := req.Policy
		lasting.Limits.Timeout = time.Minute
		kept, err := runner.Keep(ctx, sandbox.Request{Policy: lasting})
		if err != nil {
			return nil, err
		}
		return kept.Run(ctx, atExecute(req, begin))
	}, 3, true}

	liveProcess = caller{"a process", func(ctx context.Context, runner *sandbox.Runner, req sandbox.Request, begin func()) (*sandbox.Result, error) {
		s, err := runner.Open(ctx, sandbox.Request{Policy: req.Policy, Files: req.Files})
		if err != nil {
			return nil, err
		}
		begin()
		process, err := s.Start(ctx, sandbox.Command{Argv: []string{"python3", "-Sc", req.Code}})
		if err != nil {
			return nil, err
		}
		result, err := process.Wait()
		result.Network = append(result.Network, s.Network()...)
		return result, err
	}, 1, false}
)

// trial is one call against one liar.
type trial struct {
	*liar
	result *sandbox.Result
	err    error
	// reached says that the listener got the code's request before the lie.
	reached bool
	// ran is how long the sandbox's processes lasted, or negative if they never stopped.
	ran time.Duration
}

const liarsTimeout = time.Second

// try runs everyStep, unless adjust changes the request.
func try(t *testing.T, home string, by caller, l *liar, adjust func(*sandbox.Request)) trial {
	var reached atomic.Bool
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(!l.hasLied()) }))
	defer site.Close()
	runner, policy := sandbox.RunnerOn(l, home)
	defer func() {
		if err := runner.Close(); err != nil {
			t.Error(err)
		}
	}()
	policy.Allow, policy.Limits.Timeout, policy.Limits.Stdout = []string{site.Listener.Addr().String()}, liarsTimeout, 1000
	req := sandbox.Request{Code: everyStep, Policy: policy, Files: []sandbox.File{{Path: "in.txt", Content: []byte(site.URL)}}}
	if adjust != nil {
		adjust(&req)
	}
	var began time.Time
	result, err := by.run(t.Context(), runner, req, func() { began = time.Now(); l.armed.Store(true) })
	return trial{l, result, err, reached.Load(), l.awaitHalt().Sub(began)}
}

func withTimeToSpare(req *sandbox.Request) { req.Policy.Limits.Timeout = time.Minute }

// check returns what is wrong with a trial, whatever the lie was.
func (tr trial) check(by caller) error {
	if tr.err != nil {
		return fmt.Errorf("no result: %w", tr.err)
	}
	outputs := tr.streams("output")
	stdout, _ := tr.truth('D', outputs[0])
	stderr, _ := tr.truth('D', outputs[1])
	reports, _ := tr.truth('D', outputs[2:]...)
	// The margin is for a busy machine. A limit that does not hold is a matter of minutes here.
	limit := liarsTimeout + time.Duration(by.graces)*sandbox.Grace + 10*time.Second
	switch r := tr.result; {
	case tr.ran < 0 || tr.ran > limit:
		return fmt.Errorf("the sandbox was not stopped in time (%v)", tr.ran)
	case !strings.HasPrefix(r.Stdout, stdout) || r.Stderr != stderr || len(r.Stdout) > 1000:
		return fmt.Errorf("the output %q, %q had arrived", stdout, stderr)
	case strings.Contains(reports, "shown") && len(r.Displays) != 1:
		return errors.New("a display had arrived")
	case tr.reached && (len(r.Network) != 1 || !r.Network[0].Allowed):
		return errors.New("a connection had been allowed")
	case (r.Status == sandbox.StatusOK) != (r.ExitCode == 0):
		return errors.New("the status and the exit code disagree")
	}
	return nil
}

func TestTheLimitsAndTheRecordHoldWhereverTheInitLies(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	// A trial needs a processor only until its lie. After that, any number can wait together.
	home, working := t.TempDir(), make(chan struct{}, 3)
	var trials sync.WaitGroup
	defer trials.Wait()
	for _, by := range []caller{keptCall, oneOffRun, liveProcess} {
		honest := try(t, home, by, newLiar(native.Engine{}, -1, nil), withTimeToSpare)
		if r := honest.result; honest.err != nil || r.Status != sandbox.StatusOK || r.Stdout != "out\n" || !honest.reached ||
			by.returnsFiles && (len(r.Files) != 1 || len(r.Displays) != 1) {
			t.Fatalf("%s with no lie: %+v, %v", by.name, r, honest.err)
		}
		var steps int
		honest.update(func() { steps = len(honest.honest) })
		t.Logf("%s has %d steps", by.name, steps)
		for _, lie := range lies {
			for step := range steps {
				l, over := newLiar(native.Engine{}, step, lie.tell), make(chan struct{})
				working <- struct{}{}
				go func() {
					select {
					case <-l.lying:
					case <-over:
					}
					<-working
				}()
				trials.Go(func() {
					defer close(over)
					tr := try(t, home, by, l, nil)
					err := tr.check(by)
					_, ended := l.truth('M', l.streams("process")...)
					_, filesEnded := l.truth('X', l.streams("download")...)
					mayBeOK := (ended || lie.claimsEnd) && (filesEnded || lie.endsFiles || !by.returnsFiles)
					if err == nil && tr.result.Status == sandbox.StatusOK && !mayBeOK {
						err = errors.New("it is ok, though the init never said that all was done")
					}
					if err != nil {
						t.Errorf("%s whose init %s at step %d: %v: %+v", by.name, lie.name, step, err, tr.result)
					}
				})
			}
		}
	}
}

func tryLie(t *testing.T, by caller, lie func(*liar), adjust func(*sandbox.Request)) trial {
	sandboxtest.Need(t, sandbox.Standard())
	return try(t, t.TempDir(), by, newLiar(native.Engine{}, 0, lie), adjust)
}

func TestOutputAfterAFalseExitIsInTheResult(t *testing.T) {
	for _, by := range []caller{oneOffRun, keptCall} {
		tr := tryLie(t, by, func(l *liar) {
			claimSuccess(l)
			l.nth("download", 0)
			l.send(l.nth("output", 0), []byte("still here"))
			claimNoFiles(l)
		}, withTimeToSpare)
		if tr.err != nil || tr.result.Stdout != "still here" {
			t.Errorf("%s: %+v, %v", by.name, tr.result, tr.err)
		}
	}
}

func TestAnAnnouncedFileTakesNoMemoryUntilItComes(t *testing.T) {
	tr := tryLie(t, oneOffRun, func(l *liar) {
		claimSuccess(l)
		l.send(l.nth("download", 0), fileHeader("vast", 1<<50))
		l.voice.Close()
	}, func(req *sandbox.Request) { withTimeToSpare(req); req.Policy.Limits.Output = 1 << 50 })
	if tr.err != nil || tr.result.Status != sandbox.StatusError || len(tr.result.Files) > 0 {
		t.Errorf("got %+v, %v", tr.result, tr.err)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAFloodTakesNeitherMemoryNorTime(t *testing.T) {
	piece := bytes.Repeat([]byte("{"), 64<<10)
	floodOutputs := func(l *liar) {
		for _, stream := range l.streams("output") {
			l.send(stream, piece)
		}
	}
	before, during := liveHeap(), make(chan int, 1)
	tr := tryLie(t, oneOffRun, func(l *liar) {
		for range 1000 {
			floodOutputs(l)
		}
		during <- liveHeap()
		l.voice.Close()
	}, withTimeToSpare)
	if grown := <-during - before; tr.err != nil || !tr.result.Truncated || grown > 32<<20 {
		t.Errorf("after 187 MiB, the heap had grown by %d MiB: %v", grown>>20, tr.err)
	}

	tr = tryLie(t, oneOffRun, func(l *liar) {
		for l.say('C', 1, 0, 0, 0, 0) {
			floodOutputs(l)
		}
	}, nil)
	if tr.err != nil || tr.result.Status != sandbox.StatusTimeout {
		t.Errorf("an endless flood: %+v, %v", tr.result, tr.err)
	}
}

func TestAFailureOfGloveboxComesWithWhatTheCodeHadDone(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard())
	failure := errors.New("the test's own failure")
	for name, tr := range map[string]trial{
		"a full disk": try(t, t.TempDir(), oneOffRun, newLiar(native.Engine{}, -1, nil), func(req *sandbox.Request) {
			withTimeToSpare(req)
			req.SaveFile = func(string, io.Reader) (func() (io.ReadCloser, error), error) { return nil, failure }
		}),
		"a lost engine": tryLie(t, liveProcess, func(l *liar) {
			l.send(l.nth("output", 0), []byte("out\n"))
			l.voice.CloseWithError(failure)
		}, withTimeToSpare),
	} {
		if r := tr.result; !errors.Is(tr.err, failure) || r == nil || r.Status != sandbox.StatusInterrupted || r.Stdout != "out\n" || tr.reached && len(r.Network) != 1 {
			t.Errorf("%s: %+v, %v", name, r, tr.err)
		}
	}
}

func TestCodeCannotPassForAMissingInterpreter(t *testing.T) {
	result := sandboxtest.Run(t, sandboxtest.Runner(t), sandbox.Request{Policy: sandbox.Standard(), Code: `import os; os.write(62, b"p\x02"); os._exit(127)`})
	if result.Status != sandbox.StatusError || result.ExitCode != 127 {
		t.Errorf("got %+v", result)
	}
}

func TestAnInterpreterThatAnswersWithoutReadingItsCodeEndsTheSandbox(t *testing.T) {
	kept, err := sandboxtest.Runner(t).Keep(t.Context(), sandbox.Request{Policy: sandbox.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	// Were later calls accepted, the code of each would wait in the supervisor's memory.
	for _, code := range []string{"import os, time\nwhile True: os.write(62, b'\\0done\\0\\0'); time.sleep(0.01)", strings.Repeat("#", 1<<20)} {
		if _, err := kept.Run(t.Context(), sandbox.Request{Code: code}); err != nil {
			t.Fatal(err)
		}
	}
	if !errors.Is(kept.Err(), sandbox.ErrGone) {
		t.Error("the sandbox lasts")
	}
}
