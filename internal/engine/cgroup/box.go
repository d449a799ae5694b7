//go:build linux

package cgroup

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox/glovebox/internal/engine"
)

// Box is an engine.Box whose launcher is a child process in a group of its own.
type Box struct {
	*Group
	process               *os.Process
	exited                <-chan struct{}
	stdin, stdout, stderr *os.File
	explain               func(string) error
	destroy               func() error
}

// Start makes a group and starts a process in it, with sockets for its
// standard input and output. Should the process end before the init speaks,
// explain is given the last line that it printed to standard error.
func Start(launch engine.Spec, explain func(string) error, start Starter) (*Box, error) {
	group, err := newGroup(launch.Limits, launch.Freezable)
	if err != nil {
		return nil, err
	}
	b := &Box{Group: group, explain: explain}
	b.destroy = sync.OnceValue(b.end)

	if launch.Disk != nil {
		if err := group.takeOver(launch.Disk.Note); err != nil {
			return nil, errors.Join(err, b.Destroy())
		}
	}

	var stdin, stdout, stderr *os.File
	var failures [3]error
	b.stdin, stdin, failures[0] = socketPair()
	b.stdout, stdout, failures[1] = socketPair()
	b.stderr, stderr, failures[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)

	if err = errors.Join(failures[:]...); err == nil {
		b.process, b.exited, err = group.launch(start, [...]*os.File{stdin, stdout, stderr})
	}
	if err != nil {
		return nil, errors.Join(err, b.Destroy())
	}
	return b, nil
}

// socketPair carries one direction of the init's stream. A pipe would not do:
// code under gVisor could open it again through /proc/1/fd. Nor would one pair
// for both directions: runsc makes the first descriptor that it takes
// non-blocking, and then shows the init that flag on the second.
//
// Our end is non-blocking, so that closing it interrupts a read or a write.
func socketPair() (ours, theirs *os.File, _ error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	err = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "the sandbox's stream"), os.NewFile(uintptr(fds[1]), "the init's stream"), err
}

func (b *Box) Read(p []byte) (int, error)  { return b.stdout.Read(p) }
func (b *Box) Write(p []byte) (int, error) { return b.stdin.Write(p) }

// Wait returns when the process has ended.
func (b *Box) Wait() { <-b.exited }

// Failure implements engine.Box.
func (b *Box) Failure() error {
	_ = b.stderr.SetReadDeadline(time.Now().Add(time.Second))
	said, _ := io.ReadAll(io.LimitReader(b.stderr, 64<<10))
	lines := strings.Split(strings.TrimSpace(string(said)), "\n")
	return b.explain(lines[len(lines)-1])
}

// Destroy implements engine.Box.
func (b *Box) Destroy() error { return b.destroy() }

func (b *Box) end() error {
	if b.process != nil {
		_ = b.process.Kill()
		_ = b.Thaw() // the v1 freezer holds SIGKILL back
	}
	closeAll(b.stdin, b.stdout, b.stderr)
	if b.process != nil {
		select {
		case <-b.exited:
		case <-time.After(10 * time.Second): // stuck in the kernel; removing the group will say so
		}
	}
	return b.Group.Destroy()
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
