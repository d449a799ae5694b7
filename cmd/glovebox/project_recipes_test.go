//go:build linux

package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/projecttest"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// TestTheRecipesForProjectsWork runs the manual's own lines, with registries on loopback in place of the public ones.
func TestTheRecipesForProjectsWork(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t, sandbox.Standard(), "ensurepip")
	sandboxtest.NeedProgram(t, sandbox.Standard(), "npm")
	testenv.Program(t, "go")
	served := projecttest.Serve(t)
	s := newSite(t, store.Options{Home: t.TempDir()}, served.Profile("standard"))
	s.env = append(s.env, "HOME="+t.TempDir())
	dir := t.TempDir()
	s.program("sh", "-ec", `cd "$0"; git clone -q "$1" .; sed -i s/goodbye/hello/ greeting.py
		sed -i 's/"start"/"test": "banner tested", &/' package.json
		printf 'module example\n' >go.mod; printf 'package example\n' >example.go
		/usr/bin/python3 -m venv --without-pip .venv; echo 'def loud(text): return text.upper() + "!"' >"$(echo .venv/lib/*/site-packages)/shout.py"`, dir, served.GitURL)

	manual, err := os.ReadFile("../../docs/projects.md")
	s.must(err)
	_, recipes, _ := strings.Cut(string(manual), "## Recipes")
	recipes, _, _ = strings.Cut(recipes, "## Review")
	flags := "--env GOPROXY=off"
	for name, value := range served.Env {
		flags += " --env " + name + "=" + value
	}
	wants := []string{"\nOK", "Successfully installed shout", "\nOK", "added 1 package", "** tested **", "listening on 3000", "no test files"}
	lines := regexp.MustCompile(`(?m)^glovebox exec .*`).FindAllString(recipes, -1)
	if len(lines) != len(wants) {
		t.Fatalf("the recipes are %q", lines)
	}
	for i, line := range lines {
		line = regexp.MustCompile(`--allow @\w+`).ReplaceAllString(line, flags)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec "+strings.Replace(line, "--publish ", "--publish 0:", 1)+" 2>&1")
		cmd.Dir, cmd.Env = dir, s.env
		out, err := cmd.StdoutPipe()
		s.must(errors.Join(err, cmd.Start()))
		said, serves := "", strings.Contains(line, "--publish")
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if said += lines.Text() + "\n"; serves && strings.Contains(lines.Text(), wants[i]) {
				s.must(cmd.Process.Signal(os.Interrupt))
			}
		}
		if err := cmd.Wait(); !strings.Contains(said, wants[i]) || err != nil && !serves {
			t.Fatalf("%s: %v: %s", line, err, said)
		}
	}
	if _, err := os.Stat(dir + "/node_modules"); err == nil {
		t.Error("node_modules has reached the real folder")
	}
}
