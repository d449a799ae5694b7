//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// project is a folder with the file "a", at a site.
type project struct {
	*site
	dir string
}

func (s *site) project() project {
	p := project{s, s.t.TempDir()}
	s.must(os.WriteFile(filepath.Join(p.dir, "a"), []byte("old\n"), 0o644))
	return p
}

func newProject(t *testing.T) project {
	return newSite(t, store.Options{Home: t.TempDir()}, "").project()
}

// holds checks the files at the top of the project, as "name=content".
func (p project) holds(want string) {
	p.t.Helper()
	if got := p.files(); got != want {
		p.t.Errorf("the project holds %q, want %q", got, want)
	}
}

func (p project) files() string {
	var files []string
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(p.dir, entry.Name()))
		files = append(files, entry.Name()+"="+strings.TrimSpace(string(content)))
	}
	return strings.Join(files, " ")
}

// waiting returns the one approval that waits.
func (p project) waiting() string {
	p.t.Helper()
	out, err := p.command("approvals", "list", "--json").Output()
	var all []store.Approval
	if err != nil || json.Unmarshal(out, &all) != nil || len(all) != 1 {
		p.t.Fatalf("%v: %s", err, out)
	}
	return all[0].ID
}

// started returns a command once it has printed its first line.
func (s *site) started(args ...string) (cmd *exec.Cmd, line string) {
	cmd = s.command(args...)
	out, err := cmd.StdoutPipe()
	s.must(err)
	cmd.Stderr = cmd.Stdout
	s.must(cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	line, _ = bufio.NewReader(out).ReadString('\n')
	return cmd, line
}

func TestChangesWaitAfterACancelOrACrash(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p := newProject(t)
		cmd, _ := p.started("exec", "--dir", p.dir, "--direct", "--", "sh", "-c", "echo new >a; echo written; sleep 600")
		p.holds("a=old")
		p.must(cmd.Process.Signal(signal))
		_ = cmd.Wait()
		id := p.waiting()
		p.holds("a=old")
		p.run("approvals", "approve", id)
		p.holds("a=new")
	}
}

func TestAnApplyThatIsKilledIsFinishedAtTheNextStart(t *testing.T) {
	t.Parallel()
	const files = 1500
	p := newProject(t)
	p.program("sh", "-c", fmt.Sprintf(`cd "$0"; for n in $(seq %d); do echo old >$n; done`, files), p.dir)
	p.run("exec", "--dir", p.dir, "--", "sh", "-c", "for name in *; do echo new >$name; done")
	approve := p.command("approvals", "approve", p.waiting())
	p.must(approve.Start())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if first, _ := os.ReadFile(filepath.Join(p.dir, "1")); string(first) == "new\n" {
			break
		}
	}
	p.must(approve.Process.Kill())
	_ = approve.Wait()
	p.run("run", "-c", "pass")
	if got := p.files(); strings.Count(got, "=new") != files+1 || strings.Count(got, "=") != files+1 {
		t.Errorf("the project holds %.300s", got)
	}
	p.run("undo", findID("apr", p.run("approvals", "list", "--all")))
	if got := p.files(); strings.Count(got, "=old") != files+1 {
		t.Errorf("after the undo it holds %.300s", got)
	}
}

func TestAServerAppliesChangesThatAreApprovedThere(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		notices := make(chan string, 10)
		webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			notices <- string(body)
		}))
		defer webhook.Close()
		p := newSite(t, o, fmt.Sprintf("[approvals]\nwebhook_secret = '0123456789abcdef'\nwebhook_url = %q", webhook.URL)).project()
		srv := p.serve("--pool", "0")
		id := findID("apr", p.run("exec", "--dir", p.dir, "--", "sh", "-c", "echo new >a"))
		if notice := <-notices; !strings.Contains(notice, id) || !strings.Contains(notice, "1 file changed (+1 -1)") {
			t.Errorf("the notice is %s", notice)
		}
		apitest.JSON[store.Approval](srv.Client, 200, "POST /v1/approvals/"+id+"/approve", "")
		apitest.Until(t, "the outcome", func() bool {
			return apitest.JSON[store.Approval](srv.Client, 200, "GET /v1/approvals/"+id, "").Outcome != nil
		})
		p.holds("a=new")
		p.run("runs", "prune")
		p.run("audit", "verify")
	})
}

