package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/sandboxtest"
)

func TestMicroVMTranscripts(t *testing.T) {
	sandboxtest.MicroVM(t)
	_, noKVM := microvm.New(microvm.Config{})
	var releases []string
	kernels, _ := filepath.Glob("/boot/vmlinuz-*")
	for _, kernel := range kernels {
		releases = append(releases, regexp.QuoteMeta(strings.TrimPrefix(kernel, "/boot/vmlinuz-")))
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/microvm",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GLOVEBOX_HOME", sandboxtest.Config(t).Home)
			env.Setenv("KERNELS", strings.Join(releases, "|"))
			return nil
		},
		Condition: func(name string) (bool, error) { return name == "kvm" && noKVM == nil, nil },
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
