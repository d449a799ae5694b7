package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/service/runs"
)

// canAsk says that a person is at the terminal.
func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) && !inBackground() }

// openKeyboard opens the terminal on standard input anew, so that a read of it can be ended.
func openKeyboard() (*os.File, error) {
	return os.OpenFile("/dev/stdin", os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

// discardTyped keeps a "y" that was meant for the command from answering our question.
func discardTyped() {
	if keyboard, err := openKeyboard(); err == nil {
		defer keyboard.Close()
		if keyboard.SetReadDeadline(time.Now().Add(10*time.Millisecond)) == nil {
			_, _ = io.Copy(io.Discard, keyboard) // until the deadline
		}
	}
}

// sharedTerminal is the user's terminal, which the code has except while Glovebox asks something.
type sharedTerminal struct {
	// asking is held for the whole of a question, and guards suspend.
	asking *semaphore.Weighted
	// inUse is held for reading by each of the code's reads and writes.
	inUse sync.RWMutex
	// suspend, when set, ends the code's read of the keyboard. Unless ok, that cannot be done.
	suspend func() (resume func(), ok bool)
}

// terminal is the only one that a process has.
var terminal = sharedTerminal{asking: semaphore.NewWeighted(1)}

func (t *sharedTerminal) setSuspend(suspend func() (resume func(), ok bool)) {
	_ = t.asking.Acquire(context.Background(), 1) // fails only when its context ends
	defer t.asking.Release(1)
	t.suspend = suspend
}

// take calls ask while the code can neither see a key nor draw. It reports whether that was possible.
func (t *sharedTerminal) take(ctx context.Context, ask func()) bool {
	if t.asking.Acquire(ctx, 1) != nil {
		return false
	}
	defer t.asking.Release(1)
	resume := func() {}
	if t.suspend != nil {
		var ok bool
		if resume, ok = t.suspend(); !ok {
			return false
		}
	}
	t.inUse.Lock()
	defer t.inUse.Unlock()
	defer resume()
	ask()
	return true
}

// codeScreen is where the code's output waits during a question.
type codeScreen struct{ io.Writer }

func (w codeScreen) Write(p []byte) (int, error) {
	terminal.inUse.RLock()
	defer terminal.inUse.RUnlock()
	return w.Writer.Write(p)
}

// codeKeyboard is the terminal as the input of code that has not been lent it.
type codeKeyboard struct{ file *os.File }

func (k codeKeyboard) Read(p []byte) (n int, err error) {
	for err = os.ErrDeadlineExceeded; errors.Is(err, os.ErrDeadlineExceeded); terminal.inUse.RUnlock() {
		terminal.inUse.RLock()
		n, err = k.file.Read(p)
	}
	return n, err
}

// ownKeyboard gives code that reads the terminal an input that can be taken back, for a question
// or for good. Otherwise the read that is still under way would get the answer.
func ownKeyboard(req *runs.Request) (end func()) {
	if req.Stdin != io.Reader(os.Stdin) || !isTerminal(os.Stdin) {
		return func() {}
	}
	file, err := openKeyboard()
	if err != nil {
		terminal.setSuspend(func() (func(), bool) { return nil, false })
		return func() {}
	}
	req.Stdin = codeKeyboard{file}
	terminal.setSuspend(func() (func(), bool) {
		return func() { _ = file.SetReadDeadline(time.Time{}) }, file.SetReadDeadline(time.Now()) == nil
	})
	return func() {
		terminal.setSuspend(nil)
		file.Close()
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func sameFile(a, b *os.File) bool {
	first, errA := a.Stat()
	second, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(first, second)
}
