//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/internal/rootfs/image"
)

func init() { suites["gvisor"], suites["docker"] = gvisorEngine, dockerEngine }

func gvisorEngine(b *bench) error {
	if !installed("runsc") || os.Geteuid() != 0 {
		fmt.Println("\nThe gvisor suite needs runsc, and root.")
		return nil
	}
	same, least := filepath.Join(b.dir, "same"), filepath.Join(b.dir, "least")
	if err := errors.Join(writeBundle(same, image.System().Binds), writeBundle(least, map[string]string{"/usr": "/usr"})); err != nil {
		return err
	}
	runsc := func(name, bundle string) entrant {
		return b.process(name, "42", "runsc", "--root", filepath.Join(b.dir, "runsc"), "--network=none", "run", "--bundle", bundle, fmt.Sprint("bench", os.Getpid()))
	}
	_, err := b.compare("The gvisor engine against its runtime (target: 1.2)",
		runsc("runsc run (same limits and image)", same), runsc("runsc run (same limits, /usr alone)", least),
		b.process("glovebox run --engine gvisor", "42", b.binary, "run", "--engine", "gvisor", "-c", answer))
	return err
}

// dockerRun is the line that people write by hand. Its limits are those of the strict profile.
const dockerRun = "run --rm --network none --memory 256m --cpus 0.5 --pids-limit 64 --read-only --tmpfs /tmp:size=16m --user nobody"

func dockerEngine(b *bench) error {
	host, name := os.Getenv("DOCKER_HOST"), os.Getenv("GLOVEBOX_TEST_DOCKER_IMAGE")
	if host == "" || name == "" {
		fmt.Println("\nThe docker suite needs DOCKER_HOST and GLOVEBOX_TEST_DOCKER_IMAGE, which .ci/services sets.")
		return nil
	}
	script := filepath.Join(b.dir, "run.py")
	if err := os.WriteFile(script, []byte(answer), 0o644); err != nil {
		return err
	}
	byHand := b.process("docker run", "42", "docker", append(strings.Fields(dockerRun), "-v", script+":/sandbox/run.py:ro", name, "python3", "/sandbox/run.py")...)
	strict := []string{"run", "--profile", "strict", script}
	if _, err := b.compare("The docker engine against its runtime (target: 1.2)", byHand,
		b.process("glovebox run --engine docker", "42", b.binary, append(strict, "--engine", "docker", "--image", name)...)); err != nil {
		return err
	}
	_, err := b.compare("docker run against the native engine (target: 8)", b.process("glovebox run", "42", b.binary, strict...), byHand)
	return err
}
