package spec

import "time"

// Network says how the proxy of each run and each install reaches the outside.
// It allows nothing by itself: that takes Policy.Allow.
type Network struct {
	// Upstream is the URL of a proxy that all connections go through, with its
	// user and password if it needs them. The environment is never consulted.
	Upstream string
	// Direct lists the hosts that are reached without Upstream.
	Direct []string
	// CAFiles are PEM files of roots to trust beside the system's.
	CAFiles []string
	// PlainHTTP lists the hosts that may get a secret without TLS. Loopback always may.
	PlainHTTP []string
	// MaxConnections caps the connections that one run makes. Zero means 10,000.
	MaxConnections int
	// MaxBytes caps what one run sends and receives. Zero means 1 GiB, and for an install twice Index.Memory.
	MaxBytes int64
}

// Index says where packages come from, and what installs may use.
type Index struct {
	// URL is a PEP 503 index. Empty means PyPI. A user and password in it stay
	// in the proxy: the installer never sees them.
	URL string
	// Installer is "uv", "pip", or "pip-wheel" for the index's own pip. Empty
	// means the first of those that the host or the image has.
	Installer string
	// MaxAge is how long unpinned requirements keep their versions. Zero means a day.
	MaxAge time.Duration
	// CacheSize caps all sealed layers together, in bytes. Zero means 5 GiB.
	CacheSize int64
	// Timeout and Memory bound one install, whose files count as memory. Zero
	// means five minutes and 2 GiB.
	Timeout time.Duration
	Memory  int64
}

// PinnedIndex is the only source of some packages, in place of the Index.
type PinnedIndex struct {
	// URL is as an Index's.
	URL string
	// Packages are names. What they depend on still comes from the Index.
	Packages []string
}

// MicroVMSettings are those of the microvm engine.
type MicroVMSettings struct {
	// Kernel is the file that each machine boots. Empty means the newest in /boot.
	Kernel string
	// Emulate lets QEMU emulate the processor where KVM does not work. That is slow, and no
	// security boundary, so it never meets SeparateKernel.
	Emulate bool
}