func TestExpiredChangesLeaveTheDisk(t *testing.T) {
	t.Parallel()
	p := newSite(t, store.Options{Home: t.TempDir()}, "approvals.expires = '1ms'").project()
	p.run("exec", "--dir", p.dir, "--", "rm", "a")
	p.run("approvals", "list")
	if left, _ := os.ReadDir(filepath.Join(p.home, "projects", "changes")); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	p.holds("a=old")
}

func TestThePromptShowsChoosesAndApplies(t *testing.T) {
	t.Parallel()
	// With its output in a file the command is not lent the terminal, but still reads it.
	for _, redirect := range []string{"", ">/dev/null"} {
		p := newProject(t)
		term := p.inTerminalWith(redirect, "exec", "--dir", p.dir, "--", "sh", "-c", "echo new | tee a b .envrc; echo ready >&2; read line")
		term.shows("^ready")
		term.enter("y")
		term.shows(`2 files changed \(\+2 -1\)\. Apply\? \[y\]es \[n\]o \[d\]iff \[c\]hoose\z`)
		p.holds("a=old")
		term.enter("d")
		term.shows(`\| -old\n  \| \+new`)
		term.enter("c")
		term.shows(`3 \[ \] added    .envrc`)
		term.enter("2-3")
		term.shows(`3 \[x\]`)
		term.enter("")
		term.shows(`Enter ends: *\n2 files changed .*hoose\z`)
		term.enter("y")
		term.endsAsItWas(0)
		p.holds(".envrc=new a=new")
	}
}

func TestAnAgentWorksOnAProjectOverMCP(t *testing.T) {
	t.Parallel()
	p := newSite(t, store.Options{Home: t.TempDir()}, "kept.idle = '1s'").project()
	start := func() (host, *exec.Cmd) {
		cmd := p.command("mcp", "--dir", p.dir)
		return connect(t, &sdk.CommandTransport{Command: cmd}), cmd
	}
	says := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	h, _ := start()
	says(h.call("edit_file", "path", p.dir+"/a", "old", "old", "new", "edited"), "Replaced")
	says(h.call("write_file", "path", "d/b", "content", "written"), "Wrote")
	says(h.call("run_command", "command", "pwd; mv d e; mv e/b .; rmdir e"), p.dir+"\n")
	says(h.call("list_files"), "b (7 bytes)")
	says(h.call("submit_changes", "summary", "as asked"), "Submitted: 2 files changed (+2 -1)")
	says(p.run("approvals", "show", p.waiting()), "as asked")
	p.holds("a=old")
	p.run("approvals", "approve", p.waiting())
	p.holds("a=edited b=written")
	says(h.call("submit_changes"), "was approved. 2 changes applied.\nThere is no new change")

	// The view outlasts a sandbox that has idled, and what was not submitted outlasts the host.
	h.call("delete_file", "path", "b")
	apitest.Until(t, "the sandbox to idle", func() bool { return strings.Contains(p.run("audit", "export", "--entries"), "sandbox.ended") })
	says(h.call("run_command", "command", "ls; echo again >a"), "started again")
	p.must(h.Close())
	p.run("approvals", "approve", p.waiting())
	p.holds("a=again")

	h, cmd := start()
	h.call("write_file", "path", "c", "content", "last")
	p.must(cmd.Process.Kill())
	_ = h.Wait()
	h.Close()
	p.run("approvals", "approve", p.waiting())
	p.holds("a=again c=last")
}
