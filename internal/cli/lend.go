package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/cli/console"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// lentTerminal is the user's terminal while a command has it. For a question it is given back, and then lent anew.
type lentTerminal struct {
	console atomic.Pointer[console.Console]
	resize  chan sandbox.WindowSize
	// asking is set while the console is closed for a question.
	asking atomic.Bool
	err    error
}

func (t *lentTerminal) Read(p []byte) (int, error) {
	for {
		terminal.inUse.RLock()
		current := t.console.Load()
		n, err := current.Read(p)
		if terminal.inUse.RUnlock(); err == nil || !t.asking.Load() && current == t.console.Load() {
			return n, err
		}
	}
}

func (t *lentTerminal) Write(p []byte) (written int, _ error) {
	for {
		current := t.console.Load()
		n, err := codeScreen{current}.Write(p[written:])
		if written += n; err == nil || !t.asking.Load() && current == t.console.Load() {
			return written, err
		}
	}
}

func (t *lentTerminal) setSize(rows, columns uint16) {
	for {
		select {
		case t.resize <- sandbox.WindowSize{Rows: rows, Columns: columns}:
			return
		case <-t.resize: // only the latest size matters
		}
	}
}

func (t *lentTerminal) open() (*console.Console, error) {
	opened, err := console.Open(os.Stdin, os.Stdout)
	if err == nil {
		t.console.Store(opened)
		opened.OnResize(t.setSize)
	}
	return opened, err
}

// redrawAfter is long enough for a command that is being thawed to see its window shrink, before that grows back.
const redrawAfter = 700 * time.Millisecond

// suspend gives the terminal back as it was. Once lent anew, a full-screen program is made to draw itself again.
func (t *lentTerminal) suspend() (resume func(), ok bool) {
	t.asking.Store(true)
	was := t.console.Load()
	_ = was.Close() // it fails only if the terminal has gone, as the question then finds
	return func() {
		defer t.asking.Store(false)
		if opened, err := t.open(); err == nil {
			_, _ = io.WriteString(opened, was.Modes())
			rows, columns := opened.Size()
			t.setSize(max(rows-1, 1), columns)
			time.AfterFunc(redrawAfter, func() { t.setSize(opened.Size()) })
		}
	}, true
}

// lendTerminal gives a command the user's terminal, from the moment that it starts:
// until then Ctrl-C is ours, and so is the screen. Calling end takes it back.
func lendTerminal(req *runs.Request, cancel func()) (end func() error) {
	lent := &lentTerminal{resize: make(chan sandbox.WindowSize, 1)}
	req.Terminal = &sandbox.Terminal{SeparateStderr: !sameFile(os.Stdout, os.Stderr)}
	req.Terminal.Rows, req.Terminal.Columns = console.Size(os.Stdout)
	req.Stdin, req.Stdout, req.Resize = lent, &cancelOnError{lent, cancel}, lent.resize
	endStderr := func() {}
	if req.Terminal.SeparateStderr {
		req.Stderr, endStderr = shield(os.Stderr)
	}
	// Either signal would otherwise end this process with the terminal still in the command's modes.
	signaled, stopSignals := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGQUIT)
	stopCancel := context.AfterFunc(signaled, cancel)

	req.OnPhase = func(phase sandbox.Phase) {
		if phase != sandbox.PhaseExecute {
			return
		}
		var opened *console.Console
		if opened, lent.err = lent.open(); lent.err != nil {
			cancel()
			return
		}
		lent.setSize(opened.Size()) // it may have changed while the sandbox started
		terminal.setSuspend(lent.suspend)
	}
	return func() error {
		defer endStderr()
		if terminal.setSuspend(nil); lent.console.Load() != nil {
			_ = lent.console.Load().Close() // it fails only if the terminal has gone, and the run's result still counts
		}
		stopCancel()
		stopSignals()
		return lent.err
	}
}
