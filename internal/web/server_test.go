package web_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/glovebox/glovebox/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"glovebox": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

const patience = 90 * time.Second

// settings keep installs and probes away from the real index, and make probes quick.
const settings = `
[index]
url = "http://127.0.0.1:1/simple"

[profiles.held]
require_approval = true
`

// install is one GLOVEBOX_HOME, used through the real command line.
type install struct {
	t    *testing.T
	home string
	env  []string
}

func newInstall(t *testing.T, moreSettings string, env ...string) *install {
	in := &install{t: t, home: t.TempDir()}
	in.env = append(env, "PATH="+os.Getenv("PATH"), "GLOVEBOX_HOME="+in.home, "USER=operator")
	in.write("glovebox.toml", settings+moreSettings)
	return in
}

func (in *install) write(name, content string) string {
	path := filepath.Join(in.home, name)
	must(in.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// run returns a command's output. It may succeed, or wait for a person.
func (in *install) run(args ...string) string {
	in.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("glovebox", args...)
	cmd.Env, cmd.Stderr = in.env, &stderr
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 3 {
		in.t.Fatalf("glovebox %q: %v\n%s%s", args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (in *install) token(name, role string) string {
	return in.run("token", "create", name, "--role", role)
}

// link makes a token, and returns its sign-in link.
func (in *install) link(name, role string) string {
	in.token(name, role)
	return in.run("token", "link", name)
}

// hold starts a run that waits for a person, and returns the ids of the run and of its approval.
func (in *install) hold(code string, args ...string) (run, approval string) {
	out := in.run(append([]string{"run", "--profile", "held", "--json", "-c", code}, args...)...)
	return find(in.t, `run_\w+`, out), find(in.t, `apr_\w+`, out)
}

// serve starts a server. It returns its address, and a way to wait for a text in its log.
func (in *install) serve(args ...string) (address string, logged func(pattern string) string) {
	log, err := os.CreateTemp(in.home, "log")
	must(in.t, err)
	defer log.Close()
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "glovebox", append([]string{"serve", "--listen", "127.0.0.1:0", "--pool", "0"}, args...)...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = in.env, log, 15*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	must(in.t, cmd.Start())
	in.t.Cleanup(func() { stop(); _ = cmd.Wait() })
	logged = func(pattern string) string {
		var text []byte
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if text, _ = os.ReadFile(log.Name()); regexp.MustCompile(pattern).Match(text) {
				break
			}
		}
		return find(in.t, pattern, string(text))
	}
	return logged(`"url":"([^"]+)"`), logged
}

// find returns a pattern's last group, or the whole match if it has none.
func find(t *testing.T, pattern, text string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return found[len(found)-1]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
