//go:build linux

package child

import (
	"maps"
	"math"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NoProgram is the step that fails when the image lacks the init's interpreter.
const NoProgram = "find the interpreter"

// mappedFD follows the standard streams. A byte arrives on it once ID is mapped.
const mappedFD = 3

func (s *script) confine(plan *Plan, descriptors []uintptr) {
	s.leaveSupervisor(descriptors)
	// Before any step that a host may deny: a plain user cannot map a child that has ended,
	// and would report that instead. Should no map come, becomeUser fails.
	s.call("wait for the id map", unix.SYS_READ, mappedFD, new(byte), 1)
	// Without this, mounts that the host makes later would appear in the sandbox.
	s.mount("make mounts private", "", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	// Sources are opened first: below a private home, only the caller's own user can reach them.
	opened := s.openSources(plan)
	trees := slices.Concat(s.openDevices(plan.Devices), s.openBinds(plan.Binds), folderTrees(plan.Disk, opened))
	lent := s.openBinds(plan.Lent)
	s.becomeUser()
	s.buildRoot(plan, trees)
	// A nested user namespace would give the code capabilities again (CVE-2022-0492, and most kernel exploits).
	s.writeFile("proc/sys/user/max_user_namespaces", "0", 0)
	s.guardProc()
	s.replaceBootID()
	s.enterRoot()
	s.lend(lent)
	s.mountOverlays(plan, opened)
	s.remountReadOnly("/", 0)
	s.call("set the host name", unix.SYS_SETHOSTNAME, plan.Hostname, len(plan.Hostname))
	s.raiseLoopback()
	s.limitResources()
	s.dropCapabilities()
	s.call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	s.restrictFiles(slices.Concat(plan.Scratch, slices.Collect(maps.Keys(plan.Disk)), slices.Collect(maps.Keys(plan.Overlays))), plan.Devices)
	for i := range plan.Open { // they are the last, so each moves down
		s.call("number a file", unix.SYS_DUP3, len(descriptors)-len(plan.Open)+i, 3+i)
	}
	s.call("close descriptors", unix.SYS_CLOSE_RANGE, 3+len(plan.Open), uint32(math.MaxUint32))
	if plan.RenameFilter != nil {
		s.announceRenames(plan.RenameFilter)
	}
	s.call("load the system call filter", unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, program(plan.Filter))

	// Until one of these succeeds the child holds a copy of the supervisor's memory, and is alone in its namespaces.
	argv, env := s.list(plan.Argv), s.list(plan.Env)
	for _, path := range plan.Programs {
		s.call("start "+path, unix.SYS_EXECVE, path, argv, env).unless(unix.ENOENT, unix.EACCES)
	}
	s.call(NoProgram, unix.SYS_EXECVE, "", argv, env)
}

func program(filter []byte) *unix.SockFprog {
	return &unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(filter)))}
}

// leaveSupervisor gives up what a fork hands down and an exec would keep.
func (s *script) leaveSupervisor(descriptors []uintptr) {
	// By way of copies, since one of them may have the number that another is to get.
	var copies []*step
	s.stderr = descriptors[unix.Stderr]
	for _, fd := range descriptors {
		copies = append(copies, s.call("copy a stream", unix.SYS_FCNTL, fd, unix.F_DUPFD, len(descriptors)))
	}
	for number, fd := range copies {
		if numbering := s.call("number a stream", unix.SYS_DUP3, fd, number); number == unix.Stderr {
			numbering.result = &s.stderr
		}
	}
	// Not even what the supervisor inherited by mistake gets in (CVE-2024-21626).
	s.call("close the supervisor's descriptors", unix.SYS_CLOSE_RANGE, len(descriptors), uint32(math.MaxUint32))
	s.call("leave the caller's terminal", unix.SYS_SETSID)

	const signals = 64
	zeros := new([4]uint64) // both the default action and the empty set
	for signal := 1; signal <= signals; signal++ {
		s.call("reset a signal", unix.SYS_RT_SIGACTION, signal, zeros, 0, signals/8).unless(unix.EINVAL) // KILL and STOP
	}
	s.call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zeros, 0, signals/8)
}

// becomeUser leaves the caller's identity, which for root is the host's root.
// Capabilities survive the change, because no id is root in this namespace.
func (s *script) becomeUser() {
	if os.Geteuid() == 0 { // a plain user may not
		s.call("drop groups", unix.SYS_SETGROUPS, 0, 0)
	}
	s.call("set the group", unix.SYS_SETRESGID, ID, ID, ID)
	s.call("set the user", unix.SYS_SETRESUID, ID, ID, ID)
	// A new user would clear this. Should the supervisor be dead already, the init finds its stream closed.
	s.call("tie life to the supervisor's", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, unix.SIGKILL)
	s.call("set the umask", unix.SYS_UMASK, 0o022)
}

func (s *script) raiseLoopback() {
	socket := s.call("open a socket", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM)
	s.call("bring loopback up", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, &struct {
		name  [unix.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [unix.IFNAMSIZ]byte{'l', 'o'}, flags: unix.IFF_UP})
}

// limitResources covers what cgroups do not count.
func (s *script) limitResources() {
	for resource, most := range map[int]uint64{
		unix.RLIMIT_CORE: 0, unix.RLIMIT_NOFILE: 4096, unix.RLIMIT_SIGPENDING: 4096, unix.RLIMIT_NICE: 0, unix.RLIMIT_RTPRIO: 0,
	} {
		var ours unix.Rlimit
		s.fail(unix.Getrlimit(resource, &ours))
		most = min(most, ours.Max)
		s.call("set a resource limit", unix.SYS_PRLIMIT64, 0, resource, &unix.Rlimit{Cur: most, Max: most})
	}
}

// dropCapabilities empties all five sets. A new user namespace starts with no ambient ones.
func (s *script) dropCapabilities() {
	for capability := range 64 {
		drop := s.call("drop the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		if capability > unix.CAP_CHECKPOINT_RESTORE { // the last one that every supported kernel knows
			drop.unless(unix.EINVAL)
		}
	}
	s.call("drop capabilities", unix.SYS_CAPSET, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData))
}
