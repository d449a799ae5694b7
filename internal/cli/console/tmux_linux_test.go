package console

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/testenv"
)

// pane is a real terminal: the only pane of a private tmux server.
type pane struct {
	t      *testing.T
	socket string
	tty    *os.File
}

func newPane(t *testing.T) *pane {
	p := &pane{t: t, socket: filepath.Join(t.TempDir(), "s")}
	p.tmux("new-session", "-d", "-x", "40", "-y", "10", "sleep", "600")
	t.Cleanup(func() { p.tmux("kill-server") })
	p.tmux("set-option", "-g", "set-clipboard", "on")
	p.tty = must(os.OpenFile(p.tmux("display-message", "-p", "#{pane_tty}"), os.O_RDWR|unix.O_NOCTTY, 0))
	t.Cleanup(func() { p.tty.Close() })
	return p
}

func (p *pane) tmux(args ...string) string {
	p.t.Helper()
	args = append([]string{"-u", "-f", os.DevNull, "-S", p.socket}, args...)
	out, err := exec.Command(testenv.Program(p.t, "tmux"), args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("tmux %v: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// screen waits for the pane to show marker, and returns all that it shows, with colours.
func (p *pane) screen(marker string) string {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if shown := p.tmux("capture-pane", "-p", "-e"); strings.Contains(shown, marker) {
			return shown
		} else if time.Now().After(deadline) {
			p.t.Fatalf("%q never appeared in %q", marker, shown)
		}
	}
}

func (p *pane) modes() string {
	return p.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{insert_flag} #{wrap_flag} #{keypad_flag} "+
		"#{keypad_cursor_flag} #{mouse_any_flag} #{mouse_sgr_flag} #{scroll_region_upper} #{scroll_region_lower}")
}

func TestARealTerminalIsDrawnOnAndLeftAsItWas(t *testing.T) {
	const program = "\x1b]52;c;aGk=\a\x1b]2;stolen\a\x1b[?1049h\x1b[?1;1002;1006h\x1b=\x1b[?7;25l\x1b[4h" +
		"\x1b[2;8r\x1b[3;5H\x1b[1;38;5;200m\x1b(0lq\x1b[9bk\x1b(B\x1b[2;1H\x1bM\x1b[6;2Hdrawn\x1b(0"

	// Without the filter the same bytes do get through, so the checks below can fail.
	bare := newPane(t)
	must(term.MakeRaw(int(bare.tty.Fd())))
	send(bare.tty, program)
	picture := bare.screen("drawn")
	if got := bare.tmux("show-buffer"); got != "hi" {
		t.Fatalf("the unfiltered program set the clipboard to %q", got)
	}

	p := newPane(t)
	before := p.modes()
	if before == bare.modes() {
		t.Fatalf("the unfiltered program left the modes at %s", before)
	}
	send(p.tty, "before ")
	c := must(Open(p.tty, p.tty))
	c.timeout = time.Minute
	send(c, program)
	if got := p.screen("drawn"); got != picture || p.modes() != bare.modes() {
		t.Errorf("drew %q in modes %s, want %q in %s", got, p.modes(), picture, bare.modes())
	}
	must(0, c.Close())

	send(p.tty, "after")
	if got := p.screen("before after"); got != "before after" || p.modes() != before {
		t.Errorf("left %q in modes %s, want plain text in %s", got, p.modes(), before)
	}
	if buffers, title := p.tmux("list-buffers"), p.tmux("display-message", "-p", "#{pane_title}"); buffers != "" || title == "stolen" {
		t.Errorf("the clipboard holds %q, and the title is %q", buffers, title)
	}
	p.tmux("send-keys", "typed", "Enter")
	expect(t, p.tty, "typed\n")
}
