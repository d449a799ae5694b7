package sandbox_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/sandbox"
)

// puppet is an engine with no sandbox behind it. Its init is honest until it
// has been given the code, and then says a script, a frame at a time.
type puppet struct {
	*impostor
	script []byte
	pause  time.Duration
	// begun is closed when the code has been given.
	begun chan struct{}
}

func (p *puppet) Start(context.Context, engine.Spec) (engine.Box, error) {
	go func() {
		p.say('H', 0)
		p.claim('i', 0, 0, 0, 0)
		<-p.begun
		for rest := p.script; len(rest) > 0; {
			size := len(rest)
			if size >= 9 { // the length's two low bytes are enough to find the end of any frame that is not refused
				size = min(size, 9+int(rest[7])<<8+int(rest[8]))
			}
			time.Sleep(p.pause)
			_, _ = p.voice.Write(rest[:size])
			rest = rest[size:]
		}
	}()
	go p.listen(io.Discard, func(f wireFrame, _ string) {
		if f.kind == 'F' && slices.Contains(p.streams("upload"), f.stream) {
			p.say('X', f.stream)
		}
	})
	return p, nil
}

func (p *puppet) Read(data []byte) (int, error)  { return p.said.Read(data) }
func (p *puppet) Write(data []byte) (int, error) { return p.asked.Write(data) }
func (p *puppet) Usage() (engine.Usage, error)   { return engine.Usage{}, nil }
func (p *puppet) Freeze() error                  { return nil }
func (p *puppet) Thaw() error                    { return nil }
func (p *puppet) Failure() error                 { return nil }
func (p *puppet) Destroy() error                 { p.hangUp(); return nil }

// The streams of a one-off run of Python with no network.
const (
	runStdout, runStderr, runReports = 3, 5, 7
	runProcess, runDownload          = 11, 19
)

var honestRun = []wireFrame{
	{'D', runStdout, []byte("out")},
	{'D', runStderr, []byte("err\xff")},
	{'D', runReports, []byte(`{"display":{"text/plain":"1"}}` + "\n" + `{"result":[1]}` + "\n")},
	{'M', runProcess, []byte("i\x00\x00\x00\x00")},
	{'D', runDownload, append(fileHeader("a/b", 2), "hi\x01"...)},
	{'X', runDownload, nil},
}

func joinFrames(frames ...wireFrame) (script []byte) {
	for _, f := range frames {
		script = append(script, f.bytes()...)
	}
	return script
}

// runPuppet runs under synctest's clock, so the time limit is checked exactly and costs no time.
func runPuppet(t *testing.T, script []byte, pause time.Duration) (result *sandbox.Result) {
	const timeout, mostFiles, mostBytes = time.Second, 3, 100
	home := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		p := &puppet{impostor: newImpostor(), script: script, pause: pause, begun: make(chan struct{})}
		runner, policy := sandbox.RunnerOn(p, home)
		policy.Limits.Timeout, policy.Limits.OutputFiles, policy.Limits.Output, policy.Limits.Stdout = timeout, mostFiles, mostBytes, 100
		began := time.Now()
		var err error
		result, err = runner.Run(t.Context(), sandbox.Request{Code: "pass", Params: []byte("{}"), Policy: policy, OnPhase: func(phase sandbox.Phase) {
			if phase == sandbox.PhaseExecute {
				close(p.begun)
			}
		}})
		<-p.gone
		// The files may earn a few milliseconds. After a timeout comes one grace to kill the code, and one to fetch them.
		ran, allowed := time.Since(began), timeout+sandbox.Grace+7*time.Millisecond
		runner.Close()
		time.Sleep(pause * time.Duration(len(script))) // the bubble must outlast the script
		if err != nil {
			t.Fatal(err)
		}
		if result.Status == sandbox.StatusTimeout {
			allowed += sandbox.Grace
		}
		if ran > allowed {
			t.Errorf("%s after %v", result.Status, ran)
		}
		var names []string
		size := 0
		for _, file := range result.Files {
			if !fs.ValidPath(file.Path) || strings.ContainsAny(file.Path, "\\\x00\x1b\n") || slices.Contains(names, file.Path) || file.Size != int64(len(file.Content)) {
				t.Errorf("accepted %+v", file)
			}
			names, size = append(names, file.Path), size+len(file.Content)
		}
		if len(names) > mostFiles || size > mostBytes || !utf8.ValidString(result.Stdout+result.Stderr) {
			t.Errorf("past the limits: %+v", result)
		}
		if document, err := json.Marshal(result); err != nil || json.Unmarshal(document, new(sandbox.Result)) != nil {
			t.Errorf("%+v cannot be stored and read back: %v", result, err)
		}
		if bytes.HasPrefix(script, honestRun[0].bytes()) && pause < timeout && !strings.HasPrefix(result.Stdout, "out") {
			t.Errorf("the first output is lost: %+v", result)
		}
	})
	return result
}

func TestTheFuzzersScriptCanReachEveryPartOfAResult(t *testing.T) {
	r := runPuppet(t, joinFrames(honestRun...), time.Millisecond)
	if r.Status != sandbox.StatusOK || r.Stdout != "out" || string(r.Value) != "[1]" || len(r.Displays) != 1 || len(r.Files) != 1 {
		t.Errorf("got %+v", r)
	}
}

// FuzzRun has the init of a whole run say anything at all, at any pace, and then fall silent.
func FuzzRun(f *testing.F) {
	for _, pause := range []uint16{0, 240, 300, 900} {
		f.Add(joinFrames(honestRun...), pause)
	}
	f.Add(joinFrames(honestRun[0], wireFrame{'M', runProcess, []byte("e\x7f\x01p\x02")}, wireFrame{'X', runProcess, nil}, honestRun[5]), uint16(0))
	f.Add(joinFrames(honestRun[0], honestRun[3], wireFrame{'D', runDownload, append(fileHeader("a\\b", 0), 1)}, wireFrame{'X', runDownload, []byte("\x02a")}), uint16(0))
	f.Add(joinFrames(honestRun[0], wireFrame{'E', 0, nil}), uint16(0))
	f.Fuzz(func(t *testing.T, script []byte, pauseMS uint16) {
		runPuppet(t, script, time.Duration(pauseMS)*time.Millisecond+time.Microsecond)
	})
}
