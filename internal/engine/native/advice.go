//go:build linux

package native

import (
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
)

// host is what decides whether the native engine can start here.
type host struct {
	binary, kernel          string
	uid                     int
	python, container       bool
	appArmor, idsShort      bool
	maxNamespaces, anyClone string
	unified, systemd        bool
	// delegated lists the controllers of the user's own systemd, if it runs.
	delegated []string
}

func exists(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { _, err := os.Stat(path); return err == nil })
}

// Advise lists the likely causes of a refusal on this host. Some settings
// look the same once fixed, so ask only after a sandbox has failed to start.
func Advise() []engine.Advice {
	binary, _ := os.Executable()
	uid := os.Geteuid()
	delegated, _ := os.ReadFile(fmt.Sprintf("/sys/fs/cgroup/user.slice/user-%d.slice/user@%[1]d.service/cgroup.controllers", uid))
	return host{
		binary: binary, kernel: sysctl("kernel/osrelease"), uid: uid,
		python: exists("/usr/bin/python3", "/usr/local/bin/python3"), container: exists("/.dockerenv", "/run/.containerenv"),
		appArmor: appArmorRestricts(), idsShort: idsAreShort(),
		maxNamespaces: sysctl("user/max_user_namespaces"), anyClone: sysctl("kernel/unprivileged_userns_clone"),
		unified: cgroup.Unified(), systemd: exists("/run/systemd/system"), delegated: strings.Fields(string(delegated)),
	}.advise()
}

func (h host) advise() (advice []engine.Advice) {
	add := func(applies bool, lack, commands string) {
		if applies {
			advice = append(advice, engine.Advice{Lack: lack, Commands: commands})
		}
	}
	setting := func(name, value string) string {
		return fmt.Sprintf("echo '%s=%s' | sudo tee -a /etc/sysctl.d/60-glovebox.conf\nsudo sysctl --system", name, value)
	}
	version := make([]int, 2)
	_, _ = fmt.Sscanf(h.kernel, "%d.%d", &version[0], &version[1])
	plain := h.uid != 0

	add(slices.Compare(version, []int{5, 12}) < 0, "Linux 5.12 or later; this is "+h.kernel, "# Upgrade the kernel, or pass --engine docker.")
	add(!h.python, "Python in /usr/bin or /usr/local/bin; one in a home folder is not shown to sandboxes", "sudo apt install python3")
	add(h.maxNamespaces == "0", "user namespaces, which are switched off", setting("user.max_user_namespaces", "15000"))
	add(plain && h.anyClone == "0", "user namespaces for plain users", setting("kernel.unprivileged_userns_clone", "1"))
	add(h.appArmor, "an AppArmor profile that lets this binary use user namespaces", h.appArmorCommands())
	add(h.idsShort, "spare user ids, which root in this container does not have", "# Run Glovebox as a plain user.")
	add(plain && !h.unified, "cgroups that a plain user may make; this host has cgroup v1",
		"# Run Glovebox as root, or boot with this on the kernel's command line:\n# systemd.unified_cgroup_hierarchy=1")
	add(h.unified && !h.systemd, "a cgroup of its own with the cpu, memory and pids controllers, and there is no systemd to ask for one",
		"# Have the service manager start Glovebox alone in a cgroup that its user owns.")
	if plain && h.unified && h.systemd {
		add(len(h.delegated) == 0, "a systemd for your user, which su and sudo do not start", fmt.Sprintf("sudo loginctl enable-linger %d", h.uid))
		add(len(h.delegated) > 0 && !slices.Contains(h.delegated, "cpu"), "the cpu controller, which systemd does not give to users here",
			"sudo mkdir -p /etc/systemd/system/user@.service.d\n"+
				"printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo tee /etc/systemd/system/user@.service.d/delegate.conf\n"+
				"sudo systemctl daemon-reload  # then log out and in")
	}
	add(h.container && len(advice) == 0, "the right to make namespaces and cgroups, which a container withholds by default",
		"# Run `glovebox serve` on the host, and call it from the container over HTTP.")
	return advice
}

func (h host) appArmorCommands() string {
	if strings.Contains(h.binary, "/go-build") || strings.ContainsAny(h.binary, "\n\r") {
		return "# A profile names one path, and `go run` has no fixed one. Build first, then ask again:\ngo build -o glovebox ./cmd/glovebox && ./glovebox setup"
	}
	name := fmt.Sprintf("glovebox-%08x", crc32.ChecksumIEEE([]byte(h.binary)))
	path := regexp.MustCompile(`[\\"*?\[\]{}^@]`).ReplaceAllString(h.binary, `\$0`)
	return fmt.Sprintf(`sudo tee /etc/apparmor.d/%[1]s <<'PROFILE'
abi <abi/4.0>,
include <tunables/global>
profile %[1]s "%[2]s" flags=(unconfined) {
  userns,
}
PROFILE
sudo apparmor_parser -r /etc/apparmor.d/%[1]s`, name, path)
}
