package console

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// pty is a pseudo-terminal. The test plays the terminal on its master side.
type pty struct {
	t             *testing.T
	master, slave *os.File
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPTY(t *testing.T) pty {
	fd := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0))
	must(0, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(fd, unix.TIOCGPTN)))
	slave := must(unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	p := pty{t, os.NewFile(uintptr(fd), "master"), os.NewFile(uintptr(slave), name)}
	must(0, p.master.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { p.master.Close(); p.slave.Close() })
	return p
}

// open returns a Console whose waits never time out, unless the test says so.
func (p pty) open() *Console {
	c := must(Open(p.slave, p.slave))
	c.timeout = time.Hour
	p.t.Cleanup(func() { p.master.Close(); c.Close() })
	return c
}

func (p pty) settings() unix.Termios {
	return *must(unix.IoctlGetTermios(int(p.slave.Fd()), unix.TCGETS))
}

func send(to io.Writer, text string) { must(io.WriteString(to, text)) }

func expect(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got[:n], err, want)
	}
}

func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func TestKeysArriveRawAndOutputIsFiltered(t *testing.T) {
	p := newPTY(t)
	c := p.open()
	send(p.master, "a\x03\x1a\x13\r")
	expect(t, c, "a\x03\x1a\x13\r")
	send(c, "\x1b]52;c;aGk=\a\x1b[6n\x1b[Hhi\n")
	expect(t, p.master, "\x1b[Hhi\n")
	expect(t, c, "\x1b[24;1R")
}

func TestCloseGivesTheTerminalBack(t *testing.T) {
	p := newPTY(t)
	before := p.settings()
	c := p.open()
	send(c, "\x1b[?25l")
	read := inBackground(func() error { _, err := io.ReadAll(c); return err })
	var closers sync.WaitGroup
	for range 3 {
		closers.Go(func() {
			if err := c.Close(); err != nil || p.settings() != before {
				t.Errorf("Close: %v, with settings %v; want %v", err, p.settings(), before)
			}
		})
	}
	closers.Wait()
	if err := <-read; err != nil {
		t.Errorf("Read: %v", err)
	}
	if _, err := c.Write([]byte("late")); !errors.Is(err, os.ErrClosed) {
		t.Errorf("Write after Close: %v", err)
	}
	if must(unix.FcntlInt(p.slave.Fd(), unix.F_GETFL, 0))&unix.O_NONBLOCK != 0 {
		t.Error("the terminal was left non-blocking")
	}
	send(p.slave, "Apply?")
	expect(t, p.master, "\x1b[?25l\x1b[?25hApply?")
	send(p.master, "yes\n")
	expect(t, p.slave, "yes\n")
}

func TestLateReportsDoNotReachTheShell(t *testing.T) {
	p := newPTY(t)
	c := p.open()
	send(c, "\x1b[?1003h")
	closed := inBackground(c.Close)
	expect(t, p.master, "\x1b[?1003h\x1b[?1003l"+statusQuery)
	send(p.master, strings.Repeat("\x1b[MC!!", 2000)+statusReply)
	must(0, <-closed)
	send(p.master, "ls\n")
	expect(t, p.slave, "ls\n")
}

func TestCloseReturnsIfTheTerminalNeverReplies(t *testing.T) {
	p := newPTY(t)
	before := p.settings()
	c := p.open()
	c.timeout = 100 * time.Millisecond
	send(c, "\x1b[?1004h")
	if err := c.Close(); err != nil && !errors.Is(err, errStalled) || p.settings() != before {
		t.Errorf("Close: %v, with settings %v; want %v", err, p.settings(), before)
	}
}

func TestCloseReturnsWhileAWriteIsStuck(t *testing.T) {
	p := newPTY(t)
	before := p.settings()
	c := p.open()
	c.timeout = 100 * time.Millisecond
	must(0, unix.IoctlSetInt(int(p.slave.Fd()), unix.TCXONC, unix.TCOOFF))
	written := inBackground(func() error {
		_, err := c.Write([]byte("\x1b[c\x1b[?25l" + strings.Repeat("\x00", writeSize) + "too late"))
		return err
	})
	expect(t, c, "\x1b[?1;2c") // the Write is under way
	if err := c.Close(); !errors.Is(err, errStalled) || p.settings() != before {
		t.Errorf("Close: %v, with settings %v; want %v", err, p.settings(), before)
	}

	must(0, unix.IoctlSetInt(int(p.slave.Fd()), unix.TCXONC, unix.TCOON))
	expect(t, p.master, "\x1b[?25l\x1b[?25h")
	if err := <-written; !errors.Is(err, os.ErrClosed) {
		t.Errorf("Write: %v", err)
	}
}

func TestUnreadAnswersAreBoundedAndStopNoOutput(t *testing.T) {
	p := newPTY(t)
	c := p.open()
	send(c, strings.Repeat("\x1b[5n", 10000)+"done")
	expect(t, p.master, "done")
	expect(t, c, strings.Repeat("\x1b[0n", maxAnswers))
	send(p.master, "key")
	expect(t, c, "key")
}

func TestSizeFollowsTheWindow(t *testing.T) {
	p := newPTY(t)
	c := p.open()
	if rows, cols := c.Size(); rows != 24 || cols != 80 {
		t.Errorf("a terminal of no size is %d by %d", rows, cols)
	}
	must(0, unix.IoctlSetWinsize(int(p.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 132}))
	must(0, unix.Kill(os.Getpid(), unix.SIGWINCH)) // the kernel signals only for a controlling terminal
	sizes := make(chan [2]uint16, 1)
	c.OnResize(func(rows, cols uint16) { sizes <- [2]uint16{rows, cols} })
	if got := <-sizes; got != [2]uint16{50, 132} {
		t.Errorf("resized to %v", got)
	}
}

func TestReadEndsWhenTheTerminalHangsUp(t *testing.T) {
	p := newPTY(t)
	c := p.open()
	p.master.Close()
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, unix.EIO) {
		t.Errorf("Read = %d, %v", n, err)
	}
}

func TestOpenRefusesWhatIsNoTerminal(t *testing.T) {
	null := must(os.Open(os.DevNull))
	defer null.Close()
	if _, err := Open(null, null); !errors.Is(err, unix.ENOTTY) {
		t.Errorf("Open: %v", err)
	}
}
