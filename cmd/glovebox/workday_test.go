//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/projecttest"
	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// workday is a server whose default profile reaches a project's repository and registries.
type workday struct {
	site    *site
	server  *server
	project projecttest.Project
	engine  string
}

// eachWorkday runs a test on the engines that are named, or else on all, each with a server of its own.
func eachWorkday(t *testing.T, test func(*testing.T, *workday), engines ...string) {
	project := projecttest.Serve(t)
	sandboxtest.Each(t, func(t *testing.T, _ *sandbox.Runner, policy sandbox.Policy) {
		if len(engines) > 0 && !slices.Contains(engines, policy.Engine) {
			t.Skip("another engine stands for this one")
		}
		t.Parallel()
		sandboxtest.NeedNode(t, policy)
		profile := project.Profile("standard") + fmt.Sprintf("engine = %q\ntimeout = \"10m\"\n", policy.Engine)
		if policy.Image != "" {
			profile += fmt.Sprintf("image = %q\n", policy.Image)
		}
		w := &workday{site: newSite(t, store.Options{Home: t.TempDir()}, profile), project: project, engine: policy.Engine}
		w.site.env = append(w.site.env, "DOCKER_HOST="+os.Getenv("DOCKER_HOST"))
		w.server = w.site.serve("--pool", "0")
		test(t, w)
	})
}

// killAndRestart kills the server, and starts another. Its address and the token stay the same.
func (w *workday) killAndRestart() {
	w.site.t.Helper()
	killed := w.server
	_ = killed.stop(syscall.SIGKILL) // the error only says that it was killed
	w.server = w.site.serve("--pool", "0", "--listen", strings.TrimPrefix(killed.URL, "http://"))
	w.server.Token = killed.Token
}
