package probe

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openTerminal opens a terminal that any user may open too. It never becomes this process's controlling one.
func openTerminal(multiplexer string) (*canaryTerminal, error) {
	master, err := os.OpenFile(multiplexer, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	c := &canaryTerminal{master: master}
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		c.Path = fmt.Sprint("/dev/pts/", number)
		c.slave, err = os.OpenFile(c.Path, os.O_RDWR|unix.O_NOCTTY, 0)
	}
	var info unix.Stat_t
	if err == nil {
		err = errors.Join(c.slave.Chmod(0o666), unix.Stat(c.Path, &info))
	}
	if err != nil {
		c.slave.Close()
		master.Close()
		return nil, err
	}
	c.Filesystem = info.Dev
	return c, nil
}
