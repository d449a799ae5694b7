package sandbox_test

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/glovebox/glovebox/sandbox"
)

// gapWatcher leaves a daemon that makes a file once it has been kept from running for a second.
const gapWatcher = `import os, time
last = time.monotonic(); print("up"); os.fork() and os._exit(0)
while (now := time.monotonic()) - last < 1: last = now; time.sleep(0.01)
open("stood still", "w")`

// everyUse returns the errors of each thing that can be asked of a sandbox.
func (l live) everyUse() []error {
	_, started := l.box.Start(l.Context(), shell("true"))
	_, dialed := l.box.Dial(l.Context(), 9)
	return []error{
		started, dialed, l.writeFile("f", nil), l.box.ReadFile(l.Context(), "f", io.Discard),
		l.box.WriteTree(l.Context(), "d", l.pack()), l.box.ReadTree(l.Context(), "d", io.Discard),
	}
}

func (l live) wantAll(errs []error, want error) {
	l.Helper()
	for i, err := range errs {
		if !errors.Is(err, want) {
			l.Errorf("use %d: got %v, want %v", i, err, want)
		}
	}
}

var lifeCases = []liveCase{
	{"a pause stops processes and their time limits", func(l live) {
		_, port := l.serve("127.0.0.1", echoHandler)
		conn, cmd := l.dial(port), shell("echo up; read line; echo $line")
		cmd.Timeout = l.ample(2 * time.Second)
		d := l.talk(cmd)
		d.expect("up\n")
		l.check(errors.Join(l.box.Pause(), l.box.Pause()))
		l.wantAll(l.everyUse(), sandbox.ErrPaused)
		d.say("later\n")
		_, err := conn.Write([]byte("x"))
		l.check(errors.Join(err, conn.SetReadDeadline(time.Now().Add(cmd.Timeout+200*time.Millisecond))))
		if n, _ := conn.Read(make([]byte, 1)); n > 0 {
			l.Fatal("a paused server answered")
		}

		l.check(errors.Join(l.box.Resume(), l.box.Resume(), conn.SetReadDeadline(time.Now().Add(hangAfter))))
		_, err = conn.Read(make([]byte, 1))
		l.check(err)
		if r := d.ends(sandbox.StatusOK, 0); r.Stdout != "up\nlater\n" || r.Usage.WallMS >= cmd.Timeout.Milliseconds() {
			l.Errorf("printed %q in %d ms", r.Stdout, r.Usage.WallMS)
		}
		cmd.Timeout = 100 * time.Millisecond
		l.talk(cmd).ends(sandbox.StatusTimeout, 124)
	}},
	{"it is frozen while nothing is open", func(l live) {
		l.prints(python(gapWatcher), "up\n")
		time.Sleep(1500 * time.Millisecond)
		l.until("test -e 'stood still'")
	}},
	{"a connection alone keeps it running", func(l live) {
		l.prints(python(`import os, socket, time
server = socket.create_server(("127.0.0.1", 8000)); os.fork() and os._exit(0)
conn = server.accept()[0]; time.sleep(0.3); conn.sendall(conn.recv(9))`), "")
		l.check(echoes(l.dial(8000), []byte("awake")))
	}},
	{"closing ends all that is open, even during a pause", func(l live) {
		_, port := l.serve("127.0.0.1", echoHandler)
		conn, d, content := l.dial(port), l.talk(onTerminal(shell("echo so far; cat"))), l.newStall()
		d.expect("so far")
		written := make(chan error, 1)
		go func() { written <- l.box.WriteFile(l.Context(), "f", 0o644, 1, content) }()
		<-content.reached
		l.check(errors.Join(l.box.Err(), l.box.Pause(), l.box.Close(), l.box.Close()))

		<-l.box.Done()
		if r := d.ends(sandbox.StatusCanceled, 130); !strings.HasPrefix(r.Stdout, "so far") {
			l.Errorf("kept %q", r.Stdout)
		}
		if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, io.EOF) {
			l.Errorf("a connection that was cut reads as %v", err)
		}
		l.wantAll(append(l.everyUse(), <-written, l.box.Err(), l.box.Pause(), l.box.Resume()), sandbox.ErrGone)
	}},
}
