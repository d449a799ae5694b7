//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// TestSandboxCommands drives `glovebox sandbox`. Its cases share a server.
func TestSandboxCommands(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "[server]\nmemory_budget = \"4g\"\n"+quickProbe+"timeout = \"5m\"\n")
	srv := s.serve("--pool", "0")
	s.env = append(s.env, "GLOVEBOX_URL="+srv.URL, "GLOVEBOX_TOKEN="+srv.Token)
	id := s.run("sandbox", "create")
	for name, test := range map[string]func(*site, *server, string){
		"a slow reader loses no output":           execLosesNothing,
		"a command ends with its client":          execEndsWithItsClient,
		"a terminal is lent and given back":       execLendsTheTerminal,
		"forward carries HTTP and WebSocket":      forwardCarries,
		"transcripts of the life cycle and files": sandboxTranscripts,
	} {
		t.Run(name, func(t *testing.T) { test(&site{t, s.home, s.env}, srv, id) })
	}
}

func sandboxTranscripts(s *site, srv *server, _ string) {
	testscript.Run(s.t, testscript.Params{
		Dir: "testdata/sandbox",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GLOVEBOX_URL", srv.URL)
			env.Setenv("GLOVEBOX_TOKEN", s.run("token", "create", filepath.Base(env.WorkDir), "--role", "run"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "capture": capture},
	})
}

// start starts a command, and returns once it has printed a line.
func (s *site) start(cmd *exec.Cmd) (line string) {
	out, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	line, err = bufio.NewReader(out).ReadString('\n')
	s.must(err)
	return strings.TrimSpace(line)
}

func execLosesNothing(s *site, _ *server, id string) {
	data := make([]byte, 24<<20) // more than the server's buffer and the sockets' together
	rand.Read(data)
	cmd := s.command("sandbox", "exec", id, "--", "cat")
	cmd.Stdin = bytes.NewReader(data)
	out, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	s.run("sandbox", "exec", id, "--", "true") // meanwhile nobody reads
	got, err := io.ReadAll(out)
	s.must(err)
	if s.must(cmd.Wait()); !bytes.Equal(got, data) {
		s.t.Errorf("%d bytes came back of %d, or others", len(got), len(data))
	}
}

func execEndsWithItsClient(s *site, srv *server, id string) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		cmd := s.command("sandbox", "exec", id, "--", "sh", "-c", "trap '' INT TERM; echo up; sleep 600")
		if signal == syscall.SIGINT {
			cmd.Stdin = rand.Reader // input that it never reads must not stand in the way
		}
		s.start(cmd)
		running := srv.List("status=running")
		s.must(cmd.Process.Signal(signal))
		_ = cmd.Wait()
		if signal == syscall.SIGINT && (cmd.ProcessState.ExitCode() != 130 || len(srv.List("status=running")) != len(running)-1) {
			s.t.Errorf("after Ctrl-C: %v, and these run: %v", cmd.ProcessState, srv.List("status=running"))
		}
		if run := srv.Wait(running[0].ID); run.Status != "canceled" {
			s.t.Errorf("after %s the run is %s", signal, run.Status)
		}
	}
}

func execLendsTheTerminal(s *site, _ *server, id string) {
	term := s.inTerminal("sandbox", "exec", "--env", "PS1=in>", id, "--", "bash", "--norc")
	term.shows(`^in>\z`)
	term.tmux("resize-window", "-x", "90", "-y", "40")
	term.enter(`until [ "$(stty size)" = '40 90' ]; do sleep 0.05; done; sh -c 'echo resized; exec cat'`)
	term.shows(`^resized\z`)
	term.tmux("send-keys", "C-c")
	term.shows(`^in>\z`)
	// It asks for the clipboard and the title, and takes the alternate screen and the mouse.
	term.enter(`printf '\033]52;c;aGk=\007\033]2;stolen\007\033[?1049h\033[?1002h'; exit 7`)
	term.endsAsItWas(7)
}

func forwardCarries(s *site, _ *server, id string) {
	t := s.t
	code, err := os.ReadFile("../../internal/server/api/testdata/site.py")
	s.must(err)
	run := s.run("sandbox", "exec", "--background", id, "--", "python3", "-c", string(code)+"threading.Event().wait()")
	defer s.run("sandbox", "kill", id, run)

	for _, flag := range []string{"--tcp=false", "--tcp"} {
		forward := s.command("sandbox", "forward", flag, id, "0:8000")
		address := strings.TrimPrefix(s.start(forward), "http://")
		if !strings.HasPrefix(address, "127.0.0.1:") {
			t.Fatalf("it listens on %s", address)
		}
		c := apitest.Client{T: t, URL: "http://" + address, Token: "the-code's-own"}
		apitest.Until(t, "the server inside", func() bool {
			answer, err := c.Send("GET /", nil)
			return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
		})
		text, h := c.Call(200, "PUT /a//b?c;d", strings.Repeat("x", 1<<20), "Cookie", "own=1; glovebox_session=canary", "Answer-With", "Set-Cookie: own=2")
		for _, want := range []string{`"/a//b?c;d"`, `"size": 1048576`, "Bearer the-code's-own", "own=1", `"Host": "` + address} {
			if !strings.Contains(text, want) || h.Get("Set-Cookie") != "own=2" || strings.Contains(text, "canary") != (flag == "--tcp") {
				t.Errorf("%s: the code saw %s, want %s, and answered %v", flag, text, want, h)
			}
		}
		socket, _, err := websocket.Dial(t.Context(), c.URL, nil) //nolint:bodyclose // it is the socket
		s.must(err)
		s.must(socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
		if _, got, err := socket.Read(t.Context()); string(got) != "hello" {
			t.Errorf("%s: the WebSocket answered %q, %v", flag, got, err)
		}
		s.must(forward.Process.Signal(syscall.SIGINT))
		s.must(forward.Wait())
		_ = socket.CloseNow()
	}
	closed := apitest.Client{T: t, URL: s.start(s.command("sandbox", "forward", id, "0:8001"))}
	if text, _ := closed.Call(502, "POST /", "a body"); !strings.Contains(text, "port 8001") {
		t.Errorf("a closed port gave %s", text)
	}
}
