package sandbox_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/projecttest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

func TestInstallersWorkAsPeopleTypeThem(t *testing.T) {
	project := projecttest.Serve(t)
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		t.Parallel()
		sandboxtest.NeedNode(t, policy)
		policy.Allow, policy.Limits.Timeout = project.Allow, 3*time.Minute
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy, Env: project.Env})
		if err != nil {
			t.Fatal(err)
		}
		const command = "command"
		step := func(language, code, want string) {
			t.Helper()
			var result *sandbox.Result
			var process *sandbox.Process
			if language != command {
				result, err = kept.Run(t.Context(), sandbox.Request{Language: language, Code: code})
			} else if process, err = kept.Sandbox().Start(t.Context(), sandbox.Command{Argv: []string{"bash", "-ec", code}}); err == nil {
				result, err = process.Wait()
			}
			if err != nil || !strings.Contains(result.Stdout+result.Stderr, want) {
				t.Fatalf("%s: want %q, got %+v, %v", code, want, result, err)
			}
		}
		step(command, "git clone "+project.GitURL+" .; git log --format=%s", "Start")
		step(sandbox.Python, "import shout", "ModuleNotFoundError")
		step(command, "pip install -r requirements.txt; shout pip", "PIP!")
		step(sandbox.Python, "import shout; print(shout.loud('cell'))", "CELL!")
		step(command, "python3 -m unittest", "GOODBYE WORLD!")

		step(command, "mkdir node_modules; echo made", "made")
		step(sandbox.Node, "require('banner')", "Cannot find module")
		step(command, "npm install -g banner; banner global", "** global **")
		step(sandbox.Node, "console.log(require('banner')('cell'))", "** cell **")
		step(command, "npm install; node_modules/.bin/banner local", "** local **")
		step(command, "node server.js & until curl -s localhost:3000; do sleep 0.1; done", "<h1>** project **</h1>")

		path, err := exec.LookPath("uv")
		if err != nil {
			testenv.Missing(t, "uv is not installed")
		}
		uv, _ := os.Open(path)
		defer uv.Close()
		info, _ := uv.Stat()
		if err := kept.Sandbox().WriteFile(t.Context(), "/home/sandbox/.local/bin/uv", 0o755, info.Size(), uv); err != nil {
			t.Fatal(err)
		}
		step(sandbox.Python, `import subprocess, sys
subprocess.run("rm -r ~/.local/lib/python3*; uv venv && uv pip install shout", shell=True, check=True)
del sys.modules["shout"]
import shout; print(shout.__file__)`, "/workspace/.venv/")
		step(command, "uv run shout uv", "UV!")

		once := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Argv: []string{"env"}})
		if !strings.Contains(once.Stdout, "PATH=") || strings.Contains(once.Stdout, ".local") || strings.Contains(once.Stdout, "NO_PROXY") {
			t.Errorf("a one-off run has the variables %s", once.Stdout)
		}
	})
}
