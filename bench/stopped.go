//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

func init() { suites["stopped"], suites["idle"] = stoppedSandbox, idleSandboxes }

// stopSandbox ends a persistent sandbox's interpreter, and returns once the sandbox has stopped.
func (s *server) stopSandbox(path string) error {
	_, err := s.call("POST "+path+"/runs", `{"code": "import os; os._exit(0)"}`, "has stopped")
	for text := ""; err == nil && !strings.Contains(text, `"state":"stopped"`); time.Sleep(5 * time.Millisecond) {
		text, err = s.call("GET "+path, "", "")
	}
	return err
}

func stoppedSandbox(b *bench) error {
	s, err := b.serve("--pool", "0")
	if err != nil {
		return err
	}
	defer s.stop()
	path, err := s.persistentSandbox()
	if err != nil {
		return err
	}
	var notStopped error
	first := func(name, body string) entrant {
		return entrant{name: name, before: func() { notStopped = s.stopSandbox(path) }, run: func() error {
			text, err := s.call("POST "+path+"/commands", body, `"stdout":"42\n"`)
			if err == nil && !strings.Contains(text, "started again") {
				err = errors.New("the sandbox was running")
			}
			return errors.Join(notStopped, err)
		}}
	}
	_, err = b.compare("The first command in a stopped sandbox, over HTTP",
		b.process("a cold glovebox run", "42", b.binary, "run", "-c", answer),
		first("echo 42", `{"command": "echo 42"}`),
		first("python3 -c "+answer, `{"argv": ["python3", "-c", "`+answer+`"]}`))
	return err
}

func idleSandboxes(b *bench) error {
	const n = 100
	settings := fmt.Sprintf("[server]\nmemory_budget = \"100g\"\n[kept]\nper_token = %d\n", n)
	if err := os.WriteFile(filepath.Join(b.home, "glovebox.toml"), []byte(settings), 0o600); err != nil {
		return err
	}
	s, err := b.serve("--pool", "0")
	if err != nil {
		return err
	}
	defer s.stop()
	fmt.Printf("\n%d persistent sandboxes, as proportional set size\n%-12s %10s %11s %14s %9s\n", n, "", "processes", "server MiB", "sandboxes MiB", "each MiB")
	pid := fmt.Sprint(s.cmd.Process.Pid)
	empty := proportionalMiB(pid)
	report := func(name string) {
		own, inside, processes := proportionalMiB(pid), 0.0, descendants(pid)
		for _, process := range processes {
			inside += proportionalMiB(process)
		}
		fmt.Printf("%-12s %10d %11.1f %14.1f %9.2f\n", name, len(processes), own, inside, (own-empty+inside)/n)
	}
	report("none")
	paths := make([]string, n)
	for i := range paths {
		if paths[i], err = s.persistentSandbox(); err != nil {
			return err
		}
		if _, err := s.call("POST "+paths[i]+"/commands", `{"command": "echo 42 | tee a"}`, `"stdout":"42\n"`); err != nil {
			return err
		}
	}
	report("idle")
	for _, path := range paths {
		if err := s.stopSandbox(path); err != nil {
			return err
		}
	}
	report("stopped")
	return nil
}

func descendants(pid string) (all []string) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended since
		for _, child := range strings.Fields(string(text)) {
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// proportionalMiB is a process's memory, with each shared page divided among those that share it.
func proportionalMiB(pid string) (kib float64) {
	text, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup") // one that has ended has none
	_, rest, _ := strings.Cut(string(text), "\nPss:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}
