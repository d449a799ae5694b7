//go:build linux

package child

import (
	"syscall"
	"unsafe"
)

// Landlock's rights, with the version that brought each later one.
const (
	accessExecute   = 1 << 0
	accessWriteFile = 1 << 1
	accessReadFile  = 1 << 2
	accessReadDir   = 1 << 3
	accessMakeChar  = 1 << 6
	accessMakeBlock = 1 << 11
	accessVersion1  = 1<<13 - 1
	accessRefer     = 1 << 13 // 2
	accessTruncate  = 1 << 14 // 3
	accessIoctlDev  = 1 << 15 // 5

	scopeAbstractSockets = 1 << 0 // 6
	scopeSignals         = 1 << 1 // 6
)

// LandlockVersion returns the kernel's Landlock ABI, or 0 without one.
func LandlockVersion() int {
	version, _, errno := syscall.RawSyscall(sysLandlockCreateRuleset, 0, 0, 1)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// restrictFiles repeats what the mounts say, by another mechanism: read below
// the new root, write in scratch. The probe reports whether it is in force.
func restrictFiles(writable []string) {
	version := LandlockVersion()
	// Version 1 forbids every move between folders, which ordinary programs need.
	if version < 2 {
		return
	}
	ruleset := struct{ files, network, scopes uint64 }{files: accessVersion1 | accessRefer}
	if version >= 3 {
		ruleset.files |= accessTruncate
	}
	if version >= 5 {
		ruleset.files |= accessIoctlDev
	}
	if version >= 6 {
		ruleset.scopes = scopeAbstractSockets | scopeSignals
	}
	fd, _, errno := syscall.RawSyscall(sysLandlockCreateRuleset, uintptr(unsafe.Pointer(&ruleset)), unsafe.Sizeof(ruleset), 0)
	must("make a Landlock ruleset", result(errno))

	allow := func(path string, access uint64) {
		parent, err := syscall.Open(path, oPath|syscall.O_CLOEXEC, 0)
		must("open "+path, err)
		rule := struct {
			access uint64
			parent int32
		}{access & ruleset.files, int32(parent)}
		_, _, errno := syscall.RawSyscall6(sysLandlockAddRule, fd, landlockRulePathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		must("add a Landlock rule for "+path, result(errno))
	}
	allow("/", accessExecute|accessReadFile|accessReadDir)
	for _, path := range [...]string{"/proc", "/dev/null", "/dev/zero", "/dev/full"} {
		allow(path, accessWriteFile|accessTruncate)
	}
	for _, path := range writable {
		allow(path, ^uint64(accessMakeChar|accessMakeBlock|accessIoctlDev))
	}
	must("enter the Landlock domain", call(sysLandlockRestrictSelf, fd, 0))
}
