package probetest

import (
	"context"
	"io"
	"testing"

	"github.com/glovebox/glovebox/internal/service/probe"
	"github.com/glovebox/glovebox/sandbox"
)

// AsCommand is a target that runs each of the probe's programs as a command, in a new sandbox with a disk of its own.
func AsCommand(t testing.TB, runner *sandbox.Runner, policy sandbox.Policy) probe.Target {
	return probe.Target{Policy: policy, Persistent: true, Run: func(ctx context.Context, req sandbox.Request) (*sandbox.Result, error) {
		box, err := runner.Open(ctx, sandbox.Request{Policy: req.Policy, Disk: &sandbox.Disk{Path: t.TempDir(), MaxBytes: 64 << 20, MaxFiles: 1000}})
		if err != nil {
			return nil, err
		}
		defer box.Close()
		process, err := box.Start(ctx, sandbox.Command{Argv: []string{"python3", "-c", req.Code}})
		if err != nil {
			return nil, err
		}
		result, err := process.Wait()
		if err != nil || box.Err() != nil {
			return result, err
		}
		// A command has no outputs, so all that a caller can read stands in for them.
		entries, err := box.ReadDir(ctx, ".")
		for _, entry := range entries {
			if box.ReadFile(ctx, entry.Name, io.Discard) == nil {
				result.Files = append(result.Files, sandbox.File{Path: entry.Name})
			}
		}
		if box.Err() != nil { // as gVisor does, it ended over its memory
			return result, nil
		}
		return result, err
	}}
}
