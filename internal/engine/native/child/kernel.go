//go:build linux

package child

import "syscall"

// What package syscall is too old to name. All are the same on amd64 and arm64.
const (
	sysOpenTree              = 428
	sysMoveMount             = 429
	sysCloseRange            = 436
	sysMountSetattr          = 442
	sysLandlockCreateRuleset = 444
	sysLandlockAddRule       = 445
	sysLandlockRestrictSelf  = 446

	atCWD       = ^uintptr(99) // -100
	atEmptyPath = 0x1000
	atRecursive = 0x8000
	oPath       = 0x200000

	openTreeClone          = 1
	moveMountFromEmptyPath = 4
	mountAttrReadOnly      = 1
	mountAttrNoSuid        = 2
	mountAttrNoDev         = 4
	mountAttrNoExec        = 8

	closeRangeCloexec       = 4
	prSetNoNewPrivs         = 38
	seccompModeFilter       = 2
	capabilityVersion3      = 0x20080522
	landlockRulePathBeneath = 1

	rlimitSigpending = 11
	rlimitNice       = 13
	rlimitRtprio     = 14
)

// call makes a system call on this thread alone. No argument may be a pointer.
func call(number uintptr, arguments ...uintptr) error {
	var a [3]uintptr
	copy(a[:], arguments)
	_, _, errno := syscall.RawSyscall6(number, a[0], a[1], a[2], 0, 0, 0)
	return result(errno)
}

func prctl(option, a, b uintptr) error { return call(syscall.SYS_PRCTL, option, a, b) }

func result(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func text(s string) *byte {
	pointer, err := syscall.BytePtrFromString(s)
	must("use the path "+s, err)
	return pointer
}
