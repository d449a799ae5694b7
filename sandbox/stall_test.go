package sandbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/sandbox"
)

// stall is a reader and a writer whose calls wait until it is freed.
type stall struct {
	reached, freed chan struct{}
	reach, free    func()
	written        int
}

func (l live) newStall() *stall {
	s := &stall{reached: make(chan struct{}), freed: make(chan struct{})}
	s.reach, s.free = sync.OnceFunc(func() { close(s.reached) }), sync.OnceFunc(func() { close(s.freed) })
	context.AfterFunc(l.Context(), s.free)
	return s
}

func (s *stall) Write(p []byte) (int, error) {
	s.reach()
	<-s.freed
	s.written += len(p)
	return len(p), nil
}

func (s *stall) Read([]byte) (int, error) {
	s.reach()
	<-s.freed
	return 0, io.EOF
}

// allElseWorks uses one stream of each kind, and a time limit.
func (l live) allElseWorks() {
	l.Helper()
	slow := shell("cat")
	slow.Timeout = 100 * time.Millisecond
	timed := l.talk(slow)
	l.check(l.writeFile("other", noise(1<<20)))
	l.wantFile("other", noise(1<<20))
	l.prints(onTerminal(shell("wc -c < other")), "1048576\r\n")
	_, port := l.serve("127.0.0.1", echoHandler)
	l.check(echoes(l.dial(port), noise(1<<20)))
	timed.ends(sandbox.StatusTimeout, 124)
}

var stallCases = []liveCase{
	{"readers that stall stop no other stream", func(l live) {
		stdout, screen, download := l.newStall(), l.newStall(), l.newStall()
		writer := l.talk(sandbox.Command{Argv: []string{"head", "-c", "3000000", "/dev/zero"}, Stdout: stdout})
		l.talk(onTerminal(sandbox.Command{Argv: []string{"cat", "/dev/zero"}, Stdout: screen}))
		_, port := l.serve("127.0.0.1", "while True: conn.sendall(bytes(65536))")
		l.dial(port)
		l.check(l.writeFile("large", noise(3<<20)))
		read := make(chan error, 1)
		go func() { read <- l.box.ReadFile(l.Context(), "large", download) }()
		<-stdout.reached
		<-screen.reached
		<-download.reached

		l.allElseWorks()
		stdout.free()
		download.free()
		writer.ends(sandbox.StatusOK, 0)
		if err := <-read; err != nil || stdout.written != 3_000_000 || download.written != 3<<20 {
			l.Errorf("afterwards, %d bytes of output and %d of the file: %v", stdout.written, download.written, err)
		}
	}},
	{"a reader that stalls stops neither the other output nor the time limit", func(l live) {
		stderr := l.newStall()
		cmd := shell("cat /dev/zero >&2 & echo $!; read line; echo $line; wait")
		cmd.Stderr, cmd.Timeout = stderr, l.ample(2*time.Second)
		d := l.talk(cmd)
		pid := d.line()
		<-stderr.reached
		d.say("heard\n")
		d.expect("heard")
		l.until("! test -e /proc/$1", pid)
		stderr.free()
		d.ends(sandbox.StatusTimeout, 124)
	}},
	{"what a process wrote waits for a reader that stalls", func(l live) {
		stdout := l.newStall()
		// It fills the largest pipe that it can have, behind a full window, and exits.
		cmd := python(`import fcntl, os, select
try: fcntl.fcntl(1, 1031, 1 << 20)
except OSError: pass
os.set_blocking(1, False); total = 0
while select.select([], [1], [], 0.3)[1]: total += os.write(1, bytes(1 << 20))
with open("total", "w") as file: print(os.getpid(), total, file=file)`)
		cmd.Stdout = stdout
		d := l.talk(cmd)
		l.until("test -s total && read pid size < total && ! test -e /proc/$pid")
		stdout.free()
		d.ends(sandbox.StatusOK, 0)
		l.prints(shell("cut -d' ' -f2 total"), fmt.Sprintln(stdout.written))
	}},
	{"uploads and inputs that stall stop no other stream", func(l live) {
		content := l.newStall()
		ctx, cancel := context.WithCancel(l.Context())
		defer cancel()
		written := make(chan error, 1)
		go func() {
			written <- l.box.WriteFile(ctx, "stalled/file", 0o644, 2<<20, io.MultiReader(bytes.NewReader(noise(1<<20)), content))
		}()
		<-content.reached
		for _, cmd := range []sandbox.Command{shell("sleep 600"), onTerminal(shell("sleep 600"))} { // neither reads
			cmd.Stdin = strings.NewReader(strings.Repeat("unread\n", 1<<20))
			_, err := l.box.Start(ctx, cmd)
			l.check(err)
		}

		l.allElseWorks()
		if cancel(); !errors.Is(<-written, context.Canceled) {
			l.Error("the upload did not end with its context")
		}
		l.prints(shell("find stalled -type f"), "")
	}},
	{"a flood stops no other stream, and not its own time limit", func(l live) {
		l.talk(sandbox.Command{Argv: []string{"cat", "/dev/zero"}, Stdout: io.Discard})
		timed := l.talk(sandbox.Command{Argv: []string{"yes"}, Stdout: io.Discard, Timeout: 300 * time.Millisecond})
		l.allElseWorks()
		if r := timed.ends(sandbox.StatusTimeout, 124); len(r.Stdout) > l.policy.Limits.Stdout {
			l.Errorf("the result keeps %d bytes", len(r.Stdout))
		}
	}},
}
