//go:build linux && (amd64 || arm64)

package seccomp

import (
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

type block = []bpf.Instruction

var (
	allow    = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	deny     = refuse(unix.EPERM)
	notThere = refuse(unix.ENOSYS)
)

func refuse(errno unix.Errno) bpf.RetConstant {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// The fields of struct seccomp_data. Every argument that is examined is 32
// bits wide to the kernel, so only the low word counts: a rule on all 64 could
// be dodged by setting a high bit.
var (
	loadNumber       = bpf.LoadAbsolute{Off: 0, Size: 4}
	loadArchitecture = bpf.LoadAbsolute{Off: 4, Size: 4}
)

func loadArgument(n uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: 16 + 8*n, Size: 4} }

// when runs then, which must end in a return, if the loaded word passes the test.
func when(test bpf.JumpTest, value uint32, then ...bpf.Instruction) block {
	if len(then) > math.MaxUint8 {
		panic("seccomp: a branch is longer than a jump can skip")
	}
	return append(block{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

// diskRules keep a sandbox from taking blocks faster than it can write them, and
// from the ioctls of the host's filesystem, some of which do the same.
func diskRules(moreIoctlTypes ...uint32) block {
	ioctls := block{loadArgument(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xff00}}
	for _, kind := range slices.Concat(diskIoctlTypes, moreIoctlTypes) {
		ioctls = append(ioctls, when(bpf.JumpEqual, kind<<8, among(1, deniedIoctls, deny, allow)...)...)
	}
	return slices.Concat(
		when(bpf.JumpEqual, unix.SYS_FALLOCATE, refuse(unix.EOPNOTSUPP)), // glibc then writes the blocks
		when(bpf.JumpEqual, unix.SYS_IOCTL, append(ioctls, refuse(unix.ENOTTY))...),
	)
}

func program(first block) block {
	return slices.Concat(
		// Another ABI numbers its calls differently, so the list would mean something else.
		block{loadArchitecture},
		when(bpf.JumpNotEqual, architecture, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}),
		block{loadNumber},
		when(bpf.JumpGreaterThan, lastKnown, notThere), // x32's calls too, which have bit 30 set
		first,
		// Its flags are in memory, where a filter cannot look. The C library then uses clone.
		when(bpf.JumpEqual, unix.SYS_CLONE3, notThere),
		when(bpf.JumpEqual, unix.SYS_CLONE, slices.Concat(block{loadArgument(0)}, when(bpf.JumpBitsSet, namespaceFlags, deny), block{allow})...),
		when(bpf.JumpEqual, unix.SYS_IOCTL, among(1, deniedIoctls, deny, allow)...),
		initRules(),
		when(bpf.JumpEqual, unix.SYS_SOCKET, socketRule()...),
		when(bpf.JumpEqual, unix.SYS_SOCKETPAIR, among(0, []uint32{unix.AF_UNIX}, allow, deny)...),
		search(edges(), false),
	)
}

func among(argument uint32, values []uint32, yes, no bpf.Instruction) block {
	rule := block{loadArgument(argument)}
	for _, value := range values {
		rule = append(rule, when(bpf.JumpEqual, value, yes)...)
	}
	return append(rule, no)
}

// initRules keeps the init's limits and priority out of the code's reach.
func initRules() (rules block) {
	for _, number := range notOnInit {
		rules = append(rules, when(bpf.JumpEqual, number, among(0, []uint32{1}, deny, allow)...)...)
	}
	const oneProcess = 1 // IOPRIO_WHO_PROCESS, which is what ionice names
	rules = append(rules, when(bpf.JumpEqual, unix.SYS_IOPRIO_SET, slices.Concat(
		block{loadArgument(0)}, when(bpf.JumpEqual, oneProcess, among(1, []uint32{1}, deny, allow)...), block{deny},
	)...)...)
	return append(rules, when(bpf.JumpEqual, unix.SYS_SETPRIORITY, slices.Concat(
		block{loadArgument(0)},
		when(bpf.JumpEqual, unix.PRIO_PROCESS, among(1, []uint32{1}, deny, allow)...),
		// Group 0 is the caller's own, and the caller can join the init's.
		when(bpf.JumpEqual, unix.PRIO_PGRP, among(1, []uint32{0, 1}, deny, allow)...),
		block{deny}, // PRIO_USER always includes the init
	)...)...)
}

func socketRule() block {
	rule := block{loadArgument(0)}
	for _, s := range sockets {
		family := block{loadArgument(1), bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: 0xf}} // the rest is flags
		for _, kind := range s.types {
			family = append(family, when(bpf.JumpEqual, kind, among(2, s.protocols, allow, deny)...)...)
		}
		rule = append(rule, when(bpf.JumpEqual, s.family, append(family, deny)...)...)
	}
	return append(rule, deny)
}

// edges returns the numbers at which the verdict flips, starting from a denial.
func edges() (flips []uint32) {
	var listed [lastKnown + 2]bool
	for _, number := range slices.Concat(allowed, allowedHere) {
		listed[number] = true
	}
	for number, verdict := range listed {
		if verdict != (len(flips)%2 == 1) {
			flips = append(flips, uint32(number))
		}
	}
	return flips
}

// search is a binary search over the edges. below is the verdict under the first.
func search(flips []uint32, below bool) block {
	if len(flips) == 0 {
		if below {
			return block{allow}
		}
		return block{deny}
	}
	middle := len(flips) / 2
	return append(when(bpf.JumpLessThan, flips[middle], search(flips[:middle], below)...),
		search(flips[middle+1:], below == (middle%2 == 1))...)
}

// Filter returns the program as an array of struct sock_filter.
func Filter() ([]byte, error) { return assemble(program(nil)) }

// DiskFilter is Filter for a sandbox that writes to a filesystem of the host.
func DiskFilter() ([]byte, error) { return assemble(program(diskRules())) }

// MonitorFilter is DiskFilter for QEMU, which also needs KVM's ioctls, and gives a disk's blocks back by punching holes.
func MonitorFilter() ([]byte, error) {
	const kvmIoctls, punch = 0xAE, unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	punching := when(bpf.JumpEqual, unix.SYS_FALLOCATE, among(1, []uint32{punch}, allow, refuse(unix.EOPNOTSUPP))...)
	return assemble(program(append(punching, diskRules(kvmIoctls)...)))
}

func assemble(program block) ([]byte, error) {
	raw, err := bpf.Assemble(program)
	var data []byte
	for _, instruction := range raw {
		data = append(binary.NativeEndian.AppendUint16(data, instruction.Op), instruction.Jt, instruction.Jf)
		data = binary.NativeEndian.AppendUint32(data, instruction.K)
	}
	return data, err
}
