//go:build linux

package main

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/sandbox"
)

// assistant calls tools as a model would. Once it has a sandbox, every call names that.
type assistant struct {
	host
	sandbox string
}

func (m assistant) expect(wantError bool, pattern, tool string, arguments []any) string {
	m.t.Helper()
	if m.sandbox != "" {
		arguments = append([]any{"sandbox", m.sandbox}, arguments...)
	}
	text, isError := m.try(tool, arguments...)
	if isError != wantError || !regexp.MustCompile("(?s)"+pattern).MatchString(text) {
		m.t.Fatalf("%s %.300v: want %q and error %t, got error %t and:\n%s", tool, arguments, pattern, wantError, isError, text)
	}
	return text
}

// works returns the answer of a call that must succeed and match the pattern.
func (m assistant) works(pattern, tool string, arguments ...any) string {
	m.t.Helper()
	return m.expect(false, pattern, tool, arguments)
}

func (m assistant) fails(pattern, tool string, arguments ...any) string {
	m.t.Helper()
	return m.expect(true, pattern, tool, arguments)
}

func (m assistant) create(arguments ...any) assistant {
	m.t.Helper()
	return assistant{m.host, findID("sbx", m.works("^Created", "create_sandbox", arguments...))}
}

const processesLost = "Warning: .*processes and variables"

func TestADaysWorkThroughMCP(t *testing.T) {
	t.Parallel()
	eachWorkday(t, func(t *testing.T, w *workday) {
		outside := assistant{host: connect(t, overHTTP(w.server.Client, ""))}
		persistent := w.engine != sandbox.Docker
		if !persistent {
			outside.fails("docker.*disk", "create_sandbox", "persistent", true)
		}
		m := outside.create("persistent", persistent, "env", w.project.Env, "metadata", []string{"task=greeting"})
		m.works("Cloning", "run_command", "command", "git clone "+w.project.GitURL)
		m.works(`\.git/.*\ngreeting.py \(\d+ bytes\)`, "list_files", "path", "project")
		m.works("installed shout.*added 1 package", "run_command", "cwd", "project", "command", "pip install -r requirements.txt && npm install")

		m.fails("GOODBYE WORLD!.*exit code 1", "run_command", "cwd", "project", "command", "python3 -m unittest")
		m.works(`^def greet.*"goodbye ".*Lines 4 to 5 of 5`, "get_file", "path", "project/greeting.py", "first_line", 4)
		m.works("line 5", "edit_file", "path", "project/greeting.py", "old", "goodbye", "new", "hello")
		m.works("OK", "run_command", "cwd", "project", "command", "python3 -m unittest")

		server := serveProject(m)
		link := regexp.MustCompile(`http://\S+`).FindString(m.works("link", "call_port", "port", 3000, "preview", true))
		if page := openPreview(t, w.server.URL, link); !strings.Contains(page, "** project **") {
			t.Errorf("the preview shows %q", page)
		}
		snapshot := findID("snap", m.works("^Made", "manage_sandbox", "action", "snapshot"))
		m.works("Wrote", "write_file", "path", "~/notes/later.txt", "content", "after the snapshot")

		w.killAndRestart()
		outside = assistant{host: connect(t, overHTTP(w.server.Client, ""))}
		m.host = outside.host
		found := outside.works(snapshot, "list_sandboxes", "metadata", []string{"task=greeting"})
		m.fails("status interrupted", "follow_command", "run", server)
		if persistent {
			if !strings.Contains(found, m.sandbox+" is stopped") {
				t.Fatalf("the list has %s", found)
			}
			m.works("^after the snapshot.*"+processesLost, "get_file", "path", "~/notes/later.txt")
			m.works("OK", "run_command", "cwd", "project", "command", "python3 -m unittest")
		} else {
			m.fails("died", "run_command", "command", "true")
		}
		restored := outside.create("persistent", persistent, "from", snapshot)
		restored.fails("not found", "get_file", "path", "~/notes/later.txt")
		restored.works("OK.* M greeting.py", "run_command", "cwd", "project", "command", "python3 -m unittest 2>&1 && git status --short")
		if !persistent {
			m = restored
		}
		m.fails("3000 is closed", "call_port", "port", 3000)
		m.works("exit code 137", "follow_command", "run", serveProject(m), "signal", "KILL")
		m.fails("3000 is closed", "call_port", "port", 3000)
		w.site.run("audit", "verify")
	}, sandbox.Native, sandbox.Docker) // one with disks, and one without; the Python client's day has every engine
}

// serveProject starts the dev server, uses it, and returns its run's ID.
func serveProject(m assistant) string {
	m.t.Helper()
	started := m.works("listening on 3000.*still running", "run_command", "cwd", "project", "command", "npm start", "background", true, "until", "listening on 3000")
	m.works(`^<h1>\*\* project \*\*</h1>.*HTTP 200`, "call_port", "port", 3000)
	m.works(`^\*\* hi \*\*\n`, "call_port", "port", 3000, "method", "WEBSOCKET", "body", "hi")
	return findID("run", started)
}

// openPreview follows a link as a browser would. The server stands in as a proxy, since not every resolver knows *.localhost.
func openPreview(t *testing.T, server, link string) string {
	address, _ := url.Parse(server)
	jar, _ := cookiejar.New(nil)
	response, err := (&http.Client{Jar: jar, Transport: &http.Transport{Proxy: http.ProxyURL(address)}}).Get(link)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return string(page)
}
