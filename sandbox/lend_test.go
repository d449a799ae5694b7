package sandbox_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/client"

	"github.com/glovebox/glovebox/internal/rootfs/image/imagetest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func removeImageAfterwards(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
	loaded, err := runner.Prepare(t.Context(), sandbox.Request{Policy: policy})
	api, connected := client.New(client.WithHostFromEnv())
	if err := errors.Join(err, connected); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer api.Close()
		_, id, _ := strings.Cut(loaded.Sandbox.Image, "@")
		if _, err := api.ImageRemove(context.Background(), id, client.ImageRemoveOptions{Force: true}); err != nil {
			t.Error(err)
		}
	})
}

// The init imports some modules only when it needs them, so this uses each kind of stream.
func TestAnImageWithoutPythonRunsCommands(t *testing.T) {
	sandboxtest.Need(t, sandbox.Standard()) // or Docker would pull an image to borrow from
	_, archive := imagetest.OneProgram(t, "./testdata/static")
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Image, policy.Allow = archive, []string{"127.0.0.1:9"} // the proxy listens, and is never asked
		if policy.Engine == sandbox.Docker {
			removeImageAfterwards(t, runner, policy)
		}
		var first sync.WaitGroup
		for range 2 {
			first.Go(func() {
				r, err := runner.Run(t.Context(), sandbox.Request{Argv: []string{"/static", "", "é\xff"}, Stdin: strings.NewReader("in"), Policy: policy})
				if err != nil || r.Status != sandbox.StatusOK || r.Stdout != `["" "é\xff"]`+"\nin" {
					t.Errorf("one of two first runs: %+v, %v", r, err)
				}
			})
		}
		first.Wait()

		l := openLive(t, runner, sandbox.Request{Policy: policy})
		d := l.talk(onTerminal(sandbox.Command{Argv: []string{"/static"}}))
		d.expect("[]\r\n")
		l.check(d.Resize(sandbox.WindowSize{Rows: 1, Columns: 1}))
		d.say("ax\x7fb\r")
		d.expect("\r\nab\r\n")
		d.say("\x03")
		d.ends(sandbox.StatusError, 130)

		l.talk(sandbox.Command{Argv: []string{"/static", "serve"}}).expect("up")
		l.check(echoes(l.dial(8000), noise(1<<20)))
		l.check(l.box.WriteTree(t.Context(), "é", l.pack(tarFile("a/b", "c"))))
		if got := l.readTree("é/a"); len(got) != 1 || got[0].Text != "c" {
			t.Errorf("the tree came out as %v", got)
		}
		l.check(l.box.Remove(t.Context(), "é/a/b", false))
		killed := l.talk(sandbox.Command{Argv: []string{"/static"}})
		killed.expect("[]")
		killed.cancel()
		killed.ends(sandbox.StatusCanceled, 130)
		if r := l.run(sandbox.Command{Argv: []string{"python3"}}); r.ExitCode != 127 {
			t.Errorf("the lent Python is on the PATH: %+v", r)
		}

		_, ran := runner.Run(t.Context(), sandbox.Request{Code: "pass", Policy: policy})
		_, ranFresh := runner.Run(t.Context(), sandbox.Request{Code: "pass", Env: map[string]string{"PYTHONHASHSEED": "0"}, Policy: policy})
		_, kept := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		for i, err := range []error{ran, ranFresh, kept} {
			if !errors.As(err, new(*sandbox.RefusedError)) || err.Error() != ran.Error() ||
				!strings.HasPrefix(err.Error(), "the image "+l.box.Provenance().Image+" has no python3") {
				t.Errorf("Python code %d: %v", i, err)
			}
		}
	})
}
