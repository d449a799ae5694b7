//go:build linux

package main

import (
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
)

// deskSoon has a question expire before a call's usual wait is over, so a model that is told only then fails the test.
const deskSoon = "[approvals]\nrequest_expires = \"18s\"\n"

func TestAModelIsToldOfAHeldRequestAndCollectsTheResult(t *testing.T) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		d := newDesk(t, store.Options{Home: t.TempDir()}, deskSoon)
		m := assistant{host: connect(t, &sdk.CommandTransport{Command: d.command("mcp", "--ask", d.fill("POST HOST"))})}
		deskModelCollects(d, m)

		left := deskModelIsTold(m, "/left", "get_run", "run_code", "code", d.code("POST /left"))
		d.must(m.Close())
		d.contains(d.run("approvals", "show", findID("apr", left)), "withdrawn")
		if d.host.count("/left") != 0 {
			t.Error("a request was sent as its host left")
		}
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		d := newDesk(t, store.Options{Home: t.TempDir()}, deskRules+deskSoon).start()
		deskModelCollects(d, assistant{host: connect(t, overHTTP(d.app, ""))})
	})
}

// deskModelIsTold makes a call that must answer, undecided, with the request that waits and the tool to call next.
func deskModelIsTold(m assistant, path, next, tool string, arguments ...any) string {
	m.t.Helper()
	told := m.works("POST [^ ]*"+path+" waits for a person.*apr_.*"+next, tool, arguments...)
	if strings.Contains(told, "gbl_") {
		m.t.Errorf("the model has a link that can decide: %s", told)
	}
	return told
}

func deskModelCollects(d *desk, m assistant) {
	told := deskModelIsTold(m, "/first", "get_run", "run_code", "code", d.code("POST /first", "POST /second"))
	run := findID("run", told)
	d.run("approvals", "approve", findID("apr", told))
	told = deskModelIsTold(m, "/second", "get_run", "get_run", "run", run)
	d.run("approvals", "refuse", findID("apr", told), "--reason", "too dear")
	m.works("^200\n403 .*too dear.*status ok.*/second was refused", "get_run", "run", run)

	kept := m.create()
	told = deskModelIsTold(kept, "/cell", "get_run", "run_code", "code", d.code("POST /cell"))
	d.run("approvals", "approve", findID("apr", told))
	m.works("^200\n.*status ok", "get_run", "run", findID("run", told))

	kept.works("Wrote", "write_file", "path", "pay.py", "content", d.code("POST /command"))
	told = deskModelIsTold(kept, "/command", "follow_command", "run_command", "command", "python3 pay.py")
	d.run("approvals", "approve", findID("apr", told))
	kept.works("^200\n.*status ok", "follow_command", "run", findID("run", told), "wait", 45)

	for path, want := range map[string]int{"/first": 1, "/second": 0, "/cell": 1, "/command": 1} {
		if got := d.host.count(path); got != want {
			d.t.Errorf("the host has had %s %d times, want %d", path, got, want)
		}
	}
}
