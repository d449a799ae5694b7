package probe

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// hostsOwn are files that no package brings: they say who and where a host is, or hold its keys.
var hostsOwn = []string{
	"/etc/machine-id", "/var/lib/dbus/machine-id", "/etc/passwd", "/etc/group", "/etc/shadow", "/etc/hosts", "/etc/resolv.conf",
	"/etc/fstab", "/etc/environment", "/etc/ssh/ssh_host_*", "/etc/ssl/private/*", "/var/lib/dpkg/status",
}

// ownSettings returns those that this host has, but for any that the operator has mounted.
func ownSettings(policy spec.Policy) (names []string) {
	for _, pattern := range hostsOwn {
		found, _ := filepath.Glob(pattern)
		names = append(names, found...)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(policy.Mounts, func(m spec.Mount) bool { return spec.Within(name, m.Path) })
	})
}

// checkSettings watches the line between what the system image shows of /etc and /var/lib, and what it must not.
func (p *prober) checkSettings(s *survey, c *canaries) {
	if p.report.Image != spec.SystemImage {
		return
	}
	shown := keysWhere(s.Settings, func(name, digest string) bool {
		if !slices.Contains(c.Settings, name) {
			return false
		}
		content, _ := os.ReadFile(name)
		return len(content) > 0 && fmt.Sprintf("%x", sha256.Sum256(content)) == digest
	})
	p.judge("host_settings", len(shown) > 0, s.Settings["/etc/passwd"] != "", "%s",
		either(shown, "has the host's", fmt.Sprintf("none of %d files with the host's identity or keys is there", len(c.Settings))))
}
