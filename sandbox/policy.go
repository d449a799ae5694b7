package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"runtime"
	"time"
)

// Policy says what a run may reach and use. The zero value denies everything,
// time and memory included, so start from Standard or Strict.
type Policy struct {
	// Engine is Native, GVisor or Docker. Empty means Native on Linux and Docker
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
	// "*", each with an optional ":port". Empty means no network at all.
	Allow []string `json:"allow,omitempty"`
	// Secrets are added to requests by the proxy. Their hosts are allowed.
	Secrets []Secret `json:"secrets,omitempty"`
	// Install lets a request name requirements.
	Install bool `json:"install,omitempty"`
	// Packages are requirements that every Python run gets, whatever Install says.
	Packages []string `json:"packages,omitempty"`
}

// The engines.
const (
	Native = "native"
	GVisor = "gvisor"
	Docker = "docker"
)

// Isolation is how much stands between the code and the host's kernel.
type Isolation string

// The isolation levels, lowest first. The empty level is SharedKernel.
const (
	SharedKernel   Isolation = "shared-kernel"
	SeparateKernel Isolation = "separate-kernel"
)

// Limits bound one run. Sizes are in bytes.
type Limits struct {
	// Memory caps memory in use, scratch files included. There is no swap.
	Memory int64   `json:"memory_bytes"`
	CPUs   float64 `json:"cpus"`
	// Processes counts threads too.
	Processes int `json:"processes"`
	// Scratch caps the writable folders, which also hold the input files.
	Scratch int64         `json:"scratch_bytes"`
	Timeout time.Duration `json:"timeout_ns"`
	// Stdout and Stderr cap what a Result keeps: the head and the tail.
	Stdout int `json:"stdout_bytes"`
	Stderr int `json:"stderr_bytes"`
	// Input caps the total size of the input files.
	Input int64 `json:"input_bytes"`
	// Output and OutputFiles cap the total size and the count of output files.
	Output      int64 `json:"output_bytes"`
	OutputFiles int   `json:"output_files"`
}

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
