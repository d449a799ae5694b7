package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// RunAs runs this binary's tests that match a pattern again, as a plain user in these v1 cgroups.
func RunAs(t *testing.T, user int, cgroups []string, pattern string) {
	t.Helper()
	Root(t)
	// By its descriptor, since the user may not enter the folder that holds it.
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	const script = `user=$1 pattern=$2; shift 2
		for group; do echo $$ >"$group/tasks"; done
		exec setpriv --reuid "$user" --regid "$user" --clear-groups /proc/self/fd/3 -test.v -test.run "$pattern"`
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh", fmt.Sprint(user), pattern}, cgroups...)...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", append(os.Environ(), "TMPDIR=/tmp"), []*os.File{self}
	if said, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(said, []byte("--- PASS")) {
		t.Errorf("as a plain user: %v\n%s", err, said)
	}
}
