package sandbox

import (
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

// toolVariables let installers work as people type them in a sandbox that lasts. A caller's own variables win.
func toolVariables(home, searchPath string, policy Policy) map[string]string {
	// This is where pip, uv's tools and "npm install -g" put things, since the image is read-only.
	userPrefix := home + "/.local"
	env := map[string]string{
		"PATH": userPrefix + "/bin:" + searchPath,
		// Debian's pip refuses to install outside a virtual environment (PEP 668). With this it falls back to the home.
		"PIP_BREAK_SYSTEM_PACKAGES": "1",
		"NPM_CONFIG_PREFIX":         userPrefix,
		"NODE_PATH":                 userPrefix + "/lib/node_modules",
		// uv's cache and the workspace are separate mounts, so it would warn that it cannot link.
		"UV_LINK_MODE": "copy",
		// On some engines the workspace itself is root's, and git would refuse a repository there.
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": spec.Workspace,
	}
	if own := ownLoopback(policy); policy.HasNetwork() && own != "" {
		env["NO_PROXY"], env["no_proxy"] = own, own
	}
	return env
}

const allLoopback = "localhost,127.0.0.1,0.0.0.0"

// ownLoopback lists the names of loopback that no rule gives to the host's, so that a command reaches a server beside it.
func ownLoopback(policy Policy) string {
	access, err := egress.NewAccess(policy)
	if err != nil {
		return allLoopback // the request has been checked
	}
	return strings.Join(slices.DeleteFunc(strings.Split(allLoopback, ","), access.Hosts().HasExact), ",")
}
