//go:build linux

package child

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The host ids of root's sandboxes lie above what useradd hands out as
// subordinate ids and above systemd's container range, and below 2^31, which
// some programs take for negative. The 2^22 ids before firstHostID are left
// to earlier releases, which may be running beside this one.
const (
	firstHostID = 0x7040_0000
	hostIDs     = 1 << 24
)

// firstNamespaceInode is the kernel's PROC_DYNAMIC_FIRST.
const firstNamespaceInode = 0xF000_0000

// mapIDs says what ID is on the host: a plain user's own ids or, for root, an id of the sandbox's own.
func mapIDs(pid int) (hostID int, err error) {
	user, group, setgroups := os.Geteuid(), os.Getegid(), "deny" // the kernel's condition for a plain user
	if user == 0 {
		if user, err = uniqueID(pid); err != nil {
			return 0, err
		}
		group, setgroups = user, "allow"
	}
	for _, file := range [][2]string{{"uid_map", fmt.Sprint(ID, user, 1)}, {"setgroups", setgroups}, {"gid_map", fmt.Sprint(ID, group, 1)}} {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file[0]), []byte(file[1]), 0); err != nil {
			return 0, err
		}
	}
	return user, nil
}

// uniqueID derives an id from the inode number of the child's user namespace.
// The kernel takes that from one allocator for the whole machine (proc_alloc_inum),
// lowest first, and frees it only when the namespace's last process has gone.
// A process or thread id would not do, since each PID namespace has its own.
func uniqueID(pid int) (int, error) {
	var namespace unix.Stat_t
	if err := unix.Stat(fmt.Sprintf("/proc/%d/ns/user", pid), &namespace); err != nil {
		return 0, os.NewSyscallError("stat", err)
	}
	offset := namespace.Ino - firstNamespaceInode
	if offset >= hostIDs {
		return 0, fmt.Errorf("choosing a host id for the sandbox: its user namespace has the unexpected number %#x", namespace.Ino)
	}
	return firstHostID + int(offset), nil
}
