//go:build linux

package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// engineSite returns a site whose default profile has the policy's engine and image.
func engineSite(t *testing.T, policy sandbox.Policy) *site {
	s := newSite(t, store.Options{Home: t.TempDir()}, fmt.Sprintf("[profiles.standard]\nengine = %q\nimage = %q\n", policy.Engine, policy.Image))
	s.env = append(s.env, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
	return s
}

// oneProgramImage returns the archive of an image that holds only the static program hello, and the image's ID.
func oneProgramImage(t *testing.T) (archive, id string) {
	folder, archive := t.TempDir(), filepath.Join(t.TempDir(), "hello.tar")
	program := filepath.Join(folder, "bin", "hello")
	// The build id keeps this image apart from that of a test that runs beside this one.
	build := exec.Command(testenv.Program(t, "go"), "build", "-ldflags=-s -buildid="+rand.Text(), "-o", program, "../../internal/engine/testdata/hello")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	errLayer := errors.Join(os.Chmod(filepath.Dir(program), 0o755), os.Chmod(program, 0o755), files.AddFS(os.DirFS(folder)), files.Close())
	img := imagetest.Image(t, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
	digest, errDigest := img.ConfigName()
	if err := errors.Join(errLayer, errDigest, tarball.WriteToFile(archive, nil, img)); err != nil {
		t.Fatal(err)
	}
	return archive, digest.String()
}

func TestExecTranscriptsOnEveryEngine(t *testing.T) {
	archive, id := oneProgramImage(t)
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		s := engineSite(t, policy)
		if policy.Engine == sandbox.Docker {
			daemon, err := client.New(client.WithHostFromEnv())
			s.must(err)
			t.Cleanup(func() {
				defer daemon.Close()
				_, _ = daemon.ImageRemove(context.Background(), id, client.ImageRemoveOptions{Force: true}) // a failed test may not have loaded it
			})
		}
		testscript.Run(t, testscript.Params{
			Dir: "testdata/exec",
			Setup: func(env *testscript.Env) error {
				for _, pair := range append(s.env, "ENGINE="+policy.Engine, "ONE_PROGRAM="+archive) {
					name, value, _ := strings.Cut(pair, "=")
					env.Setenv(name, value)
				}
				return nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		})
	})
}

// runningAs reports whether a process of the host has that name as its first argument.
func runningAs(name string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(files, func(file string) bool {
		arguments, _ := os.ReadFile(file)
		return bytes.HasPrefix(arguments, []byte(name+"\x00"))
	})
}

// The host can see the native engine's processes, and so that the limit holds before anything is read.
func TestAStalledReaderOfStdoutStopsNeitherStderrNorTheTimeLimit(t *testing.T) {
	t.Parallel()
	s, name := newSite(t, store.Options{Home: t.TempDir()}, ""), rand.Text()
	// The first process fills every buffer on the way, and the second speaks once it is blocked.
	cmd := s.command("exec", "--timeout", "3s", "--", "bash", "-c", `(exec -a "$0" yes) &
		until [ "$(cut -d' ' -f2,3 /proc/$!/stat)" = '(yes) S' ] && [ "$was" = "$(grep wchar /proc/$!/io)" ]; do was=$(grep wchar /proc/$!/io); sleep 0.1; done
		echo blocked >&2; wait`, name)
	stdout, err := cmd.StdoutPipe()
	s.must(err)
	stderr, err := cmd.StderrPipe()
	s.must(err)
	s.must(cmd.Start())
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	if line, err := bufio.NewReader(stderr).ReadString('\n'); line != "blocked\n" || !runningAs(name) {
		t.Errorf("stderr gave %q, %v; the writer is running: %t", line, err, runningAs(name))
	}
	apitest.Until(t, "the time limit to end the writer", func() bool { return !runningAs(name) })
	n, err := io.Copy(io.Discard, stdout)
	s.must(err)
	if err := cmd.Wait(); n == 0 || cmd.ProcessState.ExitCode() != 124 {
		t.Errorf("it wrote %d bytes, and ended with %v", n, err)
	}
}
