package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

// DelegatedGroups hands a user cgroups below this process's own, which root can do on v1. On v2 that takes systemd, which the guest checks have.
func DelegatedGroups(t *testing.T, user int) []string {
	t.Helper()
	Root(t)
	var groups []string
	own, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if first, _, _ := strings.Cut(fields[1], ","); slices.Contains([]string{"memory", "pids", "cpu", "cpuacct", "freezer"}, first) {
			group := filepath.Join("/sys/fs/cgroup", first, fields[2], fmt.Sprint("plain-user-", os.Getpid()))
			if err := errors.Join(os.Mkdir(group, 0o755), os.Chown(group, user, user), os.Chown(group+"/tasks", user, user)); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { os.Remove(group) })
			groups = append(groups, group)
		}
	}
	if len(groups) == 0 {
		t.Skip("needs cgroup v1")
	}
	return groups
}
