//go:build linux

package child

import (
	"syscall"
	"unsafe"
)

// ID is the one user and group that the parent maps into the namespace.
const ID = 1000

// Failed is the child's exit status. It first prints "step: error" to stderr.
const Failed = 125

// NoProgram is the step that fails when the image lacks the init's interpreter.
const NoProgram = "find the interpreter"

func init() {
	// A sandbox is the first process of its namespace. Go runs init functions
	// on the main thread, which matters: credentials, Landlock and the filter
	// are set for this thread alone, and its exec ends the others.
	if env := syscall.Environ(); len(env) > 0 && env[0] == Marker && syscall.Getpid() == 1 {
		confine(readPlan())
	}
}

func confine(plan *Plan) {
	// Without this, mounts that the host makes later would appear in the sandbox.
	must("make mounts private", syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	// Sources are opened first: below a private home, only the caller's own user can reach them.
	binds, devices := openBinds(plan.Binds), openDevices()
	becomeUser()
	buildRoot(plan, binds, devices)
	// A nested user namespace would give the code capabilities again (CVE-2022-0492, and most kernel exploits).
	writeFile("proc/sys/user/max_user_namespaces", "0", 0)
	guardProc()
	enterRoot()
	must("set the host name", syscall.Sethostname([]byte(plan.Hostname[0])))
	raiseLoopback()
	limitResources()
	dropCapabilities()
	must("set no_new_privs", prctl(prSetNoNewPrivs, 1, 0))
	restrictFiles(plan.Scratch[1:])
	// Not even what our own parent inherited by mistake gets in (CVE-2024-21626).
	must("close descriptors", call(sysCloseRange, 3, ^uintptr(0), closeRangeCloexec))
	filterCalls(plan.Filter[0])

	for _, program := range plan.Programs {
		if err := syscall.Exec(program, plan.Argv, plan.Env); err != syscall.ENOENT && err != syscall.EACCES { //nolint:errorlint // a bare errno
			must("start "+program, err)
		}
	}
	must(NoProgram, syscall.ENOENT)
}

func readPlan() *Plan {
	data := make([]byte, 0, 32<<10)
	for {
		data = append(data, 0)[:len(data)]
		n, err := syscall.Read(PlanFD, data[len(data):cap(data)])
		must("read the plan", err)
		if n == 0 {
			return decode(string(data))
		}
		data = data[:len(data)+n]
	}
}

// becomeUser leaves the caller's identity, which for root is the host's root.
// Capabilities survive the change, because no id is root in this namespace.
func becomeUser() {
	if syscall.Getuid() != ID { // a plain user is mapped to it already, and may not drop groups
		must("drop groups", call(syscall.SYS_SETGROUPS, 0, 0))
	}
	must("set the group", call(syscall.SYS_SETRESGID, ID, ID, ID))
	must("set the user", call(syscall.SYS_SETRESUID, ID, ID, ID))
	must("tie life to the supervisor's", prctl(syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL), 0)) // a new user clears it
	syscall.Umask(0o022)
}

func raiseLoopback() {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	must("open a socket", err)
	request := struct {
		name  [16]byte
		flags uint16
		_     [22]byte
	}{name: [16]byte{'l', 'o'}, flags: syscall.IFF_UP}
	_, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(socket), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))
	must("bring loopback up", result(errno))
}

// limitResources covers what cgroups do not count.
func limitResources() {
	for _, limit := range []struct {
		resource int
		most     uint64
	}{
		{syscall.RLIMIT_CORE, 0},
		{syscall.RLIMIT_NOFILE, 4096},
		{rlimitSigpending, 4096},
		{rlimitNice, 0},
		{rlimitRtprio, 0},
	} {
		var now syscall.Rlimit
		must("read a resource limit", syscall.Getrlimit(limit.resource, &now))
		most := min(limit.most, now.Max)
		must("set a resource limit", syscall.Setrlimit(limit.resource, &syscall.Rlimit{Cur: most, Max: most}))
	}
}

// dropCapabilities empties all five sets. The ambient one goes with the permitted.
func dropCapabilities() {
	for capability := uintptr(0); ; capability++ {
		err := prctl(syscall.PR_CAPBSET_DROP, capability, 0)
		if err == syscall.EINVAL && capability > 0 { //nolint:errorlint // past the last one that this kernel knows
			break
		}
		must("drop the bounding set", err)
	}
	header, none := [2]uint32{capabilityVersion3}, [6]uint32{}
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0)
	must("drop capabilities", result(errno))
}

func filterCalls(filter string) {
	program := syscall.SockFprog{
		Len:    uint16(len(filter) / syscall.SizeofSockFilter),
		Filter: (*syscall.SockFilter)(unsafe.Pointer(unsafe.SliceData([]byte(filter)))),
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, seccompModeFilter, uintptr(unsafe.Pointer(&program)))
	must("load the system call filter", result(errno))
}

func must(step string, err error) {
	if err != nil {
		_, _ = syscall.Write(2, []byte(step+": "+err.Error()+"\n"))
		syscall.Exit(Failed)
	}
}
