//go:build linux

package main

import (
	"context"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
)

// relay leads from a socket to the tests' PostgreSQL until cut is called.
func relay(t *testing.T, socket, database string) (cut func()) {
	to, err := pgconn.ParseConfig(database)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			network, address := pgconn.NetworkAddress(to.Host, to.Port)
			far, err := net.Dial(network, address)
			if err != nil {
				near.Close()
				continue
			}
			context.AfterFunc(ctx, func() { near.Close(); far.Close() })
			go func() { _, _ = io.Copy(near, far); near.Close() }()
			go func() { _, _ = io.Copy(far, near); far.Close() }()
		}
	}()
	cut = func() { listener.Close(); cancel() }
	t.Cleanup(cut)
	return cut
}

func TestDatabaseOutageIsRefusedAndPasses(t *testing.T) {
	t.Parallel()
	database, folder := storetest.Postgres(t), t.TempDir()
	socket := filepath.Join(folder, ".s.PGSQL.5432")
	through, _ := url.Parse(database)
	through.Host, through.RawQuery = "", "host="+folder
	site := newSite(t, store.Options{Home: t.TempDir(), URL: through.String()}, quickProbe)
	if out, err := site.command("serve", "--listen", "127.0.0.1:0").CombinedOutput(); err == nil || !strings.Contains(string(out), "that PostgreSQL is running") {
		t.Fatalf("a start with the database down: %v: %s", err, out)
	}

	cut := relay(t, socket, database)
	srv := site.serve("--pool", "0")
	kept := "POST /v1/sandboxes/" + apitest.JSON[store.Sandbox](srv.Client, 201, "POST /v1/sandboxes", "").ID + "/runs"
	srv.Call(200, kept, apitest.Code("x = 42"))
	across := srv.Start("import time; time.sleep(2)")
	srv.awaitRunning(1)
	cut()
	apitest.Until(t, "the server to miss its database", func() bool { return strings.Contains(srv.log(), "unavailable") })
	srv.Call(503, "GET /healthz", "")
	srv.Call(503, "POST /v1/runs", apitest.Code("pass"))

	relay(t, socket, database)
	apitest.Until(t, "the server to recover", func() bool { return srv.try("pass").Status == "ok" })
	for _, id := range []string{across, srv.Start("pass")} {
		if run := srv.Wait(id); run.Status != "ok" {
			t.Errorf("a run is %s: %s", run.Status, run.Warnings)
		}
	}
	if run := apitest.JSON[store.Run](srv.Client, 200, kept, apitest.Code("print(x)")); run.Stdout != "42\n" {
		t.Errorf("the kept sandbox gives %+v", run)
	}
	site.run("audit", "verify")
}

func TestStoreMovesAndIsRestoredFromABackup(t *testing.T) {
	t.Parallel()
	const gated = "[profiles.gated]\nrequire_approval = true\n"
	old, database := newSite(t, store.Options{Home: t.TempDir()}, gated), storetest.Postgres(t)
	want := func(s *site, text string, args ...string) {
		t.Helper()
		if out, _ := s.command(args...).CombinedOutput(); !strings.Contains(string(out), text) {
			t.Errorf("glovebox %s lacks %q: %s", args, text, out)
		}
	}
	old.run("run", "-c", "open('out.txt', 'w').write('42')")
	want(old, "apr_", "run", "--profile", "gated", "-c", "pass")
	old.run("store", "move", database)
	want(old, "moved to PostgreSQL", "runs", "list")

	moved, backup := newSite(t, store.Options{Home: old.home, URL: database}, gated), filepath.Join(t.TempDir(), "é backup.db")
	want(moved, "2 runs verified", "audit", "verify")
	moved.run("store", "backup", backup)
	want(moved, "it exists", "store", "backup", backup)
	want(moved, "not empty", "store", "restore", backup)

	cautious := newSite(t, store.Options{Home: t.TempDir(), URL: storetest.Postgres(t)}, gated)
	want(cautious, "no backup", "store", "restore", filepath.Join(old.home, "glovebox.toml"))
	want(cautious, "canceled 1", "store", "restore", backup)
	want(cautious, "[]", "approvals", "list", "--json")
	want(cautious, "2 runs verified", "audit", "verify")

	resumed := newSite(t, store.Options{Home: t.TempDir()}, gated)
	resumed.run("store", "restore", "--resume", backup)
	want(resumed, "apr_", "approvals", "list", "--json")

	again := newSite(t, store.Options{Home: t.TempDir()}, "")
	resumed.run("store", "backup", filepath.Join(again.home, store.FileName))
	want(again, "2 runs verified", "audit", "verify")
	_, err := storetest.Raw(t, store.Options{Home: again.home}).Exec("DELETE FROM audit WHERE seq = 2; PRAGMA wal_checkpoint")
	again.must(err)
	want(newSite(t, store.Options{Home: t.TempDir()}, ""), "damaged", "store", "restore", filepath.Join(again.home, store.FileName))
	want(again, "glovebox ", "version")
}
