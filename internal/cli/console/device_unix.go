//go:build unix

package console

import (
	"errors"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// device is the operating system's side of a terminal.
//
// Its input stays blocking, because that flag is shared with the user's shell.
// So read first waits for a key or for the cancel pipe, and reads only if there is a key.
type device struct {
	in               *os.File
	settings         *term.State
	cancelR, cancelW *os.File
	resized          chan os.Signal
}

func openDevice(in, _ *os.File) (d *device, err error) {
	d = &device{in: in, resized: make(chan os.Signal, 1)}
	if d.cancelR, d.cancelW, err = os.Pipe(); err != nil {
		return nil, err
	}
	if max(in.Fd(), d.cancelR.Fd()) >= unix.FD_SETSIZE {
		err = unix.EMFILE
	} else {
		d.settings, err = term.MakeRaw(int(in.Fd()))
	}
	if err != nil {
		return nil, errors.Join(err, d.cancelR.Close(), d.cancelW.Close())
	}
	signal.Notify(d.resized, unix.SIGWINCH)
	return d, nil
}

func (d *device) read(p []byte) (int, error) {
	in, cancel := int(d.in.Fd()), int(d.cancelR.Fd())
	for cancel >= 0 { // it is -1 once the device is closed
		var ready unix.FdSet
		ready.Set(in)
		ready.Set(cancel)
		// On macOS, poll does not work on terminals.
		_, err := unix.Select(max(in, cancel)+1, &ready, nil, nil, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return 0, os.NewSyscallError("select", err)
		} else if ready.IsSet(cancel) {
			break
		}
		return d.in.Read(p)
	}
	return 0, io.EOF
}

// cancelRead makes read return, now and from now on.
func (d *device) cancelRead() { d.cancelW.Close() }

// awaitResize returns false once closed is.
func (d *device) awaitResize(closed <-chan struct{}) bool {
	select {
	case <-d.resized:
		return true
	case <-closed:
		return false
	}
}

func (d *device) close() error {
	signal.Stop(d.resized)
	return errors.Join(term.Restore(int(d.in.Fd()), d.settings), d.cancelR.Close())
}
