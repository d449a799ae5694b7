package spec

import (
	"encoding/json"
	"time"
)

// Result is how a run ended. All that came from the code is untrusted text.
type Result struct {
	// ID is left empty for whoever keeps a record of the run.
	ID     string `json:"id"`
	Status Status `json:"status"`
	// ExitCode is the code's own, 128+n after signal n, 124 after a timeout, 137
	// when out of memory, 130 when canceled and 125 when the code never ran.
	ExitCode int `json:"exit_code"`
	// Stdout and Stderr are valid UTF-8. Truncated says that either was cut.
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated"`
	// Value is what main(params) returned.
	Value    json.RawMessage `json:"result"`
	Displays []Display       `json:"displays"`
	// Error is the exception that ended the code.
	Error *Exception `json:"error"`
	// Files are the new and changed files of /workspace.
	Files []File `json:"files"`
	// Entries are its new and changed links, none of which leads out of it, and its new folders that are empty or private.
	Entries []File       `json:"entries,omitempty"`
	Install *Install     `json:"install"`
	Network []Connection `json:"network"`
	// Requests are those to the hosts that have a secret, or a rule about methods, paths or asking.
	Requests []HTTPRequest `json:"requests,omitempty"`
	Usage    Usage         `json:"usage"`
	Sandbox  Provenance    `json:"sandbox"`
	// LimitsReached names the limits that the run hit: "timeout", "memory",
	// "processes", "scratch", "disk", "output" and "output_files".
	LimitsReached []string `json:"limits_reached,omitempty"`
	// Warnings are Glovebox's own notes, such as outputs that were left behind.
	Warnings []string `json:"warnings,omitempty"`
}

// Status is the state of a run.
type Status string

// The states that a Runner reports.
const (
	StatusOK            Status = "ok"
	StatusError         Status = "error"
	StatusTimeout       Status = "timeout"
	StatusOutOfMemory   Status = "out_of_memory"
	StatusInstallFailed Status = "install_failed"
	StatusCanceled      Status = "canceled"
)

// The further states of a run in a record.
const (
	StatusInterrupted Status = "interrupted"
	StatusQueued      Status = "queued"
	StatusRunning     Status = "running"
	StatusPending     Status = "pending"
	StatusRefused     Status = "refused"
)

// Display is a Jupyter MIME bundle. Raster images are in base64.
type Display map[string]string

// Exception is an uncaught error, with the code's own line numbers.
type Exception struct {
	Type      string `json:"type"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// Install is what the installer did for a run.
type Install struct {
	Tool     string    `json:"tool"`
	Cached   bool      `json:"cached"`
	Log      string    `json:"log"`
	Packages []Package `json:"packages"`
	// Changes lists what differs since the same requirements were last resolved.
	Changes []PackageChange `json:"changes,omitempty"`
	// Network holds the decisions of the install's own proxy.
	Network []Connection `json:"network,omitempty"`
}

// Package is a resolved requirement.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// PackageChange has no From for a new package and no To for one that is gone.
type PackageChange struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Connection is a decision of the run's proxy.
type Connection struct {
	Host    string `json:"host"`
	Port    int    `json:"port"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason,omitempty"`
	// Rule is the rule that allowed the connection or, after a denial, one that would.
	Rule string `json:"rule,omitempty"`
	// Count is how often the same decision was made.
	Count int `json:"count,omitempty"`
}

// Usage is measured by the kernel and the supervisor.
type Usage struct {
	WallMS int64 `json:"wall_ms"`
	CPUMS  int64 `json:"cpu_ms"`
	// MemoryBytes is the sandbox's peak, interpreter included.
	MemoryBytes int64 `json:"memory_bytes"`
}

// Provenance says what a run stood on.
type Provenance struct {
	Engine string `json:"engine"`
	Image  string `json:"image"`
	// ImageCreated is when an OCI image says that it was built.
	ImageCreated time.Time `json:"image_created,omitzero"`
	// Policy is the policy's digest.
	Policy string `json:"policy"`
	// Layer is the digest of the sealed packages' content, if there are any.
	Layer string `json:"layer,omitempty"`
	// Pooled says that the sandbox had been started ahead of the request.
	Pooled bool `json:"pooled,omitempty"`
	// Emulated says that the microvm engine ran without KVM, which is no security boundary.
	Emulated bool `json:"emulated,omitempty"`
}
