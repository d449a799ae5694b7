package engine_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/engine/gvisor"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/rootfs/dockerimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// engineWith returns an engine, named as "docker/runsc" for one with a runtime, and the archive's image.
func engineWith(t *testing.T, name, archive string) (engine.Engine, spec.Image) {
	store := image.NewStore(t.TempDir())
	t.Cleanup(func() { store.Close() })
	switch name {
	case "native":
		return native.Engine{}, must(store.Get(t.Context(), archive))
	case "gvisor":
		testenv.Program(t, "runsc")
		return must(gvisor.New(t.TempDir())), must(store.Get(t.Context(), archive))
	}
	testenv.Setting(t, "DOCKER_HOST", "a daemon for tests")
	daemon := must(docker.Connect())
	img, _, err := dockerimage.Get(t.Context(), daemon, store, archive, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		daemon.Close()
		api := must(client.New(client.WithHostFromEnv()))
		defer api.Close()
		_, _ = api.ImageRemove(context.Background(), img.ID, client.ImageRemoveOptions{Force: true})
	})
	_, runtime, _ := strings.Cut(name, "/")
	return daemon.Engine(runtime), img
}

// firstLine returns the first line that a command prints, or why it printed none.
func firstLine(t *testing.T, e engine.Engine, launch engine.Spec) (string, error) {
	box, err := e.Start(t.Context(), launch)
	if err != nil {
		return "", err
	}
	defer box.Destroy() //nolint:errcheck // the contract tests it
	line, err := bufio.NewReader(box).ReadString('\n')
	if err != nil {
		return "", box.Failure()
	}
	return line, nil
}

func TestAnImageOfOneFileStartsWhatIsThereAndNamesWhatIsNot(t *testing.T) {
	folder, archive := imagetest.OneProgram(t, "./testdata/hello")
	writable := []string{spec.Workspace, spec.Home, spec.Tmp, spec.Shm}
	for _, name := range []string{"native", "gvisor", "docker", "docker/runsc"} {
		t.Run(name, func(t *testing.T) {
			e, img := engineWith(t, name, archive)
			launch := engine.Spec{
				Image: img, Env: []string{"PATH=/usr/bin:/"},
				Layers: []spec.Layer{{Path: "/glovebox/python", Source: folder, Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(folder)))}},
				Limits: engine.Limits{Memory: 128 << 20, CPUs: 1, Processes: 32, Scratch: 1 << 20},
			}
			for _, program := range []string{"/hello", "hello", "/glovebox/python/hello"} {
				launch.Argv = append([]string{program, "/"}, writable...)
				said, err := firstLine(t, e, launch)
				if errors.As(err, new(*spec.RefusedError)) && !errors.Is(err, engine.ErrNoProgram) {
					testenv.Missing(t, "%v", err)
				}
				if want := "hello " + strings.Join(writable, " ") + "\n"; said != want {
					t.Errorf("%s said %q, want %q: %v", program, said, want, err)
				}
			}
			for _, program := range []string{"python3", "/glovebox/python/python3"} {
				launch.Argv = []string{program}
				_, err := firstLine(t, e, launch)
				var refusal *spec.RefusedError
				if !errors.Is(err, engine.ErrNoProgram) || !errors.As(err, &refusal) || err.Error() != refusal.Error() || !strings.Contains(refusal.Cause, "has no "+program) {
					t.Errorf("%s: %v", program, err)
				}
			}
		})
	}
}
