//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// ListenerFD is the init's descriptor for the notices of RenameFilter. glovebox_renames.py has the same.
const ListenerFD = 63

// RenameFilter goes beside OverlayFilter, and is no wall: it only has each rename wait for the init.
// The init cannot wait for itself, so its own renames pass, which it marks by giving ListenerFD as the first folder.
func RenameFilter() ([]byte, error) {
	notify := bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}
	rules := block{loadNumber}
	for _, number := range slices.Concat([]uint32{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}, renamesHere) {
		rules = append(rules, when(bpf.JumpEqual, number, among(0, []uint32{ListenerFD}, allow, notify)...)...)
	}
	return assemble(append(rules, allow))
}

// OverlayFilter is DiskFilter, with the ioctls by which the init answers those notices. They work on no other descriptor.
func OverlayFilter() ([]byte, error) {
	return assemble(program(diskRules(unix.SECCOMP_IOC_MAGIC)))
}
