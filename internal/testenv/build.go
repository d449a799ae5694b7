package testenv

import (
	"crypto/rand"
	"os"
	"os/exec"
	"testing"
)

// BuildStatic builds a Go package as a static program, and returns a folder that holds only that.
func BuildStatic(t testing.TB, pkg string) string {
	t.Helper()
	folder := t.TempDir()
	// The build id keeps an image of this program apart from that of a test that runs beside this one.
	build := exec.Command(Program(t, "go"), "build", "-ldflags=-s -buildid="+rand.Text(), "-o", folder, pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return folder
}
