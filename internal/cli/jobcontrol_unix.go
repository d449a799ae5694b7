//go:build unix

package cli

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// inBackground reports whether reading the terminal on stdin would stop this process.
func inBackground() bool {
	foreground, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground != own
}

// refuseSuspend keeps Ctrl-Z from suspending this process while it is busy, since
// the code would run on and nobody would keep its time limit.
func refuseSuspend(busy func() bool) {
	suspend := make(chan os.Signal, 1)
	signal.Notify(suspend, unix.SIGTSTP)
	go func() {
		for range suspend {
			if busy() {
				note("not suspended: code is running, and this process keeps its time limit; Ctrl-C stops it")
			} else {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // a process may always signal itself
			}
		}
	}()
}
