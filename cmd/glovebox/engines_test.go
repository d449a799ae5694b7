package main

import (
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// TestEngineTranscripts gives testdata/engines a registry on loopback, and a
// DOCKER_HOST where nothing listens.
func TestEngineTranscripts(t *testing.T) {
	untrusted := sandbox.Standard()
	untrusted.Engine = sandbox.GVisor
	sandboxtest.Need(t, untrusted)
	registry, app := imagetest.NewRegistry(t), imagetest.Image(t, imagetest.Layer(t, "etc/motd=hello"))
	registry.Push(t, "app:1", app)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/engines",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GLOVEBOX_HOME", filepath.Join(env.WorkDir, ".home"))
			env.Setenv("DOCKER_HOST", "unix://"+filepath.Join(env.WorkDir, "no.sock"))
			env.Setenv("REGISTRY", registry.Host)
			return tarball.WriteToFile(filepath.Join(env.WorkDir, "my app.tar"), nil, app)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
