//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func init() {
	suites["project"], onRequest["build"], onRequest["tests"] = projectStart, projectBuild, projectTests
}

// projectStart times a command that does nothing, on projects of different sizes. Each is a repository with a file to hide.
func projectStart(b *bench) error {
	var entrants []entrant
	for _, shape := range []struct{ folders, files int }{{1, 3}, {500, 100}, {5000, 10}} {
		dir := filepath.Join(b.dir, fmt.Sprint("project-", shape.folders))
		for folder := range shape.folders {
			at := filepath.Join(dir, fmt.Sprint("package-", folder/25), fmt.Sprint("module-", folder))
			err := os.MkdirAll(at, 0o755)
			for file := range shape.files {
				err = cmp.Or(err, os.WriteFile(fmt.Sprintf("%s/file-%d.py", at, file), []byte("pass\n"), 0o644))
			}
			if err != nil {
				return err
			}
		}
		if err := b.shell(`cd "$1" && git init -q && git add -A && echo KEY=1 >.env`, dir); err != nil {
			return err
		}
		name := fmt.Sprintf("%d files in %d folders", shape.folders*shape.files, shape.folders)
		entrants = append(entrants, b.process(name, ".env", b.binary, "exec", "--dir", dir, "--", "true"))
	}
	first := entrants[1]
	first.name, first.before = "the same 500, never seen before", func() { os.RemoveAll(filepath.Join(b.dir, "new", "projects", "known")) }
	first.run = b.process("", ".env", "env", "GLOVEBOX_HOME="+filepath.Join(b.dir, "new"), b.binary, "exec", "--dir", filepath.Join(b.dir, "project-500"), "--", "true").run
	_, err := b.compare("glovebox exec --dir PROJECT -- true (target: 1.3)", append(entrants, first, b.process("with no --dir", "", b.binary, "exec", "--", "true"))...)
	return err
}

func (b *bench) shell(script string, args ...string) error {
	if said, err := b.command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

// onProject compares a script in a project's folder: outside, under --dir, and under Docker with a bind mount.
// Each has a home of its own that lasts from round to round.
func (b *bench) onProject(title, dir, script string, mounts ...string) error {
	script += " && echo finished"
	inside, docker := []string{"exec", "--dir", dir, "--cache"}, []string{"run", "--rm", "--network", "none", "-v", dir + ":" + dir, "-w", dir, "-v", b.dir + "/docker:/root"}
	for _, mount := range mounts {
		inside, docker = append(inside, "--mount", mount), append(docker, "-v", mount+":"+mount+":ro")
	}
	entrants := []entrant{
		b.process("outside", "finished", "sh", "-c", `cd "$0" && `+script, dir),
		b.process("glovebox exec --dir", "finished", b.binary, append(inside, "--", "sh", "-c", script)...),
	}
	if image := os.Getenv("GLOVEBOX_TEST_DOCKER_IMAGE"); image != "" {
		entrants = append(entrants, b.process("docker run with a bind mount", "finished", "docker", append(docker, image, "sh", "-c", script)...))
	}
	_, err := b.compare(title+" (target: 1.1)", entrants...)
	return err
}

// projectBuild builds this repository. Its libraries come from the build cache, and a new flag has all of its own packages compiled each time.
func projectBuild(b *bench) error {
	said, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE").Output()
	if err != nil {
		return err
	}
	folders, dir := strings.Fields(string(said)), filepath.Join(b.dir, "glovebox")
	if here, _ := os.Getwd(); b.shell(`git clone -q "$1" "$2"`, here, dir) != nil {
		return fmt.Errorf("%s is not the repository", here)
	}
	script := fmt.Sprintf(`CGO_ENABLED=0 GOFLAGS=-buildvcs=false GOMODCACHE=%s %s/bin/go build -gcflags="github.com/glovebox/...=-D=/$(date +%%s%%N)" -o glovebox ./cmd/glovebox && rm glovebox`, folders[1], folders[0])
	return b.onProject("Building this repository", dir, script, folders...)
}

// projectTests runs a part of SymPy's own tests, in a copy of Debian's python3-sympy.
func projectTests(b *bench) error {
	dir := filepath.Join(b.dir, "sympy")
	if b.shell(`mkdir "$1" && cp -a /usr/lib/python3/dist-packages/sympy /usr/lib/python3/dist-packages/mpmath "$1"`, dir) != nil {
		fmt.Println("\nThe tests suite needs Debian's python3-sympy.")
		return nil
	}
	const run = `import sympy; assert sympy.test("core/tests/test_arit", "core/tests/test_expr", "sets/tests/test_sets", subprocess=False, seed=1)`
	return b.onProject("SymPy's tests of arithmetic, expressions and sets", dir, fmt.Sprintf("PYTHONHASHSEED=1 %s -c '%s'", python, run))
}
