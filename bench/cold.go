//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func init() { suites["cold"], suites["exec"], suites["flood"] = cold, emptyCommand, flood }

const answer = "print(6*7)"

func cold(b *bench) error {
	entrants := []entrant{
		b.process("bare Python", "42", python, "-c", answer),
		b.process("glovebox run --no-record", "42", b.binary, "run", "--no-record", "-c", answer),
		b.process("glovebox run", "42", b.binary, "run", "-c", answer),
	}
	if installed("bwrap") {
		entrants = append(entrants, b.process("bubblewrap (no limits, no filter)", "42", "bwrap", "--unshare-all", "--die-with-parent",
			"--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
			"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", python, "-c", answer))
	}
	if installed("runc") && os.Geteuid() == 0 {
		if err := writeBundle(b.dir, map[string]string{"/usr": "/usr"}); err != nil {
			return err
		}
		entrants = append(entrants, b.process("runc (same limits, no filter)", "42",
			"runc", "--root", filepath.Join(b.dir, "runc"), "run", fmt.Sprint("bench", os.Getpid())))
	}
	_, err := b.compare("A cold "+answer+", from start to exit", entrants...)
	return err
}

// writeBundle makes dir an OCI bundle that prints the answer, on read-only binds of the host's folders.
func writeBundle(dir string, binds map[string]string) error {
	root := filepath.Join(dir, "rootfs")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"lib", "lib64"} {
		if err := os.Symlink("usr/"+name, filepath.Join(root, name)); err != nil {
			return err
		}
	}
	spec := specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{User: specs.User{UID: 65534, GID: 65534}, Cwd: "/", Args: []string{python, "-c", answer}, NoNewPrivileges: true},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc"}, {Destination: "/dev", Type: "tmpfs"}, {Destination: "/tmp", Type: "tmpfs"},
		},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{{Type: "pid"}, {Type: "network"}, {Type: "ipc"}, {Type: "uts"}, {Type: "mount"}},
			Resources: &specs.LinuxResources{
				Memory: &specs.LinuxMemory{Limit: new(int64(512 << 20))},
				CPU:    &specs.LinuxCPU{Quota: new(int64(100_000))},
				Pids:   &specs.LinuxPids{Limit: new(int64(256))},
			},
		},
	}
	for inside, source := range binds {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: inside, Source: source, Options: []string{"rbind", "ro"}})
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600)
}

// emptyCommand compares a command with code, where neither does anything.
func emptyCommand(b *bench) error {
	_, err := b.compare("Nothing, from start to exit",
		b.process("glovebox run -c pass", "", b.binary, "run", "-c", "pass"),
		b.process("glovebox exec -- true", "", b.binary, "exec", "--", "true"))
	return err
}

func flood(b *bench) error {
	fmt.Println("\n1 GB of output")
	for _, mode := range []string{"--json=false", "--json"} {
		if err := b.peakMemory("glovebox run "+mode, "run", mode, "-c", "for _ in range(1000): print('x' * 1_000_000)"); err != nil {
			return err
		}
	}
	return nil
}

// peakMemory runs Glovebox, and prints the largest resident size among it and the children that it waited for.
func (b *bench) peakMemory(name string, args ...string) error {
	cmd, start := b.command(b.binary, args...), time.Now()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	fmt.Printf("%-44s %7.1f MiB at most, %.1f s\n", name, float64(peak)/1024, time.Since(start).Seconds())
	return nil
}
