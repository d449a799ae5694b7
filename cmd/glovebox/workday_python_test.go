//go:build linux

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/testenv"
)

func TestADaysWorkThroughThePythonClient(t *testing.T) {
	testenv.Program(t, python)
	eachWorkday(t, func(t *testing.T, w *workday) {
		setup, _ := json.Marshal(map[string]any{"engine": w.engine, "git": w.project.GitURL, "env": w.project.Env})
		client := &site{t: t, env: []string{
			"GLOVEBOX_URL=" + w.server.URL, "GLOVEBOX_TOKEN=" + w.server.Token, "PYTHONPATH=../../clients/python/src", "SETUP=" + string(setup),
		}}
		script := []string{"-B", "testdata/workday.py"}
		made := strings.Fields(client.program(python, append(script, "morning")...))
		w.killAndRestart()
		if said := client.program(python, slices.Concat(script, []string{"afternoon"}, made)...); !strings.Contains(said, "carried on") {
			t.Error(said)
		}
	})
}
