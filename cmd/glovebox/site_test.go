//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

// site is a GLOVEBOX_HOME, and the environment of the commands that use it.
type site struct {
	t    *testing.T
	home string
	env  []string
}

func newSite(t *testing.T, o store.Options, configuration string) *site {
	sandboxtest.Need(t, sandbox.Standard())
	s := &site{t, o.Home, []string{"GLOVEBOX_HOME=" + o.Home, "GLOVEBOX_DATABASE=" + o.URL, "PATH=" + os.Getenv("PATH")}}
	s.writeConfig(configuration)
	return s
}

func (s *site) writeConfig(text string) {
	s.must(os.WriteFile(filepath.Join(s.home, "glovebox.toml"), []byte(text), 0o600))
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command("glovebox", args...)
	cmd.Env = s.env
	return cmd
}

// run returns the output of a command that must succeed.
func (s *site) run(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("glovebox %s: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// fail returns the output of a command that must end with this status.
func (s *site) fail(status int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("glovebox %s: %v, want the status %d: %s", args, cmd.ProcessState, status, out)
	}
	return string(out)
}

// wantText checks that a text has each of the parts.
func (s *site) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("no %q in %.2000s", part, text)
		}
	}
}

// wantAnswer checks the status of an answer, and that its text has each of the parts.
func (s *site) wantAnswer(c apitest.Client, status int, route, body string, parts ...string) {
	s.t.Helper()
	text, _ := c.Call(status, route, body)
	s.wantText(text, parts...)
}

// client makes a token with the role run, unless the flags name another.
func (s *site) client(of *server, name string, flags ...string) apitest.Client {
	return apitest.Client{T: s.t, URL: of.URL, Token: s.run(append([]string{"token", "create", name, "--role", "run"}, flags...)...)}
}

// server is a `glovebox serve`, and its admin's client.
type server struct {
	apitest.Client
	cmd     *exec.Cmd
	logFile string
}

func (s *site) serve(args ...string) *server {
	s.t.Helper()
	log, err := os.CreateTemp(s.t.TempDir(), "log")
	s.must(err)
	defer log.Close()
	srv := &server{cmd: s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...), logFile: log.Name()}
	srv.cmd.Stderr, srv.T = log, s.t
	s.must(srv.cmd.Start())
	s.t.Cleanup(func() { _ = srv.stop(syscall.SIGTERM) })
	apitest.Until(s.t, "the server", func() bool {
		if found := regexp.MustCompile(`"listening","url":"(.*?)"`).FindStringSubmatch(srv.log()); found != nil {
			srv.URL = found[1]
		} else if strings.Contains("\n"+srv.log(), "\nglovebox: ") {
			s.t.Fatal(srv.log())
		}
		return srv.URL != ""
	})
	srv.Token = s.run("token", "create", fmt.Sprint("admin", srv.cmd.Process.Pid), "--role", "admin")
	return srv
}

func (s *server) log() string {
	text, _ := os.ReadFile(s.logFile)
	return string(text)
}

func (s *server) stop(signal os.Signal) error {
	_ = s.cmd.Process.Signal(signal)
	return s.cmd.Wait()
}

// try runs code, and returns no run if the server gave none.
func (s *server) try(code string) (run store.Run) {
	if resp, err := s.Send("POST /v1/runs", strings.NewReader(apitest.Code(code))); err == nil {
		defer resp.Body.Close()
		_ = json.NewDecoder(resp.Body).Decode(&run)
	}
	return run
}

func (s *server) awaitRunning(n int) {
	apitest.Until(s.T, "the runs to begin", func() bool { return len(s.List("status=running")) >= n })
}
