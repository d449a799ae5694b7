// Package spec holds the plain data that every layer shares: what a run may do,
// what came of it, and what a sandbox is made of. It starts and stores nothing.
// Package sandbox offers the public part under the same names.
package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Policy says what a run may reach and use. The zero value denies everything,
// time and memory included, so start from Standard or Strict.
type Policy struct {
	// Engine is Native, GVisor, Docker or MicroVM. Empty means Native on Linux and Docker
	// elsewhere. An engine that cannot start is never replaced by another.
	Engine string `json:"engine,omitempty"`
	// Runtime names the OCI runtime that the Docker engine asks its daemon for.
	Runtime string `json:"runtime,omitempty"`
	// Image is "system", an OCI reference or the path of an image archive. Empty
	// means "system", or python:3.12-slim under Docker. It must hold python3.
	Image string `json:"image,omitempty"`
	// Isolation is the lowest level that the engine must give.
	Isolation Isolation `json:"isolation,omitempty"`
	Limits    Limits    `json:"limits"`
	// Allow lists the hosts that the run's proxy serves: "host", "*.domain" or
	// "*", each with an optional ":port", or a preset such as "@pypi". Empty means no network at all.
	// A rule may also name methods and a path, as in "GET,POST host/v1/**".
	Allow []string `json:"allow,omitempty"`
	// Ask lists the requests that wait for a person, and Deny those that are never sent. Deny beats Ask, which beats Allow.
	Ask  []string `json:"ask,omitempty"`
	Deny []string `json:"deny,omitempty"`
	// Secrets are added to requests by the proxy. Their hosts are allowed, unless Allow names methods or a path for them.
	Secrets []Secret `json:"secrets,omitempty"`
	// Install lets a request name requirements.
	Install bool `json:"install,omitempty"`
	// Packages are requirements that every Python run gets, whatever Install says.
	Packages []string `json:"packages,omitempty"`
	// Mounts show more of the host than the image does. The bin folder of each joins the PATH.
	Mounts []Mount `json:"mounts,omitempty"`
}

// Mount lends a sandbox a file or a folder of the host, read-only. Both paths are absolute.
type Mount struct {
	Source string `json:"source"`
	// Path is where the sandbox sees it.
	Path string `json:"path"`
}

// The engines.
const (
	Native  = "native"
	GVisor  = "gvisor"
	Docker  = "docker"
	MicroVM = "microvm"
)

// Isolation is how much stands between the code and the host's kernel.
type Isolation string

// The isolation levels, lowest first. The empty level is SharedKernel.
const (
	SharedKernel   Isolation = "shared-kernel"
	SeparateKernel Isolation = "separate-kernel"
)

// Secret is a value that the code can use without seeing it. The variable Name
// holds a placeholder, which the proxy swaps for Value in headers sent to Host.
type Secret struct {
	Name string `json:"name"`
	// Host is one exact host, with an optional ":port".
	Host  string `json:"host"`
	Value string `json:"-"`
	// PlainHTTP lets the value travel without TLS to a host that is not loopback.
	PlainHTTP bool `json:"plain_http,omitempty"`
}

const mib = 1 << 20

// Standard returns the default policy: room for data analysis, installs from
// the configured index, and no network.
func Standard() Policy {
	return Policy{Install: true, Limits: Limits{
		Memory: 512 * mib, CPUs: 1, Processes: 256, Scratch: 256 * mib, Timeout: 60 * time.Second,
		Stdout: mib, Stderr: mib, Input: 256 * mib, Output: 128 * mib, OutputFiles: 1000,
	}}
}

// Strict returns a policy with small limits, no installs and no network.
func Strict() Policy {
	return Policy{Limits: Limits{
		Memory: 256 * mib, CPUs: 0.5, Processes: 64, Scratch: 16 * mib, Timeout: 10 * time.Second,
		Stdout: 10_000, Stderr: 2_000, Input: 16 * mib, Output: 16 * mib, OutputFiles: 100,
	}}
}

