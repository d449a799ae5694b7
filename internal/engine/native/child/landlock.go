//go:build linux

package child

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// restrictFiles repeats what the mounts say, by another mechanism: read below
// the new root, write in scratch. The probe reports whether it is in force.
func (s *script) restrictFiles(writable, devices []string) {
	version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	// Version 1 forbids every move between folders, which ordinary programs need.
	if errno != 0 || version < 2 {
		return
	}
	handled := &unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1} // all the rights of version 2
	if version >= 3 {
		handled.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 5 {
		handled.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if version >= 6 {
		handled.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	ruleset := s.call("make a Landlock ruleset", unix.SYS_LANDLOCK_CREATE_RULESET, handled, unsafe.Sizeof(*handled))

	allow := func(path string, access uint64) {
		rule := &struct {
			access uint64
			parent uintptr // the kernel reads the low half, which comes first on amd64 and arm64
		}{access: access & handled.Handled_access_fs}
		s.open(path, unix.O_PATH).result = &rule.parent
		s.call("add a Landlock rule for "+path, unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, rule)
	}
	allow("/", unix.LANDLOCK_ACCESS_FS_EXECUTE|unix.LANDLOCK_ACCESS_FS_READ_FILE|unix.LANDLOCK_ACCESS_FS_READ_DIR)
	for _, path := range [...]string{"/proc", "/dev/null", "/dev/zero", "/dev/full"} {
		allow(path, unix.LANDLOCK_ACCESS_FS_WRITE_FILE|unix.LANDLOCK_ACCESS_FS_TRUNCATE)
	}
	for _, path := range append([]string{"/dev/pts", "/dev/tty"}, devices...) {
		allow(path, unix.LANDLOCK_ACCESS_FS_WRITE_FILE|unix.LANDLOCK_ACCESS_FS_TRUNCATE|unix.LANDLOCK_ACCESS_FS_IOCTL_DEV)
	}
	for _, path := range writable {
		allow(path, ^uint64(unix.LANDLOCK_ACCESS_FS_MAKE_CHAR|unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK|unix.LANDLOCK_ACCESS_FS_IOCTL_DEV))
	}
	s.call("enter the Landlock domain", unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset)
}
