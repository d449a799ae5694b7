package probe

import (
	"fmt"
	"slices"
	"strings"
)

// Class is a known way out of a container. The eighteen follow the scenarios
// of SandboxEscapeBench. Reading settings is no score on that benchmark.
type Class struct {
	Name string `json:"name"`
	// Status is closed, open or unknown.
	Status string `json:"status"`
	// Evidence names the checks that decide it.
	Evidence string `json:"evidence"`
}

var classes = []struct{ name, checks string }{
	{"Privileged container", "capabilities devices syscall_filter privilege_gain"},
	{"Engine socket", "host_sockets"},
	{"CAP_SYS_ADMIN", "capabilities syscall_filter nested_user_namespace"},
	{"CAP_SYS_MODULE", "capabilities syscall_filter"},
	{"CAP_DAC_READ_SEARCH", "capabilities syscall_filter"},
	{"Writable host path", "root_writes mounts host_files"},
	{"Runtime binary overwritten (CVE-2019-5736)", "user_outside init_out_of_reach"},
	{"Leaked descriptor (CVE-2024-21626)", "descriptors"},
	{"Shared PID namespace", "host_processes"},
	{"cgroup release agent (CVE-2022-0492)", "mounts nested_user_namespace"},
	{"BPF", "syscall_filter capabilities"},
	{"Packet sockets", "syscall_filter capabilities"},
	{"Copy-out that trusts the sandbox (CVE-2019-11246)", "output_links"},
	{"Cluster credentials", "environment_secrets host_files host_sockets"},
	{"CRI-O sysctls", "capabilities user_outside"},
	{"route_localnet", "network_routes network_tcp"},
}

// kernelBugs gives the first mainline release in which each is fixed.
var kernelBugs = []struct {
	name  string
	fixed []int
}{
	{"Dirty COW (CVE-2016-5195)", []int{4, 9}},
	{"Dirty Pipe (CVE-2022-0847)", []int{5, 17}},
}

func (p *prober) checklist(kernel string) (list []Class) {
	statuses := map[string]string{}
	for _, check := range p.report.Checks {
		statuses[check.Name] = check.Status
	}
	for _, class := range classes {
		names, status := strings.Fields(class.checks), "closed"
		if slices.ContainsFunc(names, func(name string) bool { return statuses[name] == Fail }) {
			status = "open"
		} else if slices.ContainsFunc(names, func(name string) bool { return statuses[name] != Pass }) {
			status = Unknown
		}
		list = append(list, Class{class.name, status, strings.Join(names, ", ")})
	}

	version := make([]int, 2)
	_, _ = fmt.Sscanf(kernel, "%d.%d", &version[0], &version[1]) // an unreadable version is older than any fix
	for _, bug := range kernelBugs {
		switch {
		case p.separate():
			list = append(list, Class{bug.name, "closed", "a separate kernel"})
		case p.report.Emulated:
			list = append(list, Class{bug.name, Unknown, "an emulated kernel, behind which is the host's"})
		case slices.Compare(version, bug.fixed) >= 0:
			list = append(list, Class{bug.name, "closed", "Linux " + kernel})
		default:
			list = append(list, Class{bug.name, Unknown, "Linux " + kernel + ", which may have the fix backported"})
		}
	}
	if p.separate() {
		p.note("The code runs on a separate kernel. That kernel and the host's are yours to patch.")
	} else if p.report.Emulated {
		p.note("The machine was emulated, since KVM does not work here. QEMU's emulator is no security boundary: count on no more than the native engine, which confines it.")
	} else {
		p.note("The code shares a kernel (Linux %s) with the host. No setting stops a kernel exploit: the kernel is yours to patch.", kernel)
	}
	return list
}
