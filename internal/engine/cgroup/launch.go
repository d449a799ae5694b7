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

// Launch starts a command inside the group: it is never outside, even for an
// instant. The channel closes once the command has been waited for.
//
// The kernel kills the command when the thread that started it ends, so that
// thread is set aside for as long as it runs. Its id, which build is given, is
// therefore unique among running commands.
func (g *Group) Launch(build func(thread int) *exec.Cmd) (<-chan struct{}, error) {
	started, exited := make(chan error), make(chan struct{})
	go offMainThread(func() {
		defer close(exited)
		cmd := build(unix.Gettid())
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
		}
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		err := g.start(cmd)
		started <- err
		g.home.swept.Do(g.home.sweep) // while the command boots
		if err == nil {
			_ = cmd.Wait() // the caller reads cmd.ProcessState
		}
	})
	return exited, <-started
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

func (g *Group) start(cmd *exec.Cmd) error {
	if g.home.unified {
		fd, err := unix.Open(g.dirs["memory"], unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, fd
		return cmd.Start()
	}

	// v1 cannot clone into a group, and moving a process waits 10 to 30 ms for
	// a global lock. A thread that moves itself does not, so this one steps
	// in, forks, and steps out.
	var err error
	for _, dir := range g.dirs {
		err = errors.Join(err, write(dir+"/tasks", "0"))
	}
	if err == nil {
		err = cmd.Start()
	}
	for controller := range g.dirs {
		if leaving := write(g.home.dirs[controller]+"/tasks", "0"); leaving != nil && err == nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
			err = g.home.refuse(leaving)
		}
	}
	return err
}
