// Package enginetest holds every engine to the contract of package engine.
// What the walls deny is the probe's to show, and what code can do within
// them is tested in package sandbox, each on every engine.
package enginetest

import (
	"bufio"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

// evaluator stands in for the init: it answers each line with its value.
const evaluator = "import os, sys, time\nfor line in sys.stdin: print(eval(line), flush=True)"

type session struct {
	engine.Box
	t       *testing.T
	answers *bufio.Reader
}

func (s *session) ask(expression string) string {
	s.t.Helper()
	fmt.Fprintln(s, expression)
	answer, err := s.answers.ReadString('\n')
	if err != nil {
		failure := s.Failure()
		if errors.As(failure, new(*spec.RefusedError)) {
			testenv.Missing(s.t, "%v", failure)
		}
		s.t.Fatalf("%.80s: %v: %v", expression, err, failure)
	}
	return strings.TrimSpace(answer)
}

func (s *session) expect(expression, want string) {
	s.t.Helper()
	if got := s.ask(expression); got != want {
		s.t.Errorf("%.80s is %.80q, want %.80q", expression, got, want)
	}
}

// Run tests an engine with an image that has python3.
func Run(t *testing.T, walls engine.Engine, image spec.Image) {
	base := engine.Spec{
		Image: image, Argv: []string{"python3", "-c", evaluator}, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin", "GIVEN=a b"},
		Limits: engine.Limits{Memory: 192 << 20, CPUs: 1, Processes: 32, Scratch: 4 << 20},
	}
	start := func(t *testing.T, launch engine.Spec) *session {
		box, err := walls.Start(t.Context(), launch)
		if errors.As(err, new(*spec.RefusedError)) {
			testenv.Missing(t, "%v", err)
		} else if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := box.Destroy(); err != nil {
				t.Errorf("destroying: %v", err)
			}
		})
		return &session{box, t, bufio.NewReader(box)}
	}

	t.Run("the command is PID 1, with what the Spec gives", func(t *testing.T) {
		launch := base
		launch.Layers = []spec.Layer{layer(t)}
		s := start(t, launch)
		s.expect("os.getpid(), os.getcwd(), os.environ['GIVEN']", "(1, '/', 'a b')")
		s.expect("open('/glovebox/test/file').read(), os.access('/glovebox/test/file', os.W_OK)", "('sealed', False)")
		for _, folder := range []string{spec.Workspace, spec.Home, spec.Tmp, spec.Shm} {
			s.expect(fmt.Sprintf("os.listdir(%q), open(%q, 'w').write('x')", folder, folder+"/new"), "([], 1)")
		}
		s.expect(fmt.Sprintf("%q.upper()", strings.Repeat("x", 1<<20)), strings.Repeat("X", 1<<20))
	})

	t.Run("usage and a kill for memory are seen from outside", func(t *testing.T) {
		s := start(t, base)
		s.expect("len(b'x' * (32 << 20)) + sum(range(10**6)) > 0", "True")
		if usage, err := s.Usage(); err != nil || usage.PeakMemory < 32<<20 || usage.CPUNanos <= 0 || usage.OOMKills != 0 {
			t.Errorf("usage %+v, %v", usage, err)
		}
		fmt.Fprintln(s, "len(b'x' * (256 << 20))")
		if rest, _ := io.ReadAll(s.answers); len(rest) > 0 {
			t.Errorf("the command outlived its limit and said %q", rest)
		}
		if usage, err := s.Usage(); err != nil || usage.OOMKills == 0 {
			t.Errorf("usage %+v, %v", usage, err)
		}
	})

	t.Run("a frozen box stands still, and can be destroyed", func(t *testing.T) {
		launch := base
		launch.Freezable = true
		s := start(t, launch)
		s.expect("1", "1")
		fmt.Fprintln(s, "max(-time.monotonic() + (time.sleep(0.01), time.monotonic())[1] for _ in range(200)) > 0.9")
		time.Sleep(100 * time.Millisecond)
		froze := s.Freeze()
		time.Sleep(1500 * time.Millisecond)
		if err := errors.Join(froze, s.Thaw()); err != nil {
			t.Fatal(err)
		}
		if answer, _ := s.answers.ReadString('\n'); answer != "True\n" {
			t.Errorf("the command saw no pause: %q", answer)
		}
		if err := s.Freeze(); err != nil {
			t.Fatal(err)
		}
		go s.Destroy() //nolint:errcheck // the clean-up destroys it again, and gets the same error
		if _, err := s.answers.ReadByte(); err == nil {
			t.Error("a read outlived the box")
		}
	})

	t.Run("a missing command is a refusal", func(t *testing.T) {
		launch := base
		launch.Argv = []string{"no-such-program"}
		start(t, base).expect("1", "1") // so that the refusal below is about the command
		box, err := walls.Start(t.Context(), launch)
		if err == nil {
			defer box.Destroy() //nolint:errcheck // tested above
			_, _ = io.ReadAll(box)
			err = box.Failure()
		}
		if refusal := (*spec.RefusedError)(nil); !errors.As(err, &refusal) || !strings.Contains(refusal.Cause, "no-such-program") {
			t.Errorf("got %v", err)
		}
	})
}

func layer(t *testing.T) spec.Layer {
	source := t.TempDir()
	if err := errors.Join(os.Chmod(source, 0o755), os.WriteFile(filepath.Join(source, "file"), []byte("sealed"), 0o644)); err != nil {
		t.Fatal(err)
	}
	return spec.Layer{Path: "/glovebox/test", Source: source, Digest: hex.EncodeToString([]byte(rand.Text() + "......"))}
}
