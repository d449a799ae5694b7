//go:build linux

package child

import (
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidFD, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
}

// Start forks a child that confines itself and becomes the plan's program, with
// these standard streams and, unless cgroup is negative, in that v2 group.
// The child dies with the calling thread.
func Start(plan *Plan, streams [3]*os.File, cgroup int) (*os.Process, error) {
	// The child waits on this pipe until its ids are mapped.
	var mapped [2]int
	if err := unix.Pipe2(mapped[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	defer unix.Close(mapped[0])
	defer unix.Close(mapped[1])

	mounts, err := openHostMounts(plan)
	if err != nil {
		return nil, err
	}
	defer mounts.close()
	descriptors := []uintptr{streams[0].Fd(), streams[1].Fd(), streams[2].Fd(), uintptr(mapped[0])}
	for _, file := range slices.Concat(mounts.all(), plan.Open) {
		descriptors = append(descriptors, file.Fd())
	}

	s := &script{}
	s.confine(plan, descriptors)
	if s.err != nil {
		return nil, s.err
	}
	// No signal may reach one of Go's handlers in the child, where they cannot run.
	args := &cloneArgs{flags: namespaces | unix.CLONE_CLEAR_SIGHAND, exitSignal: uint64(unix.SIGCHLD)}
	if cgroup >= 0 {
		args.flags, args.cgroup = args.flags|unix.CLONE_INTO_CGROUP, uint64(cgroup)
	}
	pid, errno := s.fork(args)
	if errno != 0 {
		return nil, errno
	}

	hostID, err := mapIDs(pid)
	if err == nil {
		err = mounts.mapTo(pid, hostID)
	}
	if err == nil {
		_, err = unix.Write(mapped[1], []byte{0})
	}
	process, _ := os.FindProcess(pid) // never fails on Unix
	if err != nil {
		_ = process.Kill()
		_, _ = process.Wait()
		return nil, err
	}
	return process, nil
}

// fork returns in the parent alone.
//
//go:nosplit
//go:norace
func (s *script) fork(args *cloneArgs) (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args), 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		s.play()
	}
	return int(pid), errno
}
