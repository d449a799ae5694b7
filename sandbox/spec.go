package sandbox

import "github.com/glovebox/glovebox/internal/spec"

// The plain data is defined in package spec, so that the record can hold it
// without depending on the engines. That package documents each field.
type (
	// Policy says what a run may reach and use. The zero value denies everything,
	// time and memory included, so start from Standard or Strict.
	Policy = spec.Policy
	// Limits bound one run. Sizes are in bytes.
	Limits = spec.Limits
	// Isolation is how much stands between the code and the host's kernel.
	Isolation = spec.Isolation
	// Secret is a value that the code can use without seeing it.
	Secret = spec.Secret
	// Network says how the proxy of each run and each install reaches the outside.
	Network = spec.Network
	// Index says where packages come from, and what installs may use.
	Index = spec.Index
	// PinnedIndex is the only source of some packages.
	PinnedIndex = spec.PinnedIndex

	// Terminal asks for a pseudo-terminal.
	Terminal = spec.Terminal
	// WindowSize is the size of a terminal, in characters.
	WindowSize = spec.WindowSize

	// File is an input or an output.
	File = spec.File
	// Mode is a file's permissions.
	Mode = spec.Mode
	// Mount lends a sandbox a file or a folder of the host, read-only.
	Mount = spec.Mount
	// Project shows a folder of the host as the workspace, copy-on-write.
	Project = spec.Project
	// Result is how a run ended. All that came from the code is untrusted text.
	Result = spec.Result
	// Status is the state of a run.
	Status = spec.Status
	// Display is a Jupyter MIME bundle. Raster images are in base64.
	Display = spec.Display
	// Exception is an uncaught error, with the code's own line numbers.
	Exception = spec.Exception
	// Install is what the installer did for a run.
	Install = spec.Install
	// Package is a resolved requirement.
	Package = spec.Package
	// PackageChange is a package whose version differs from the last install's.
	PackageChange = spec.PackageChange
	// Restriction takes away from the network of a sandbox that is up.
	Restriction = spec.Restriction
	// Connection is a decision of the run's proxy.
	Connection = spec.Connection
	// HTTPRequest is a request that the proxy has read, and what became of it.
	HTTPRequest = spec.HTTPRequest
	// Decision is what the rules or a person said of a request.
	Decision = spec.Decision
	// Gate puts the requests that match a policy's Ask to a person.
	Gate = spec.Gate
	// HeldRequest is all of a request that waits for a person.
	HeldRequest = spec.HeldRequest
	// Header is one line of its head.
	Header = spec.Header
	// Answer is what came of a Gate's question.
	Answer = spec.Answer
	// More is a reviewer's yes to further requests like one that they approved.
	More = spec.More
	// Outcome says whether a held request reached its host.
	Outcome = spec.Outcome
	// Usage is measured by the kernel and the supervisor.
	Usage = spec.Usage
	// Provenance says what a run stood on.
	Provenance = spec.Provenance

	// RequestError says that a request or its policy is malformed or past a limit.
	RequestError = spec.RequestError
	// MicroVMSettings are those of the microvm engine.
	MicroVMSettings = spec.MicroVMSettings
	// RefusedError says that this host cannot give the sandbox that the policy asks for.
	RefusedError = spec.RefusedError
)

// The engines.
const (
	Native  = spec.Native
	GVisor  = spec.GVisor
	Docker  = spec.Docker
	MicroVM = spec.MicroVM
)

// The isolation levels, lowest first. The empty level is SharedKernel.
const (
	SharedKernel   = spec.SharedKernel
	SeparateKernel = spec.SeparateKernel
)

// The states that a Runner reports.
const (
	StatusOK            = spec.StatusOK
	StatusError         = spec.StatusError
	StatusTimeout       = spec.StatusTimeout
	StatusOutOfMemory   = spec.StatusOutOfMemory
	StatusInstallFailed = spec.StatusInstallFailed
	StatusCanceled      = spec.StatusCanceled
)

// The further states of a run in a record.
const (
	StatusInterrupted = spec.StatusInterrupted
	StatusQueued      = spec.StatusQueued
	StatusRunning     = spec.StatusRunning
	StatusPending     = spec.StatusPending
	StatusRefused     = spec.StatusRefused
)

// Standard returns the default policy: room for data analysis, installs from
// the configured index, and no network.
func Standard() Policy { return spec.Standard() }

// Strict returns a policy with small limits, no installs and no network.
func Strict() Policy { return spec.Strict() }

// The decisions about a request.
const (
	Allowed  = spec.Allowed
	Denied   = spec.Denied
	Approved = spec.Approved
	Edited   = spec.Edited
	Refused  = spec.Refused
	Expired  = spec.Expired
)

// The outcomes of a held request.
const (
	Sent      = spec.Sent
	NotSent   = spec.NotSent
	MaybeSent = spec.MaybeSent
)
