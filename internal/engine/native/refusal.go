//go:build linux

package native

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/native/child"
	"github.com/glovebox/glovebox/internal/engine/overlay"
	"github.com/glovebox/glovebox/internal/spec"
)

func sysctl(name string) string {
	text, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(text))
}

func appArmorRestricts() bool {
	return os.Geteuid() != 0 && sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1"
}

// idsAreShort reports whether root here is a container's, which owns too few ids to give sandboxes their own.
func idsAreShort() bool {
	ids, _ := os.ReadFile("/proc/self/uid_map")
	return os.Geteuid() == 0 && !strings.Contains(string(ids), "4294967295")
}

func refuseNamespaces(errno syscall.Errno) error {
	cause := fmt.Sprintf("this host does not let Glovebox create user namespaces (%v)", errno)
	switch {
	case errno == syscall.EAGAIN || errno == syscall.ENOMEM || errno == syscall.EMFILE || errno == syscall.ENFILE:
		return fmt.Errorf("starting a sandbox: %w", errno)
	case errno == syscall.ENOSYS || errno == syscall.EINVAL && !idsAreShort():
		cause = fmt.Sprintf("this kernel, or a system call filter around Glovebox, does not offer clone3 with namespaces (%v)", errno)
	case errno == syscall.ENOSPC:
		cause = "this host allows no more user namespaces (user.max_user_namespaces)"
	case appArmorRestricts():
		cause = "AppArmor keeps this binary from using user namespaces"
	case idsAreShort():
		return &spec.RefusedError{Cause: "root in this container has no spare user ids to give a sandbox", Fix: "run Glovebox as a plain user"}
	}
	return &spec.RefusedError{Cause: cause, Fix: engine.FixSetup}
}

// ExitError is a failure of no known cause.
type ExitError struct {
	// Said is the last line of the standard error.
	Said string
}

func (e *ExitError) Error() string { return "the sandbox did not start: " + e.Said }

// explain turns the child's last words into a refusal, where they have a known cause.
func explain(launch engine.Spec) func(string) error {
	return func(said string) error {
		step, errno := child.Failure(said)
		if errno != 0 {
			said = step + ": " + errno.Error()
		}
		denied := errno == syscall.EPERM || errno == syscall.EACCES
		switch {
		case step == child.NoProgram:
			return engine.NoProgramError{RefusedError: &spec.RefusedError{
				Cause: fmt.Sprintf("the image %s has no %s", launch.Image.Name, launch.Argv[0]),
				Fix:   "install it with the system's package manager, or name an image that has it with --image",
			}}
		case strings.HasPrefix(step, child.Lend):
			return &spec.RefusedError{
				Cause: "the folder cannot be shown through an overlay, which keeps the host's sockets out of reach (" + said + ")",
				Fix:   "name a folder with no other filesystem mounted below it, or use --engine gvisor",
			}
		case strings.HasPrefix(step, child.Overlay):
			return overlay.Refusal(strings.TrimPrefix(step, child.Overlay), errno.Error())
		case denied && appArmorRestricts():
			return refuseNamespaces(syscall.EPERM)
		case denied:
			return &spec.RefusedError{Cause: "this host denied a step of building the sandbox (" + said + ")", Fix: engine.FixSetup}
		case errno == syscall.ENOSYS:
			return &spec.RefusedError{Cause: "this kernel lacks a call that the sandbox needs (" + said + ")", Fix: "use Linux 5.12 or later, or --engine docker"}
		}
		return &ExitError{said}
	}
}
