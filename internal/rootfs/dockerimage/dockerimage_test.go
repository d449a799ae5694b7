package dockerimage_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/engine/docker"
	"github.com/glovebox/glovebox/internal/rootfs/dockerimage"
	"github.com/glovebox/glovebox/internal/rootfs/image"
	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/spec"
	"github.com/glovebox/glovebox/internal/testenv"
)

func TestImagesThatADaemonLacksArePulledLoadedOrRefused(t *testing.T) {
	testenv.Setting(t, "DOCKER_HOST", "a daemon for tests")
	daemon, errDaemon := docker.Connect()
	api, errAPI := client.New(client.WithHostFromEnv())
	registry, store := imagetest.NewRegistry(t), image.NewStore(t.TempDir())
	pushed := imagetest.Image(t, imagetest.Layer(t, "id="+rand.Text()))
	manifestDigest, errManifest := pushed.Digest()
	configDigest, errConfig := pushed.ConfigName()
	file := filepath.Join(t.TempDir(), "my image.tar")
	errWrite := tarball.WriteToFile(file, name.MustParseReference("glovebox-test:not-taken"), pushed)
	if err := errors.Join(errDaemon, errAPI, errManifest, errConfig, errWrite); err != nil {
		t.Fatal(err)
	}
	defer daemon.Close()
	defer api.Close()

	for text, digest := range map[string]fmt.Stringer{registry.Push(t, "app:1", pushed): manifestDigest, file: configDigest} {
		img, record, err := dockerimage.Get(t.Context(), daemon, store, text, false)
		if err != nil || record.Digest != digest.String() || !record.Created.Equal(imagetest.Built) {
			t.Fatalf("%s: %+v, %v", text, record, err)
		}
		if found, err := daemon.FindImage(t.Context(), "glovebox-test:not-taken"); found != nil || err != nil {
			t.Errorf("the archive's own tag reached the daemon: %v", err)
		}
		if _, err := api.ImageRemove(t.Context(), img.ID, client.ImageRemoveOptions{Force: true, PruneChildren: true}); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	absent := registry.Host + "/absent:1"
	for text, want := range map[string]string{absent: "docker pull " + absent, file + ".absent.tar": "does not exist"} {
		_, _, err := dockerimage.Get(t.Context(), daemon, store, text, false)
		if !errors.As(err, new(*spec.RefusedError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %q", text, err, want)
		}
	}
}
