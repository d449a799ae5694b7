//go:build linux

package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

const quickServer = "[server]\npool = 0\n" + quickProbe

// wantRestarted checks that a sandbox has its file, and says that it was started again.
func wantRestarted(t *testing.T, c apitest.Client, path, content string) {
	t.Helper()
	run := apitest.JSON[store.Run](c, 200, "POST "+path+"/commands", `{"command": "cat a"}`)
	if run.Stdout != content || !strings.Contains(fmt.Sprint(run.Warnings), "processes and variables were lost") {
		t.Fatalf("it has %q, with the warnings %q", run.Stdout, run.Warnings)
	}
}

func newDisk(c apitest.Client, content string) (path string) {
	path = "/v1/sandboxes/" + apitest.JSON[store.Sandbox](c, 201, "POST /v1/sandboxes", `{"persistent": true}`).ID
	c.Call(204, "PUT "+path+"/files/a", content)
	return path
}

// attachesThrough talks to a command over a WebSocket.
func attachesThrough(t *testing.T, c apitest.Client, path string) {
	t.Helper()
	run := apitest.JSON[store.Run](c, 202, "POST "+path+"/commands", `{"command": "head -c 4", "background": true}`)
	conn, _, err := websocket.Dial(t.Context(), c.URL+path+"/commands/"+run.ID+"/attach", //nolint:bodyclose // the connection owns it
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Token}}})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.CloseNow() //nolint:errcheck // the test is over
	if err := conn.Write(t.Context(), websocket.MessageBinary, []byte("ping")); err != nil {
		t.Fatal(err)
	}
	if _, echo, err := conn.Read(t.Context()); string(echo) != "\x01ping" {
		t.Fatalf("it answered %q, %v", echo, err)
	}
}

func TestADiskOutlastsItsServerAndIsBackedUpFromAnother(t *testing.T) {
	t.Parallel()
	database := storetest.Postgres(t)
	there, here := newSite(t, store.Options{Home: t.TempDir(), URL: database}, quickServer), newSite(t, store.Options{Home: t.TempDir(), URL: database}, quickServer)
	holder, other := there.serve(), here.serve()
	app := apitest.Client{T: t, URL: other.URL, Token: holder.Token}
	far, near := newDisk(holder.Client, "far"), newDisk(app, "near")
	snapshot := apitest.JSON[store.Snapshot](app, 201, "POST "+far+"/snapshots", "").ID

	_ = holder.stop(syscall.SIGKILL)
	// Until PostgreSQL has noticed, a call about that sandbox is still forwarded, and gets 502. A list never is.
	apitest.Until(t, "the death to be seen", func() bool {
		stopped, _ := app.Call(200, "GET /v1/sandboxes?state=stopped", "")
		return strings.Contains(stopped, filepath.Base(far))
	})
	app.Call(200, "GET "+far, "")
	for _, route := range []string{"GET " + far + "/files/a", "POST " + far + "/resume", "POST " + far + "/snapshots", "DELETE " + far} {
		if text, _ := app.Call(502, route, ""); !strings.Contains(text, "is away") {
			t.Errorf("%s: %s", route, text)
		}
	}
	backups := t.TempDir()
	out, err := here.command("store", "backup", filepath.Join(backups, "partial.db")).CombinedOutput()
	if err == nil || !strings.Contains(string(out), filepath.Base(far)+": the server that has its files is away") {
		t.Errorf("a backup without one server: %v: %s", err, out)
	}

	there.serve()
	wantRestarted(t, app, far, "far")
	attachesThrough(t, app, far)
	backup := filepath.Join(backups, "whole.db")
	here.run("store", "backup", backup)
	app.Call(204, "DELETE "+far, "")
	if _, err := os.Stat(filepath.Join(there.home, "disks", filepath.Base(far))); err == nil {
		t.Error("a deletion through another server left the files")
	}

	// The new store is in a home that still has one of the disks, with newer work on it.
	app.Call(204, "PUT "+near+"/files/a", "newer")
	here.must(other.stop(syscall.SIGTERM))
	restored := newSite(t, store.Options{Home: here.home}, quickServer)
	restored.run("store", "restore", backup)
	last := restored.serve()
	app.URL = last.URL
	wantRestarted(t, app, far, "far")
	wantRestarted(t, app, near, "near")
	if aside, _ := filepath.Glob(filepath.Join(here.home, "disks", filepath.Base(near)+".before-restore-*", "workspace", "a")); len(aside) != 1 {
		t.Error("the restore destroyed work that was newer than the backup")
	}
	app.Call(201, "POST /v1/sandboxes", fmt.Sprintf(`{"from": %q}`, snapshot))

	restored.must(last.stop(syscall.SIGTERM))
	moved := storetest.Postgres(t)
	restored.run("store", "move", moved)
	final := newSite(t, store.Options{Home: here.home, URL: moved}, quickServer)
	app.URL = final.serve().URL
	wantRestarted(t, app, far, "far")
	final.run("audit", "verify")
}
