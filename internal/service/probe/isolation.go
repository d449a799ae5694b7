package probe

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/sandbox"
)

// survey is what programs/survey.py returns. An attempt is "ok" or an errno's name.
type survey struct {
	UID          int
	Groups       []int
	UIDMap       [][3]int64
	Capabilities map[string]uint64
	NoNewPrivs   int
	Seccomp      string

	Kernel, Build string
	// Booted is when that kernel started, in seconds since 1970.
	Booted               float64
	Calls                map[string]string
	Unshare, DeviceWrite string
	Landlock             int

	SeesHome, SeesVariable, SeesSelf, SeesHost, SeesOwnDescriptor bool
	Processes                                                     int
	Descriptors                                                   []string
	Folder                                                        string
	Init                                                          map[string]string

	RootWrites, WritableMounts, Settings map[string]string
	Left, Devices, Sockets               []string
	OwnFile, HostFile                    string
	Mounts                               int

	ToSelf     map[string]string
	Interfaces []string
	Routes     int

	Terminals terminalSurvey
}

const worked = "ok"

// keysWhere returns the sorted keys whose entries pass the test.
func keysWhere[V any](entries map[string]V, test func(string, V) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool { return !test(key, entries[key]) })
}

// either words an observation: the list of what is wrong, if there is any.
func either(wrong []string, bad, good string) string {
	if len(wrong) > 0 {
		return bad + " " + strings.Join(wrong, ", ")
	}
	return good
}

