//go:build linux

package native

import "testing"

func TestCodeOpensTerminalsOfItsOwnUpToABound(t *testing.T) {
	needSandboxes(t)
	said, err := output(specOf("python3", "-c", `
import errno, fcntl, os, pty, termios
def why(action, *arguments):
    try: action(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
print(os.listdir("/dev/pts"), why(open, "/dev/tty"), flush=True)

child, master = pty.fork()
if child == 0:
    os.execvp("sh", ["sh", "-c", "stty rows 7 cols 9; echo $(tty) $(stty size </dev/tty) >/dev/tty"])
print(os.fdopen(master, closefd=False).readline().strip())

master, slave = os.openpty()
print(why(fcntl.ioctl, slave, termios.TIOCSTI, b"x"), why(fcntl.ioctl, slave, termios.TIOCSETD, bytes(4)))
print(why(lambda: [os.openpty() for _ in range(40)]), len(os.listdir("/dev/pts")) - 1)`))
	if want := "['ptmx'] ENXIO\n/dev/pts/0 7 9\nEPERM EPERM\nENOSPC 32\n"; said != want || err != nil {
		t.Errorf("got %q, want %q: %v", said, want, err)
	}
}
