package console

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/term"
)

// device is the operating system's side of a terminal.
type device struct {
	in, out       *os.File
	settings      *term.State
	outputMode    uint32
	cancelled     atomic.Bool
	width, height int
}

func openDevice(in, out *os.File) (d *device, err error) {
	d = &device{in: in, out: out}
	screen := windows.Handle(out.Fd())
	if err := windows.GetConsoleMode(screen, &d.outputMode); err != nil {
		return nil, err
	}
	const likeXterm = windows.ENABLE_PROCESSED_OUTPUT | windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING | windows.DISABLE_NEWLINE_AUTO_RETURN
	if err := windows.SetConsoleMode(screen, d.outputMode|likeXterm); err != nil {
		return nil, err
	}
	if d.settings, err = term.MakeRaw(int(in.Fd())); err != nil {
		return nil, errors.Join(err, windows.SetConsoleMode(screen, d.outputMode))
	}
	d.width, d.height, _ = term.GetSize(int(screen)) // an unknown size is zero
	return d, nil
}

func (d *device) read(p []byte) (int, error) {
	if d.cancelled.Load() {
		return 0, io.EOF
	}
	n, err := d.in.Read(p)
	if errors.Is(err, io.EOF) { // Go reports Ctrl-Z as the end of input, but here it is a key
		return copy(p, "\x1a"), nil
	}
	return n, err
}

// cancelRead makes read return. A read that is just starting escapes it, and
// then swallows the user's next keys.
func (d *device) cancelRead() {
	d.cancelled.Store(true)
	_ = windows.CancelIoEx(windows.Handle(d.in.Fd()), nil) // it fails if no read is pending
}

// awaitResize returns false once closed is. Windows has no signal for a new size, so it polls.
func (d *device) awaitResize(closed <-chan struct{}) bool {
	for {
		select {
		case <-closed:
			return false
		case <-time.After(250 * time.Millisecond):
		}
		width, height, err := term.GetSize(int(d.out.Fd()))
		if err == nil && (width != d.width || height != d.height) {
			d.width, d.height = width, height
			return true
		}
	}
}

func (d *device) close() error {
	return errors.Join(term.Restore(int(d.in.Fd()), d.settings), windows.SetConsoleMode(windows.Handle(d.out.Fd()), d.outputMode))
}
