package sandbox_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestCommandsGoOnBesideACell(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Limits.Memory = 192 << 20
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		l := live{t, kept.Sandbox(), runner, policy}
		cell := make(chan *sandbox.Result, 1)
		go func() {
			result, _ := kept.Run(t.Context(), sandbox.Request{Code: "import os, time\nos.mkdir('began')\nwhile not os.path.exists('end'): time.sleep(0.01)"})
			cell <- result
		}()
		l.until("test -e began")
		if policy.Engine != sandbox.GVisor { // which ends as a whole
			hog, err := l.box.Start(t.Context(), python("held = [b'x' * (1 << 20) for _ in range(256)]"))
			l.check(err)
			if result, err := hog.Wait(); err != nil || result.Status != sandbox.StatusOutOfMemory {
				t.Errorf("the command that took too much: %+v, %v", result, err)
			}
		}
		l.check(l.writeFile("end", nil))
		if result := <-cell; result == nil || result.Status != sandbox.StatusOK {
			t.Errorf("the cell: %+v", result)
		}
	})
}

func TestAPauseDoesNotCountAgainstACellsTransfer(t *testing.T) {
	policy := sandbox.Standard()
	kept, err := sandboxtest.Runner(t).Keep(t.Context(), sandbox.Request{Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	req := sandbox.Request{Code: "open('out', 'w').write('x')", Policy: sandbox.Policy{Limits: sandbox.Limits{Timeout: time.Second}}}
	req.SaveFile = func(string, io.Reader) (func() (io.ReadCloser, error), error) {
		paused := kept.Sandbox().Pause()
		time.Sleep(time.Second + sandbox.Grace + time.Second/2) // past all the time that the cell has
		return nil, errors.Join(paused, kept.Sandbox().Resume())
	}
	if result, err := kept.Run(t.Context(), req); err != nil || result.Status != sandbox.StatusOK || len(result.Files) != 1 || kept.Err() != nil {
		t.Errorf("got %+v, %v, and the sandbox says %v", result, err, kept.Err())
	}
}

func TestTheInitRunsNothingThatCodeLeftOnTheDisk(t *testing.T) {
	runner, disk := sandboxtest.Runner(t), &sandbox.Disk{Path: t.TempDir(), MaxBytes: 1 << 20, MaxFiles: 100}
	for _, c := range []struct{ code, want string }{
		{`import os, site
os.makedirs(site.getusersitepackages())
open(site.getusersitepackages() + "/note.pth", "w").write("import os, sys; sys.read_by_init = os.getpid() == 1")`, ""},
		{"import sys; print(sys.read_by_init)", "False"},
	} {
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: sandbox.Standard(), Disk: disk})
		if err != nil {
			t.Fatal(err)
		}
		result, err := kept.Run(t.Context(), sandbox.Request{Code: c.code})
		if err := errors.Join(err, kept.Close()); err != nil || result.Status != sandbox.StatusOK || strings.TrimSpace(result.Stdout) != c.want {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
}
