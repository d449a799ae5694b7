// Package console lends the user's terminal to an untrusted program, and gives
// it back as it was.
package console

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/termsafe"
)

const (
	// closeTimeout bounds each wait of Close for a terminal that has stalled.
	closeTimeout = 2 * time.Second
	// writeSize bounds how much of the program's output can follow the start of Close.
	writeSize = 4096
	// maxAnswers bounds the answers that wait for Read. Further ones are dropped.
	maxAnswers = 64

	statusQuery = "\x1b[5n"
	statusReply = "\x1b[0n"
)

// errStalled means that Close could not put the screen's modes back, because
// the terminal took no output. Raw mode has ended all the same.
var errStalled = errors.New("restore the screen: the terminal takes no output")

// Console is a terminal in raw mode. Its methods are safe for concurrent use.
type Console struct {
	out     *os.File
	device  *device
	timeout time.Duration

	reading sync.Mutex
	unread  []byte
	keys    chan []byte // closed when the keyboard has ended, with the cause in keysErr
	keysErr error
	answers answerQueue

	writing sync.Mutex
	screen  *termsafe.Screen
	modes   atomic.Pointer[string]

	onResize atomic.Pointer[func(rows, cols uint16)]
	watching sync.Once

	closed chan struct{}
	close  func() error
}

// Open puts the terminal in raw mode, and takes its input until Close.
func Open(in, out *os.File) (*Console, error) {
	device, err := openDevice(in, out)
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	c := &Console{
		out: out, device: device, timeout: closeTimeout, screen: termsafe.NewScreen(out),
		keys: make(chan []byte), answers: make(answerQueue, maxAnswers), closed: make(chan struct{}),
	}
	c.screen.Answer, c.screen.Size = c.answers, c.Size
	c.close = sync.OnceValue(c.giveBack)
	go c.readKeys()
	return c, nil
}

func (c *Console) readKeys() {
	defer close(c.keys)
	buffer := make([]byte, 4096)
	for c.keysErr == nil {
		var n int
		if n, c.keysErr = c.device.read(buffer); n > 0 {
			c.keys <- bytes.Clone(buffer[:n])
		}
	}
}

// answerQueue never blocks, so a program that asks and does not read cannot stop its output.
type answerQueue chan []byte

func (q answerQueue) Write(p []byte) (int, error) {
	select {
	case q <- bytes.Clone(p):
	default:
	}
	return len(p), nil
}

// Read returns the user's keys, and the answers to the program's queries.
// After Close it returns io.EOF.
func (c *Console) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.isClosed() {
		return 0, io.EOF
	}
	if len(c.unread) == 0 && len(p) > 0 {
		select {
		case <-c.closed:
			return 0, io.EOF
		case c.unread = <-c.answers:
		case c.unread = <-c.keys:
			if c.unread == nil {
				return 0, c.keysErr
			}
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Write draws the program's output through a [termsafe.Screen].
// After Close it returns os.ErrClosed.
func (c *Console) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	written := 0
	for chunk := range slices.Chunk(p, writeSize) {
		if c.isClosed() {
			return written, os.ErrClosed
		}
		if _, err := c.screen.Write(chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// Modes returns what sets, on another Console, the modes that the program had when this one was closed.
func (c *Console) Modes() string {
	if modes := c.modes.Load(); modes != nil {
		return *modes
	}
	return ""
}

// Size returns the terminal's size, or 24 by 80 if it has none.
func (c *Console) Size() (rows, cols uint16) { return Size(c.out) }

// Size is that of a terminal that has not been opened.
func Size(terminal *os.File) (rows, cols uint16) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		return 24, 80
	}
	return uint16(height), uint16(width)
}

// OnResize has f called with each new size until Close, one call at a time. That
// includes a change since Open, so none is lost between Size and OnResize.
// A later f replaces an earlier one.
func (c *Console) OnResize(f func(rows, cols uint16)) {
	c.onResize.Store(&f)
	c.watching.Do(func() {
		go func() {
			for c.device.awaitResize(c.closed) {
				(*c.onResize.Load())(c.Size())
			}
		}()
	})
}

// Close puts back the screen's modes and the terminal's settings. It does not
// close the files. It returns within seconds even if a Write is stuck, and every
// call returns only once the work is done.
func (c *Console) Close() error { return c.close() }

func (c *Console) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func (c *Console) giveBack() error {
	close(c.closed)
	// Once a Read in progress has returned, all input comes here.
	c.reading.Lock()
	defer c.reading.Unlock()

	var reports bool
	err := c.withTimeout(func() error {
		c.writing.Lock()
		defer c.writing.Unlock()
		reports = c.screen.EnabledReports()
		c.modes.Store(new(c.screen.Modes()))
		return c.screen.Close()
	})
	if err == nil && reports {
		err = c.discardReports()
	}
	// Wait for readKeys to end, so that it takes nothing meant for the next reader.
	c.device.cancelRead()
	c.discardInput(func([]byte) bool { return false })
	return errors.Join(err, c.device.close())
}

// withTimeout gives up on a write that the terminal does not take. The write
// cannot be interrupted, and still happens if the terminal recovers.
func (c *Console) withTimeout(write func() error) error {
	done := make(chan error, 1)
	go func() { done <- write() }()
	select {
	case err := <-done:
		return err
	case <-time.After(c.timeout):
		return errStalled
	}
}

// discardReports keeps mouse and focus reports from the user's shell. They have
// been turned off, but a terminal that is far away or behind with its drawing
// does not know that yet, so flushing the input now would be too early.
// A terminal works in order: no report follows its reply to a later query.
func (c *Console) discardReports() error {
	err := c.withTimeout(func() error {
		_, err := c.out.WriteString(statusQuery)
		return err
	})
	if err != nil {
		return err
	}
	var tail []byte
	c.discardInput(func(keys []byte) bool {
		tail = append(tail[max(0, len(tail)-len(statusReply)):], keys...)
		return bytes.Contains(tail, []byte(statusReply))
	})
	return nil
}

// discardInput reads until enough is true, the keyboard ends or the time is up.
func (c *Console) discardInput(enough func(keys []byte) bool) {
	timeout := time.After(c.timeout)
	for {
		select {
		case keys, ok := <-c.keys:
			if !ok || enough(keys) {
				return
			}
		case <-timeout:
			return
		}
	}
}
