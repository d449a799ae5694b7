package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/engine/microvm"
	"github.com/glovebox/glovebox/internal/sandboxtest"
)

func TestMicroVMTranscripts(t *testing.T) {
	sandboxtest.MicroVM(t)
	_, noKVM := microvm.New(microvm.Config{})
	testscript.Run(t, testscript.Params{
		Dir: "testdata/microvm",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GLOVEBOX_HOME", sandboxtest.Config(t).Home)
			return nil
		},
		Condition: func(name string) (bool, error) { return name == "kvm" && noKVM == nil, nil },
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
