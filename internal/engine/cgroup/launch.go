//go:build linux

package cgroup

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Place is where a Starter must start its process.
type Place struct {
	// Streams are standard input, output and error.
	Streams [3]*os.File
	// Cgroup is the descriptor of the v2 group to clone into. On v1 it is -1,
	// and the calling thread is in the group.
	Cgroup int
}

// Starter starts a process that the kernel kills when the calling thread ends.
type Starter func(Place) (*os.Process, error)

// Command is the Starter of a program.
func Command(cmd *exec.Cmd) Starter {
	return func(at Place) (*os.Process, error) {
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
		}
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = at.Cgroup >= 0, at.Cgroup
		cmd.Stdin, cmd.Stdout, cmd.Stderr = at.Streams[0], at.Streams[1], at.Streams[2]
		err := cmd.Start()
		return cmd.Process, err
	}
}

// launch starts a process inside the group: it is never outside, even for an
// instant. The channel closes once the process has been waited for.
func (g *Group) launch(start Starter, streams [3]*os.File) (process *os.Process, _ <-chan struct{}, _ error) {
	started, exited := make(chan error), make(chan struct{})
	go offMainThread(func() {
		defer close(exited)
		own, err := g.start(start, Place{Streams: streams, Cgroup: -1})
		process = own
		started <- err
		g.home.swept.Do(g.home.sweep) // while the process boots
		if own != nil {
			_, _ = own.Wait()
		}
	})
	err := <-started
	return process, exited, err
}

// offMainThread runs f on a thread that ends with it. On v1 the main thread's
// cgroup is the one that this whole process's memory is charged to.
func offMainThread(f func()) {
	runtime.LockOSThread()
	if unix.Gettid() != os.Getpid() {
		f()
		return
	}
	defer runtime.UnlockOSThread()
	elsewhere := make(chan struct{})
	go offMainThread(func() {
		close(elsewhere)
		f()
	})
	<-elsewhere
}

// start may return a process beside an error.
func (g *Group) start(start Starter, at Place) (process *os.Process, err error) {
	if g.home.unified {
		if at.Cgroup, err = unix.Open(g.dirs["memory"], unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
			return nil, err
		}
		defer unix.Close(at.Cgroup)
		return start(at)
	}

	// v1 cannot clone into a group, and moving a process waits 10 to 30 ms for
	// a global lock. A thread that moves itself does not, so this one steps
	// in, forks, and steps out.
	for _, dir := range g.dirs {
		err = errors.Join(err, write(dir+"/tasks", "0"))
	}
	if err == nil {
		process, err = start(at)
	}
	for controller := range g.dirs {
		if leaving := write(g.home.dirs[controller]+"/tasks", "0"); leaving != nil && err == nil {
			err = g.home.refuse(leaving)
		}
	}
	return process, err
}
