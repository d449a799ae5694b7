//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { suites["gvisor"], suites["docker"] = gvisorEngine, dockerEngine }

func gvisorEngine(b *bench) error {
	if !installed("runsc") || os.Geteuid() != 0 {
		fmt.Println("\nThe gvisor suite needs runsc, and root.")
		return nil
	}
	if err := runcBundle(b.dir); err != nil {
		return err
	}
	_, err := b.compare("The gvisor engine against its runtime (target: 1.2)",
		b.process("runsc run (same limits)", "42", "runsc", "--root", filepath.Join(b.dir, "runsc"), "--network=none", "run", fmt.Sprint("bench", os.Getpid())),
		b.process("glovebox run --engine gvisor", "42", b.binary, "run", "--engine", "gvisor", "-c", answer))
	return err
}

// dockerRun is the line that people write by hand. Its limits are those of the strict profile.
const dockerRun = "run --rm --network none --memory 256m --cpus 0.5 --pids-limit 64 --read-only --tmpfs /tmp:size=16m --user nobody"

func dockerEngine(b *bench) error {
	host, image := os.Getenv("DOCKER_HOST"), os.Getenv("GLOVEBOX_TEST_DOCKER_IMAGE")
	if host == "" || image == "" {
		fmt.Println("\nThe docker suite needs DOCKER_HOST and GLOVEBOX_TEST_DOCKER_IMAGE, which .ci/services sets.")
		return nil
	}
	script := filepath.Join(b.dir, "run.py")
	if err := os.WriteFile(script, []byte(answer), 0o644); err != nil {
		return err
	}
	byHand := b.process("docker run", "42", "docker", append(strings.Fields(dockerRun), "-v", script+":/sandbox/run.py:ro", image, "python3", "/sandbox/run.py")...)
	strict := []string{"run", "--profile", "strict", script}
	if _, err := b.compare("The docker engine against its runtime (target: 1.2)", byHand,
		b.process("glovebox run --engine docker", "42", b.binary, append(strict, "--engine", "docker", "--image", image)...)); err != nil {
		return err
	}
	_, err := b.compare("docker run against the native engine (target: 8)", b.process("glovebox run", "42", b.binary, strict...), byHand)
	return err
}
