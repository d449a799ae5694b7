// Package testenv tells tests what this machine can do. On a bare machine a
// missing part skips the test with the reason; in CI it fails the test.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Missing ends a test that needs something this machine lacks.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must provide what this test needs: "+format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not installed", name)
	}
	return path
}

// Setting returns a variable that points the test at a service or a file.
// What it describes completes the sentence "set NAME to …".
func Setting(t testing.TB, name, what string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(t, "set %s to %s", name, what)
	}
	return value
}

// Root ends a test that only root can run.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "needs root")
	}
}

// MicroVMCacheSetting names the folder in which all tests keep the microvm engine's read-only devices.
const MicroVMCacheSetting = "GLOVEBOX_TEST_MICROVM_CACHE"

// MicroVMCache returns that folder, on a machine that has QEMU.
func MicroVMCache(t testing.TB) string {
	t.Helper()
	Program(t, "qemu-system-x86_64")
	return Setting(t, MicroVMCacheSetting, "a folder with room for a copy of /usr, which the tests of the microvm engine share")
}