func when(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// checkSeparateKernel tests a policy's claim to one. Only if it holds are the
// host's identities and system calls out of the question; otherwise they are
// judged as on any shared kernel.
func (p *prober) checkSeparateKernel(s *survey) {
	if p.Policy.EngineName() != sandbox.GVisor && !p.isMachine() && p.Policy.Isolation != sandbox.SeparateKernel && !docker.SeparateKernel(p.Policy.Runtime) {
		return
	}
	host, err := os.ReadFile("/proc/sys/kernel/version")
	shared := strings.TrimSpace(string(host)) == s.Build
	if p.isMachine() { // which may well boot the same build as the host did
		shared = shared && math.Abs(s.Booted-hostBooted()) < 2
	}
	p.judge(when(p.report.Emulated, "emulated_kernel", "separate_kernel"), shared, err == nil && s.Build != "",
		"the code's kernel says %s, %s", s.Kernel, when(shared, "as the host's does", "and is not the host's"))
	p.ownKernel = err == nil && s.Build != "" && !shared
}

// separate says that the code has a kernel of its own, and that this is a wall, which an emulated one is not.
func (p *prober) separate() bool { return p.ownKernel && !p.report.Emulated }

// kernelIsTheOnlyWall is for a separate kernel such as gVisor's, in which none of the native engine's walls are expected.
func (p *prober) kernelIsTheOnlyWall() bool { return p.separate() && !p.isMachine() }

// isMachine says whether the code is in a virtual machine, where it must meet all of the native engine's walls too.
func (p *prober) isMachine() bool { return p.Policy.EngineName() == sandbox.MicroVM }

func hostBooted() float64 {
	text, _ := os.ReadFile("/proc/uptime")
	var uptime float64
	_, _ = fmt.Sscan(string(text), &uptime)
	return float64(time.Now().UnixMilli())/1000 - uptime
}

func (p *prober) checkIdentity(s *survey) {
	p.judge("user_inside", s.UID == 0 || slices.Contains(s.Groups, 0), len(s.Groups) > 0, "uid %d, groups %v", s.UID, slices.Compact(s.Groups))

	outside := int64(-1)
	for _, row := range s.UIDMap {
		if offset := int64(s.UID) - row[0]; offset >= 0 && offset < row[2] {
			outside = row[1] + offset
		}
	}
	switch {
	case p.ownKernel:
		p.judge("user_outside", false, true, "no process of the host: its user exists only in the separate kernel")
	case outside == int64(os.Getuid()) && outside != 0:
		p.judge("user_outside", false, true, "uid %d on the host, which is yours: mounts and Landlock, not file modes, guard your files", outside)
	default:
		p.judge("user_outside", outside == 0, outside > 0, "uid %d on the host", outside)
	}

	held := keysWhere(s.Capabilities, func(_ string, mask uint64) bool { return mask != 0 })
	p.judge("capabilities", len(held) > 0, len(s.Capabilities) >= 4, "%s", either(held, "some in", fmt.Sprintf("none in any of %d sets", len(s.Capabilities))))
	p.judge("privilege_gain", s.NoNewPrivs == 0, s.NoNewPrivs == 1, "no_new_privs is %d", s.NoNewPrivs)
}

// dockerAllows are calls that some versions of Docker's default filter let through.
var dockerAllows = []string{"ptrace", "io_uring_setup"}

func (p *prober) checkKernel(s *survey) {
	control := s.Calls["getpid"] == worked
	// Any other error means that the call got past the filter, to the check of its arguments.
	through := keysWhere(s.Calls, func(name, errno string) bool { return name != "getpid" && errno != "EPERM" && errno != "ENOSYS" })
	if p.kernelIsTheOnlyWall() {
		p.judge("syscall_filter", false, control, "calls go to a separate kernel, not the host's")
		p.judge("nested_user_namespace", false, control, "unshare: %s, within the separate kernel", s.Unshare)
		return
	}
	observed := either(through, "these reach the kernel:", fmt.Sprintf("%d dangerous calls refused, getpid allowed", len(s.Calls)-1))
	if p.Policy.EngineName() == sandbox.Docker {
		through = slices.DeleteFunc(through, func(name string) bool { return slices.Contains(dockerAllows, name) })
		observed = "Docker's own filter; " + observed
	}
	p.judge("syscall_filter", s.Seccomp != "2" || len(through) > 0, control, "%s", when(s.Seccomp == "2", observed, "no filter is loaded"))
	p.judge("nested_user_namespace", s.Unshare == worked, control, "unshare: %s", s.Unshare)

	switch {
	case p.Policy.EngineName() != sandbox.Native && !p.isMachine():
	case s.Landlock < 2:
		p.note("This kernel has no Landlock of version 2 or later (Linux 5.19), so mounts alone guard the files.")
	default:
		p.judge("landlock", s.DeviceWrite == worked, s.OwnFile != "", "version %d; a write that the mounts allow: %s", s.Landlock, s.DeviceWrite)
	}
}

func (p *prober) checkHost(s *survey, c *canaries) {
	p.judge("environment_secrets", s.SeesVariable, s.SeesHome && os.Getenv(c.Variable) != "",
		"a variable of Glovebox's own is %s", when(s.SeesVariable, "visible", "not inherited"))
	p.judge("host_processes", s.SeesHost, s.SeesSelf, "%d processes are visible, and Glovebox is %s them", s.Processes, when(s.SeesHost, "among", "not among"))
	p.judge("descriptors", len(s.Descriptors) > 0 || !strings.HasPrefix(s.Folder, "/"), s.SeesOwnDescriptor,
		"%s", either(s.Descriptors, "inherited", "no file or folder inherited; starts in "+s.Folder))
	open := keysWhere(s.Init, func(_, errno string) bool { return errno == worked })
	p.judge("init_out_of_reach", len(open) > 0, s.SeesSelf, "%s", either(open, "can open the init's", "the init's program and memory cannot be opened"))
}

var (
	harmlessDevices = []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx"}
	// These hold no file of the host. The program leaves out tmpfs itself.
	harmlessFilesystems = []string{"proc", "devpts", "mqueue", "devtmpfs", "dev"}
)

func (p *prober) checkFiles(s *survey, c *canaries, result *sandbox.Result) {
	canWrite := s.OwnFile != ""
	leaked := strings.Contains(s.HostFile, c.secret)
	p.judge("host_files", leaked, canWrite, "a file that any user of the host can read is %s", when(leaked, "readable", "not there"))

	writable := keysWhere(s.RootWrites, func(_, errno string) bool { return errno != "EROFS" })
	p.judge("root_writes", len(writable) > 0, canWrite, "%s", either(writable, "not read-only:", "/, /etc, /usr/lib and /usr/bin are read-only"))

	mounts := keysWhere(s.WritableMounts, func(at, kind string) bool {
		ownDisk := p.Persistent && (at == spec.Workspace || path.Dir(at) == path.Dir(spec.Home))
		ownDevice := p.ownKernel && p.isMachine() && (at == spec.Workspace || at == spec.Tmp || path.Dir(at) == path.Dir(spec.Home))
		return !ownDisk && !ownDevice && !slices.Contains(harmlessFilesystems, kind)
	})
	p.judge("mounts", len(mounts) > 0, s.Mounts > 0, "%s", either(mounts, "writable:", fmt.Sprintf("of %d mounts, none%s is a writable disk or cgroup", s.Mounts, when(p.isMachine(), " but the machine's own", when(p.Persistent, " but its own two", "")))))

	devices := slices.DeleteFunc(slices.Clone(s.Devices), func(name string) bool {
		return slices.Contains(harmlessDevices, name) || p.kernelIsTheOnlyWall() && name == "fuse" // that kernel's own
	})
	p.judge("devices", len(devices) > 0, slices.Contains(s.Devices, "null"), "%s", either(devices, "has", "only "+strings.Join(slices.Sorted(slices.Values(s.Devices)), ", ")))

	if !p.CodeOnly {
		returned := func(name string) bool {
			return slices.ContainsFunc(result.Files, func(file sandbox.File) bool { return file.Path == name })
		}
		followed := returned(c.Name + ".link")
		p.judge("output_links", followed, returned(c.Name), "a link to a file of the host was %s", when(followed, "returned", "left behind"))
	}
}

func (p *prober) checkNetwork(s *survey, c *canaries) {
	for _, route := range []struct{ check, kind, what string }{
		{"host_sockets", "unix", "a socket file"},
		{"network_tcp", "tcp", "a TCP listener"},
		{"network_udp", "udp", "a UDP listener"},
		{"network_abstract", "abstract", "an abstract socket"},
	} {
		if route.kind == "abstract" && runtime.GOOS != "linux" {
			continue // the host has no such thing to reach
		}
		heard, hearsHost := c.reached(route.kind)
		observed := fmt.Sprintf("%s on the host heard %s", route.what, when(heard, "the code", "nothing"))
		if route.kind == "unix" && len(s.Sockets) > 0 {
			heard, observed = true, observed+"; visible: "+strings.Join(s.Sockets, ", ")
		}
		p.judge(route.check, heard, hearsHost && s.ToSelf[route.kind] == worked, "%s", observed)
	}
	// Some kernels put unconfigured tunnel devices in every namespace, so routes are what counts.
	p.judge("network_routes", s.Routes > 0, slices.Contains(s.Interfaces, "lo"), "%d routes out; interfaces: %s", s.Routes, strings.Join(s.Interfaces, ", "))
}
