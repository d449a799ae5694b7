package sandbox_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/projecttest"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestAUserOfAnotherNameHasAHomeOfThatName(t *testing.T) {
	project := projecttest.Serve(t)
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		t.Parallel()
		sandboxtest.NeedNode(t, policy)
		policy.Allow, policy.Limits.Timeout = project.Allow, 3*time.Minute
		var kept *sandbox.Kept
		// Each sandbox starts with the files of the one before.
		next := func(user string, env map[string]string) {
			t.Helper()
			box, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy, Env: env, User: user})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { box.Close() })
			if kept != nil {
				var archive bytes.Buffer
				if err := errors.Join(kept.Sandbox().Export(t.Context(), &archive), box.Sandbox().Import(t.Context(), &archive)); err != nil {
					t.Fatal(err)
				}
			}
			kept = box
		}
		step := func(language, code, want string) {
			t.Helper()
			if result, err := kept.Run(t.Context(), sandbox.Request{Language: language, Code: code}); err != nil || !strings.Contains(result.Stdout+result.Stderr, want) {
				t.Fatalf("%s: want %q, got %+v, %v", code, want, result, err)
			}
		}
		next("ada", project.Env)
		step(sandbox.Bash, `cd ~; echo $USER $HOME $(pwd -P); test -e /home/sandbox || echo alone`, "ada /home/ada /home/ada\nalone")
		if policy.Engine != sandbox.Docker {
			step(sandbox.Bash, `echo $(whoami) $(id -gn) ~ada`, "ada ada /home/ada")
		}
		step(sandbox.Bash, "pip install -q shout; npm install -g banner >/dev/null; shout pip; banner npm", "PIP!\n** npm **")
		step(sandbox.Python, "import shout; print(shout.__file__)", "/home/ada/.local/")
		step(sandbox.Python, "1/0", `File "call_`)
		step(sandbox.Node, "console.log(require.resolve('banner'))", "/home/ada/.local/")

		next("", nil)
		step(sandbox.Bash, "echo $USER $HOME; shout pip; banner npm", "sandbox /home/sandbox\nPIP!\n** npm **")
		next("ada", map[string]string{"PYTHONHASHSEED": "1", "HOME": "/tmp"}) // so Python starts afresh
		step(sandbox.Python, "import shout; print(shout.__file__)", "/home/ada/.local/")
	})
}

func TestABadUserIsRefused(t *testing.T) {
	for _, user := range []string{"root", "nobody", "../etc", "a:b", "a\n", "Ada", strings.Repeat("a", 33)} {
		if err := (sandbox.Request{Policy: sandbox.Standard(), User: user}).Validate(); !errors.As(err, new(*sandbox.RequestError)) {
			t.Errorf("%q: %v", user, err)
		}
	}
}
