//go:build linux

// Command bench times Glovebox and the peers that are installed, interleaved,
// and prints medians and ratios. Run it from the repository, on a quiet machine:
//
//	go run ./bench [-rounds N] [SUITE...]
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// suites are registered by their own files. Those in onRequest are long, and run only when named.
var suites, onRequest = map[string]func(*bench) error{}, map[string]func(*bench) error{}

// python is the interpreter that the system image shows, and so the one to compare with.
const python = "/usr/bin/python3"

// bench is what a suite is given.
type bench struct {
	// binary is a release build of this tree.
	binary string
	// dir is the suite's own temporary folder, and home its GLOVEBOX_HOME.
	dir, home string
	rounds    int
}

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 41, "timed runs of each entrant")
	binary := flag.String("binary", "", "time this binary rather than build one")
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(suites))
	}
	maps.Copy(suites, onRequest)
	for _, name := range names {
		if suites[name] == nil {
			log.Fatalf("there is no suite %q; there are %v", name, slices.Sorted(maps.Keys(suites)))
		}
	}
	if err := run(names, *binary, max(1, *rounds)); err != nil {
		log.Fatal(err)
	}
}

func run(names []string, binary string, rounds int) error {
	top, err := os.MkdirTemp("", "glovebox-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	if binary == "" {
		binary = filepath.Join(top, "glovebox")
		build := exec.Command("go", "build", "-o", binary, "github.com/glovebox/glovebox/cmd/glovebox")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("building glovebox: %w", err)
		}
	}
	// Time a copy, as a package would install it. The linker leaves its output in
	// the page cache in small pieces, and each start then takes more page faults.
	installed := filepath.Join(top, "installed")
	if said, err := exec.Command("cp", binary, installed).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	fmt.Printf("%d cores, %s, %d rounds\n", runtime.NumCPU(), runtime.GOARCH, rounds)
	for _, name := range names {
		b := &bench{binary: installed, dir: filepath.Join(top, name), home: filepath.Join(top, name, "home"), rounds: rounds}
		if err := os.MkdirAll(b.home, 0o700); err != nil {
			return err
		}
		if err := suites[name](b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
