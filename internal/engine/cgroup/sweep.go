//go:build linux

package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// prefix starts the name of every group: glovebox-PID-OWNER-RANDOM.
const prefix = "glovebox-"

func (h *home) newName() string {
	return fmt.Sprintf("%s%d-%x-%.8s", prefix, os.Getpid(), h.owner, rand.Text())
}

// claim shows other supervisors that this one lives, which its process id cannot
// do across PID namespaces. It picks a random owner number, and locks the byte at
// that offset of each parent folder until the process ends. No one can be in
// the way: these are read locks, and a folder cannot be locked for writing.
func (h *home) claim() error {
	h.owner = mathrand.Int64N(1 << 62)
	var held []int
	for _, parent := range h.dirs {
		fd, err := unix.Open(parent, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			held = append(held, fd)
			err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: h.owner, Len: 1})
		}
		if err != nil {
			for _, fd := range held {
				unix.Close(fd)
			}
			return &os.PathError{Op: "lock", Path: parent, Err: err}
		}
	}
	return nil
}

// abandoned reports whether the supervisor that made a group is known to be dead.
func abandoned(dir string) bool {
	switch parts := strings.Split(filepath.Base(dir), "-"); len(parts) {
	case 3: // Earlier releases took no lock, and named their groups glovebox-PID-RANDOM.
		pid, err := strconv.Atoi(parts[1])
		return err == nil && seesEveryProcess() && errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	case 4:
		owner, err := strconv.ParseInt(parts[2], 16, 64)
		return err == nil && unclaimed(filepath.Dir(dir), owner)
	}
	return false
}

// seesEveryProcess reports whether this process is in the machine's first PID namespace.
func seesEveryProcess() bool {
	const first = 0xEFFF_FFFC // the kernel's PROC_PID_INIT_INO
	var namespace unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &namespace) == nil && namespace.Ino == first
}

func unclaimed(parent string, owner int64) bool {
	fd, err := unix.Open(parent, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: owner, Len: 1}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type == unix.F_UNLCK
}

// sweep removes the groups of supervisors that were killed. It kills nothing:
// what those groups hold has its SIGKILL pending already, and at most needs thawing.
func (h *home) sweep() {
	stale := map[string]*Group{}
	for controller, parent := range h.dirs {
		dirs, _ := filepath.Glob(filepath.Join(parent, prefix+"*-*"))
		for _, dir := range dirs {
			if !abandoned(dir) {
				continue
			}
			name := filepath.Base(dir)
			if stale[name] == nil {
				stale[name] = &Group{home: h, dirs: map[string]string{}}
			}
			stale[name].dirs[controller] = dir
		}
	}
	for _, g := range stale {
		_ = g.remove(time.Second, func() {})
	}
}
