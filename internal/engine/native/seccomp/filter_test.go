//go:build linux && (amd64 || arm64)

package seccomp

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func verdict(t *testing.T, arch, number uint32, arguments ...uint64) uint32 {
	t.Helper()
	return verdictOf(t, Filter, arch, number, arguments...)
}

// verdictOf runs the assembled bytes, not the instructions that they came from.
func verdictOf(t *testing.T, assemble func() ([]byte, error), arch, number uint32, arguments ...uint64) uint32 {
	t.Helper()
	filter, err := assemble()
	if err != nil {
		t.Fatal(err)
	}
	var instructions []bpf.Instruction
	for b := range slices.Chunk(filter, 8) {
		raw := bpf.RawInstruction{Op: binary.NativeEndian.Uint16(b), Jt: b[2], Jf: b[3], K: binary.NativeEndian.Uint32(b[4:])}
		instructions = append(instructions, raw.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	// The interpreter loads words as a network would send them; the kernel, in the machine's order.
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data, number)
	binary.BigEndian.PutUint32(data[4:], arch)
	for i, argument := range arguments {
		binary.BigEndian.PutUint32(data[16+8*i:], uint32(argument))
		binary.BigEndian.PutUint32(data[20+8*i:], uint32(argument>>32))
	}
	result, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(result)
}

func TestOnlyListedCallsPass(t *testing.T) {
	withRules := append([]uint32{unix.SYS_CLONE, unix.SYS_IOCTL, unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET, unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, notOnInit...)
	for number := range uint32(1024) {
		want := deny.Val
		switch {
		case slices.Contains(withRules, number):
			continue
		case slices.Contains(allowed, number) || slices.Contains(allowedHere, number):
			want = allow.Val
		case number > lastKnown || number == unix.SYS_CLONE3:
			want = notThere.Val
		}
		if got := verdict(t, architecture, number); got != want {
			t.Errorf("call %d: %#x, want %#x", number, got, want)
		}
	}
}

func TestOtherABIsAreRefused(t *testing.T) {
	for _, arch := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM, 0} {
		if got := verdict(t, arch, unix.SYS_READ); got != unix.SECCOMP_RET_KILL_PROCESS {
			t.Errorf("architecture %#x: %#x", arch, got)
		}
	}
	if got := verdict(t, architecture, 0x40000000|unix.SYS_READ); got != notThere.Val {
		t.Errorf("x32: %#x", got)
	}
}

func TestArgumentRulesIgnoreHighBits(t *testing.T) {
	for name, c := range map[string]struct {
		number    uint32
		arguments []uint64
		want      bpf.RetConstant
	}{
		"fork":            {unix.SYS_CLONE, []uint64{uint64(unix.SIGCHLD)}, allow},
		"thread":          {unix.SYS_CLONE, []uint64{unix.CLONE_VM | unix.CLONE_THREAD | unix.CLONE_SIGHAND}, allow},
		"new user":        {unix.SYS_CLONE, []uint64{unix.CLONE_NEWUSER | uint64(unix.SIGCHLD)}, deny},
		"new network":     {unix.SYS_CLONE, []uint64{unix.CLONE_NEWNET}, deny},
		"window size":     {unix.SYS_IOCTL, []uint64{1, unix.TIOCGWINSZ}, allow},
		"typing":          {unix.SYS_IOCTL, []uint64{1, unix.TIOCSTI}, deny},
		"discipline":      {unix.SYS_IOCTL, []uint64{1, unix.TIOCSETD}, deny},
		"own limits":      {unix.SYS_PRLIMIT64, []uint64{0}, allow},
		"init's limits":   {unix.SYS_PRLIMIT64, []uint64{1}, deny},
		"nice":            {unix.SYS_SETPRIORITY, []uint64{unix.PRIO_PROCESS, 0}, allow},
		"nice the init":   {unix.SYS_SETPRIORITY, []uint64{unix.PRIO_PROCESS, 1}, deny},
		"ionice":          {unix.SYS_IOPRIO_SET, []uint64{1, 0}, allow},
		"ionice the init": {unix.SYS_IOPRIO_SET, []uint64{1, 1}, deny},
		"ionice a user":   {unix.SYS_IOPRIO_SET, []uint64{3, 1000}, deny},
		"nice a user":     {unix.SYS_SETPRIORITY, []uint64{unix.PRIO_USER, 1000}, deny},
		"init's class":    {unix.SYS_SCHED_SETSCHEDULER, []uint64{1}, deny},
		"tcp":             {unix.SYS_SOCKET, []uint64{unix.AF_INET, unix.SOCK_STREAM, 0}, allow},
		"udp6":            {unix.SYS_SOCKET, []uint64{unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP}, allow},
		"sctp":            {unix.SYS_SOCKET, []uint64{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP}, deny},
		"sctp, implied":   {unix.SYS_SOCKET, []uint64{unix.AF_INET, unix.SOCK_SEQPACKET | unix.SOCK_CLOEXEC, 0}, deny},
		"packet, old":     {unix.SYS_SOCKET, []uint64{unix.AF_INET, unix.SOCK_PACKET, 0}, deny},
		"packet":          {unix.SYS_SOCKET, []uint64{unix.AF_PACKET, unix.SOCK_RAW, 0}, deny},
		"vsock":           {unix.SYS_SOCKET, []uint64{unix.AF_VSOCK, unix.SOCK_STREAM, 0}, deny},
		"routes":          {unix.SYS_SOCKET, []uint64{unix.AF_NETLINK, unix.SOCK_RAW | unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE}, allow},
		"netfilter":       {unix.SYS_SOCKET, []uint64{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER}, deny},
		"unix pair":       {unix.SYS_SOCKETPAIR, []uint64{unix.AF_UNIX}, allow},
		"tipc pair":       {unix.SYS_SOCKETPAIR, []uint64{unix.AF_TIPC}, deny},
	} {
		for _, high := range []uint64{0, 0xffffffff << 32} {
			arguments := slices.Clone(c.arguments)
			for i := range arguments {
				arguments[i] |= high
			}
			if got := verdict(t, architecture, c.number, arguments...); got != c.want.Val {
				t.Errorf("%s with high bits %#x: %#x, want %#x", name, high, got, c.want.Val)
			}
		}
	}
}

func TestDiskFilterAlsoRefusesWaysToTakeBlocksAtOnce(t *testing.T) {
	for number := range uint32(lastKnown + 2) {
		want := verdict(t, architecture, number, 0, unix.TCGETS)
		if number == unix.SYS_FALLOCATE {
			want = refuse(unix.EOPNOTSUPP).Val
		}
		if got := verdictOf(t, DiskFilter, architecture, number, 0, unix.TCGETS); got != want {
			t.Errorf("call %d: %#x, want %#x", number, got, want)
		}
	}
	const reserveSpace = 0x4030582a // FS_IOC_RESVSP64, which is fallocate by another name
	for request, want := range map[uint64]bpf.RetConstant{
		reserveSpace: refuse(unix.ENOTTY), unix.FICLONE: refuse(unix.ENOTTY), unix.TIOCSTI: deny, unix.TIOCGPTN: allow, unix.SIOCGIFCONF: allow,
	} {
		if got := verdictOf(t, DiskFilter, architecture, unix.SYS_IOCTL, 0, request); got != want.Val {
			t.Errorf("ioctl %#x: %#x, want %#x", request, got, want.Val)
		}
	}
}
