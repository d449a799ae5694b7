//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// terminal is a real one: the only pane of a private tmux server, in which glovebox runs.
type terminal struct {
	*site
	dir, modesBefore string
}

// inTerminal starts glovebox with these arguments.
func (s *site) inTerminal(args ...string) *terminal { return s.inTerminalWith("", args...) }

// inTerminalWith also takes a shell's redirections.
func (s *site) inTerminalWith(redirect string, args ...string) *terminal {
	term := &terminal{site: s, dir: s.t.TempDir()}
	script := `read go; stty -g >before; sh -c 'echo $$ >pid; exec glovebox "$@"' sh "$@" ` + redirect + `
		status=$?; stty -g >after; echo; echo "ended with $status."; sleep 600`
	term.tmux(append([]string{"new-session", "-d", "-x", "100", "-y", "50", "-c", term.dir, "sh", "-c", script, "sh"}, args...)...)
	s.t.Cleanup(func() { term.tmux("kill-server") })
	term.tmux("set-option", "-g", "set-clipboard", "on")
	term.modesBefore = term.modes()
	term.enter("")
	return term
}

func (term *terminal) tmux(args ...string) string {
	term.t.Helper()
	cmd := exec.Command(testenv.Program(term.t, "tmux"), append([]string{"-u", "-f", os.DevNull, "-S", "socket"}, args...)...)
	cmd.Env, cmd.Dir = term.env, term.dir // a socket's full path could be too long
	out, err := cmd.CombinedOutput()
	if err != nil {
		term.t.Fatalf("tmux %q: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (term *terminal) enter(line string) { term.tmux("send-keys", "-l", line+"\r") }

// shows waits for the screen to match a pattern.
func (term *terminal) shows(pattern string) {
	term.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if screen := term.tmux("capture-pane", "-p"); wanted.MatchString(screen) {
			return
		} else if time.Now().After(deadline) {
			term.t.Fatalf("%s never appeared in:\n%s", pattern, screen)
		}
	}
}

func (term *terminal) modes() string {
	return term.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag} #{mouse_any_flag} #{mouse_sgr_flag} #{pane_title}")
}

func (term *terminal) read(name string) string {
	text, err := os.ReadFile(filepath.Join(term.dir, name))
	term.must(err)
	return strings.TrimSpace(string(text))
}

// endsAsItWas waits for glovebox to exit with that status, and checks all that it could have left changed.
func (term *terminal) endsAsItWas(status int) {
	term.t.Helper()
	term.shows(`^ended with ` + strconv.Itoa(status) + `\.`)
	if now := term.modes(); now != term.modesBefore {
		term.t.Errorf("the modes are %s, and were %s", now, term.modesBefore)
	}
	if before, after := term.read("before"), term.read("after"); before != after {
		term.t.Errorf("the settings are %s, and were %s", after, before)
	}
	if clipboard := term.tmux("list-buffers"); clipboard != "" {
		term.t.Errorf("the clipboard holds %s", clipboard)
	}
}

func TestExecGivesAShellARealTerminal(t *testing.T) {
	t.Parallel()
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		term := engineSite(t, policy).inTerminal("exec", "--timeout", "5m", "--env", "PS1=in>", "--", "bash", "--norc")
		term.shows(`^in>\z`)
		term.enter("stty size")
		term.shows(`^50 100\nin>\z`)
		term.tmux("resize-window", "-x", "90", "-y", "40")
		term.enter(`until [ "$(stty size)" = '40 90' ]; do sleep 0.05; done; echo resized`)
		term.shows(`^resized\nin>\z`)

		// The job's own output shows that it is in the foreground.
		term.enter("sh -c 'echo reading; exec cat'")
		term.shows(`^reading\z`)
		term.tmux("send-keys", "C-z")
		term.shows(`Stopped .*\nin>\z`)
		term.enter("fg")
		term.shows(`^in>fg\nsh -c .*\z`)
		term.enter("typed")
		term.shows(`^typed\ntyped\z`)
		term.tmux("send-keys", "C-c")
		term.shows(`^in>\z`)
		term.enter("echo cat gave $?")
		term.shows(`^cat gave 130\nin>\z`)
		term.enter("exit 7")
		term.endsAsItWas(7)
	})
}

func TestExecLeavesTheTerminalAsItWasHoweverItEnds(t *testing.T) {
	t.Parallel()
	// It asks for the clipboard and the title, and takes the alternate screen, the cursor, its keys and the mouse.
	const program = `printf '\033]52;c;aGk=\007\033]2;stolen\007\033[?1049h\033[?25l\033[?1h\033[?1002h\033[?1006hdrawn'; read line`
	s := newSite(t, store.Options{Home: t.TempDir()}, "")
	for name, c := range map[string]struct {
		timeout string
		signal  syscall.Signal
		status  int
	}{"exit": {"5m", 0, 0}, "timeout": {"2s", 0, 124}, "SIGTERM": {"5m", syscall.SIGTERM, 130}, "SIGHUP": {"5m", syscall.SIGHUP, 130}} {
		t.Run(name, func(t *testing.T) {
			term := (&site{t, s.home, s.env}).inTerminal("exec", "--timeout", c.timeout, "--", "sh", "-c", program)
			if name != "timeout" { // which may be over before we look
				term.shows("drawn")
				if modes := term.modes(); !strings.HasPrefix(modes, "1 0 1 1 1") {
					t.Errorf("the program has the modes %s", modes)
				}
			}
			if name == "exit" {
				term.enter("")
			} else if c.signal != 0 {
				pid, err := strconv.Atoi(term.read("pid"))
				term.must(err)
				term.must(syscall.Kill(pid, c.signal))
			}
			term.endsAsItWas(c.status)
		})
	}
}

func TestAReplayHasTheTerminalAndWhatWasTyped(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "")
	term := s.inTerminal("exec", "--", "sh", "-c", `echo Name?; read name; echo "$name has $(stty size)"`)
	term.shows(`^Name\?`)
	term.enter("Ada")
	term.endsAsItWas(0)
	id := firstMatch(`run_\w+`, s.run("runs", "list"))
	if out := s.run("runs", "show", id); !strings.Contains(out, "50 rows, 100 columns") || !strings.Contains(out, "  Name?\n  Ada\n") {
		t.Errorf("the record is %s", out)
	}
	if out := s.run("runs", "replay", id); !strings.Contains(out, "Ada has 50 100\r\n") || !strings.Contains(out, "all at once") {
		t.Errorf("the replay printed %q", out)
	}
}

func TestAHeldCommandAsksOnTheTerminalAndDoesNotGetIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "profiles.standard.require_approval = true")
	term := s.inTerminal("exec", "--", "sh", "-c", "tty; exit 4")
	term.shows(`argv: \["sh"`)
	term.enter("approve")
	term.shows(`^not a tty$`)
	term.endsAsItWas(4)
}
