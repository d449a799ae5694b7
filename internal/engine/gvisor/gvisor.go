// Package gvisor runs sandboxes on gVisor's kernel, by calling runsc with an OCI
// bundle. The code's system calls go to that kernel, which is itself confined.
package gvisor

import "strings"

// HostProcesses returns the host's process limit for a sandbox that may have n.
//
// The limit that the code meets is RLIMIT_NPROC, which gVisor enforces with
// EAGAIN. The host counts gVisor's own threads too, about seven for each process
// inside, and gVisor dies when it is denied one. So this is only a backstop.
func HostProcesses(n int) int { return 16*n + 256 }

// LacksProgram reports whether runsc's last words say that it found no such program to start.
func LacksProgram(said, program string) bool {
	return strings.Contains(said, "error finding executable") || strings.Contains(said, "failed to load "+program+": no such file")
}