// Digest identifies the policy as "sha256:…". The values of secrets are no part of it.
func (p Policy) Digest() string {
	p.Engine = p.EngineName()
	text, _ := json.Marshal(p) // fails only on a CPU count that is not finite, which no run accepts
	sum := sha256.Sum256(text)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Bare returns a policy with the same walls and limits, and no network, packages or mounts.
func Bare(p Policy) Policy {
	p.Allow, p.Ask, p.Deny, p.Secrets, p.Packages, p.Mounts = nil, nil, nil, nil, nil, nil
	return p
}

// ProxyPort is where the proxy listens inside a sandbox that has a network.
const ProxyPort = "3128"

// HasNetwork says whether any request can leave, if only with a person's yes.
func (p Policy) HasNetwork() bool { return len(p.Allow)+len(p.Ask)+len(p.Secrets) > 0 }

// EngineName returns Engine, or this platform's default when it is empty.
func (p Policy) EngineName() string {
	switch {
	case p.Engine != "":
		return p.Engine
	case runtime.GOOS == "linux":
		return Native
	default:
		return Docker
	}
}

// CheckPolicy returns a *RequestError if a limit, or the choice of engine and image, makes no sense.
// The packages that act on the policy's hosts and packages check those.
func CheckPolicy(p Policy) error { return cmp.Or(p.Limits.check(), CheckEngine(p), p.checkMounts()) }

const maxMounts = 32

// Within says whether a clean path with forward slashes is a folder, or lies below it.
func Within(name, folder string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}

func (p Policy) checkMounts() error {
	if len(p.Mounts) > maxMounts {
		return Invalid("mounts", "there are %d, and the limit is %d", len(p.Mounts), maxMounts)
	}
	for i, m := range p.Mounts {
		covers := func(folder string) bool { return Within(folder, m.Path) }
		overlaps := func(folder string) bool { return covers(folder) || Within(m.Path, folder) }
		switch {
		case !filepath.IsAbs(m.Source) || !path.IsAbs(m.Path) || path.Clean(m.Path) != m.Path || strings.ContainsRune(m.Source+m.Path, 0):
			return Invalid("mounts", "%.200q and %.200q must both be absolute paths", m.Source, m.Path)
		case slices.ContainsFunc([]string{Workspace, Home, Tmp}, covers) || slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/glovebox"}, overlaps):
			return Invalid("mounts", "%.200q would cover a folder of the sandbox's own; name another place, as in PATH:/mnt/data", m.Path)
		case slices.ContainsFunc(p.Mounts[:i], func(other Mount) bool { return overlaps(other.Path) }):
			return Invalid("mounts", "%.200q is at, above or below another mount", m.Path)
		}
	}
	return nil
}

// CheckEngine is the part of CheckPolicy that needs no limits.
func CheckEngine(p Policy) error {
	switch name := p.EngineName(); {
	case !slices.Contains([]string{Native, GVisor, Docker, MicroVM}, name):
		return Invalid("engine", "%.40q is none of native, gvisor, docker and microvm", name)
	case p.Isolation != "" && p.Isolation != SharedKernel && p.Isolation != SeparateKernel:
		return Invalid("isolation", "%.40q is neither shared-kernel nor separate-kernel", p.Isolation)
	case p.Runtime != "" && name != Docker:
		return Invalid("runtime", "is for the docker engine, and this is %s", name)
	case p.Image == SystemImage && name == Docker:
		return Invalid("image", "the docker engine cannot show this host's files; name an OCI image")
	}
	return nil
}

// Restriction takes away from the network of a sandbox that is up. It can allow nothing that its policy does not.
type Restriction struct {
	// Only, unless it is nil, names the hosts that are left. Each is HOST or *.DOMAIN, with an optional :PORT.
	Only []string `json:"only,omitzero"`
	// Deny names hosts in the same way, or addresses and CIDR ranges, which also hold for the names that resolve to them.
	Deny []string `json:"deny,omitempty"`
}
