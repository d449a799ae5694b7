//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// payee returns the address of a host that says what it was sent.
func payee(t *testing.T) string {
	sandboxtest.NeedProgram(t, sandbox.Standard(), "curl")
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(w, "the host got %s at %s\n", body, req.URL)
	}))
	t.Cleanup(host.Close)
	return host.Listener.Addr().String()
}

// question waits for one about that path, and returns its mark and its number.
func (term *terminal) question(path string) (mark, number string) {
	term.t.Helper()
	term.shows(`(?s)POST http://\S+` + path + `\n.*or later:\z`)
	found := regexp.MustCompile(`\[(\w+)\] Type (\d+) to send it[^\[]*\[PATH\][^\[]*\z`).FindStringSubmatch(term.tmux("capture-pane", "-pJ"))
	return found[1], found[2]
}

func TestARequestIsAskedAboutAtTheTerminal(t *testing.T) {
	t.Parallel()
	host := payee(t)
	script := `for path in items/1 items/2 pay; do curl -s -d 5 http://$0/$path; done; read line; echo "the code read $line"`
	term := newSite(t, store.Options{Home: t.TempDir()}, "").inTerminal("exec", "--ask", "write "+host, "--", "sh", "-c", script, host)
	_, number := term.question("/items/1")
	term.enter("y") // only the number approves
	term.shows(`later: y\n(?s:.*)or later:\z`)
	term.enter(number + " more /items/*")
	term.question("/pay")
	term.enter("refuse too much")
	term.shows(`(?s)a person refused this request.*too\s+much\z`)
	term.enter("hello")
	term.endsAsItWas(0)
	all := term.tmux("capture-pane", "-pJS", "-")
	for _, want := range []string{"the host got 5 at /items/1\n", "the host got 5 at /items/2\n", "the code read hello\n", "--allow 'POST " + host + "/items/*'\n"} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is not in:\n%s", want, all)
		}
	}
}

func TestAFullScreenProgramCanNeitherHideNorAnswerAQuestion(t *testing.T) {
	t.Parallel()
	host := payee(t)
	// It takes the screen, hides all further text, keeps drawing, and has the terminal type answers to its queries.
	const program = `stty raw -echo; printf '\033[?1049h\033[?25l\033[?1002h\033[8mdrawn'; head -c1 >/dev/null
		cat </dev/tty >keys & (while :; do printf '\033[2J\033[6n'; sleep 0.01; done) &
		curl -s -d 5 http://$0/pay >reply; kill $!; printf '\033[0m'; cat reply
		until grep -q done keys; do sleep 0.05; done; printf '\rkeys: %s.\r\n' "$(sed 's/\x1b\[[0-9;]*R//g' keys)"
		until grep -q 'done.' keys; do sleep 0.05; done`
	term := newSite(t, store.Options{Home: t.TempDir()}, "").inTerminal("exec", "--ask", "write "+host, "--", "sh", "-c", program, host)
	term.shows("drawn")
	term.enter("")
	mark, number := term.question("/pay")
	if screen := term.tmux("capture-pane", "-peJS", "-"); term.modes() != term.modesBefore || strings.Contains(screen, "\x1b[8m") || !strings.Contains(screen, "has the mark ["+mark+"]") {
		t.Errorf("the modes are %s, and the screen:\n%s", term.modes(), screen)
	}
	term.enter(number)
	term.shows("the host got 5")
	if modes := term.modes(); !strings.HasPrefix(modes, "1 0 0 1") {
		t.Errorf("the program got back the modes %s", modes)
	}
	term.tmux("send-keys", "-l", "done")
	term.shows(`^keys: done\.`)
	term.enter("")
	term.endsAsItWas(0)
}

func TestASnippetThatReadsTheTerminalDoesNotGetTheAnswer(t *testing.T) {
	t.Parallel()
	host := payee(t)
	code := "curl -s -d 5 http://" + host + `/pay & read line; echo "the code read $line"`
	term := newSite(t, store.Options{Home: t.TempDir()}, "").inTerminal("run", "--lang", "bash", "--ask", host, "-c", code)
	_, number := term.question("/pay")
	term.enter(number)
	term.shows("^the host got 5")
	term.enter("hello")
	term.shows("^the code read hello$")
	term.endsAsItWas(0)
}

// The example's port may be in use, so it is run with another.
func TestTheReadmesHeldRequest(t *testing.T) {
	t.Parallel()
	s, folder := newSite(t, store.Options{Home: t.TempDir()}, ""), t.TempDir()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.must(free.Close())
	read := func(name string) string {
		text, err := os.ReadFile("../../" + name)
		s.must(err)
		return strings.ReplaceAll(string(text), "8099", firstMatch(`\d+$`, free.Addr().String()))
	}
	s.must(os.Mkdir(folder+"/examples", 0o700))
	for _, name := range []string{"examples/payments.py", "examples/refund.py"} {
		s.must(os.WriteFile(folder+"/"+name, []byte(read(name)), 0o600))
	}
	service := exec.CommandContext(t.Context(), testenv.Program(t, "python3"), folder+"/examples/payments.py")
	out, err := service.StdoutPipe()
	s.must(err)
	s.must(service.Start())
	t.Cleanup(func() { _ = service.Wait() })
	printed := bufio.NewScanner(out)
	printed.Scan() // it listens

	r := &clientRun{site: s, cmd: exec.CommandContext(t.Context(), "sh", "-c", firstMatch(`KEY=.* glovebox run examples/refund.py .*`, read("README.md")))}
	r.cmd.Dir, r.cmd.Env = folder, s.env
	r.start()
	s.run("approvals", "approve", r.asks(`POST http://\S+/refunds\n`, `Bearer {{secret:KEY}}`, `GET http://\S+/returns: allowed, 200`))
	r.nextQuestion()
	s.must(r.cmd.Wait())
	printed.Scan()
	r.matches(r.stdout.String()+printed.Text(), `^{'refunded': 1003}\npaid: {'order': 1003, 'amount': 240.0, 'currency': 'EUR'}$`)
}

func TestACommandInAKeptSandboxSaysThatItWaitsAndOutlastsItsNeighbour(t *testing.T) {
	t.Parallel()
	host := payee(t)
	s := newSite(t, store.Options{Home: t.TempDir()}, "[profiles.standard]\nask = ['write "+host+"']\n")
	server := s.serve("--pool", "0")
	s.env = append(s.env, "GLOVEBOX_URL="+server.URL, "GLOVEBOX_TOKEN="+server.Token)
	box := s.run("sandbox", "create")
	r := &clientRun{site: s, cmd: s.command("sandbox", "exec", box, "--", "sh", "-c", "touch first; until [ -e second ]; do sleep 0.05; done; curl -s -d 5 http://$0/pay", host)}
	r.start()
	s.run("sandbox", "exec", box, "--", "sh", "-c", "until [ -e first ]; do sleep 0.05; done")
	neighbour := s.run("sandbox", "exec", "--background", box, "--", "sh", "-c", "touch second; sleep 50")
	id := r.asks(`POST http://\S+/pay`)
	s.run("runs", "cancel", neighbour)
	apitest.Until(t, "the neighbour's end", func() bool { return len(server.List("status=canceled")) == 1 })
	s.run("approvals", "approve", id)
	r.nextQuestion()
	s.must(r.cmd.Wait())
	r.matches(r.stdout.String(), "the host got 5 at /pay")
}
