//go:build unix

package cli

import "golang.org/x/sys/unix"

// inBackground reports whether reading the terminal on stdin would stop this process.
func inBackground() bool {
	foreground, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground != own
}
