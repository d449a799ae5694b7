//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// smallDisk returns a folder on a filesystem of its own.
func smallDisk(t *testing.T, size string) string {
	testenv.Root(t)
	folder := t.TempDir()
	if err := syscall.Mount("tmpfs", folder, "tmpfs", 0, "size="+size); err != nil {
		testenv.Missing(t, "cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
	return folder
}

// fill takes all that is free on a small disk, as another program might. It returns the file that has it.
func fill(folder string) string {
	name := filepath.Join(folder, "filler")
	f, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = f.Write(block)
	}
	f.Close()
	return name
}

func writeMiB(n int) string {
	return fmt.Sprintf("import os\nwith open('out', 'wb') as f:\n  for _ in range(%d): f.write(os.urandom(1 << 20))\nprint('written')", n)
}

func TestARunThatOutgrowsTheDiskFailsAlone(t *testing.T) {
	t.Parallel()
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		o.Home = smallDisk(t, "100m")
		site := newSite(t, o, "")
		srv := site.serve("--pool", "0")
		run := srv.Run(writeMiB(120))
		if run.Status != "error" || run.Stdout != "written\n" || len(run.Files) > 0 || !reflect.DeepEqual(srv.Wait(run.ID).Error, run.Error) {
			t.Fatalf("got %+v", run)
		}
		site.wantText(run.Error.Message, "120MiB of output files were not kept", "the server's disk has room for")
		srv.Call(200, "GET /healthz", "")
		// These come to more than the disk, so the oldest have to go.
		for range 12 {
			apitest.Until(t, "room for a run", func() bool { run = srv.try(writeMiB(8)); return run.Status == "ok" })
		}
		if text, _ := srv.Call(200, "GET /v1/runs/"+run.ID+"/files/out", ""); len(text) != 8<<20 {
			t.Errorf("the last run's file has %d bytes", len(text))
		}
		site.run("audit", "verify")
	})
}

func TestADiskThatSomethingElseFilledCanBeFreed(t *testing.T) {
	t.Parallel()
	home := smallDisk(t, "100m")
	site := newSite(t, store.Options{Home: home}, "[record]\nmax_size = \"0\"\n")
	srv := site.serve("--pool", "0")
	leaver := site.client(srv, "leaver")
	for range 5 {
		srv.Run(writeMiB(8))
	}
	fill(home)
	site.wantAnswer(srv.Client, 503, "GET /healthz", "", "disk is full")
	site.wantAnswer(srv.Client, 503, "POST /v1/runs", apitest.Code("pass"), "disk is full")
	if out := site.fail(125, "run", "-c", "print('it' + ' ran')"); strings.Contains(out, "it ran") || !strings.Contains(out, "disk is full") {
		t.Errorf("the command line said %s", out)
	}
	site.run("token", "revoke", "leaver")
	leaver.Call(401, "GET /v1/runs", "")

	_ = srv.stop(syscall.SIGKILL)
	srv = site.serve("--pool", "0")
	if srv.Call(503, "GET /healthz", ""); len(srv.List("status=ok")) != 5 {
		t.Errorf("with no bound on the record's size, runs were deleted: %v", srv.List(""))
	}
	site.wantText(site.run("runs", "prune", "--max-size", "9m"), "deleted 4 runs")
	apitest.Until(t, "the server to recover", func() bool { return srv.try("pass").Status == "ok" })
	srv.Call(200, "GET /healthz", "")
	site.run("audit", "verify")

	// With a bound, a server frees the room by itself.
	site.must(errors.Join(srv.stop(syscall.SIGTERM), os.Remove(filepath.Join(home, "filler"))))
	site.writeConfig("")
	srv = site.serve("--pool", "0")
	for range 4 {
		srv.Run(writeMiB(8))
	}
	fill(home)
	apitest.Until(t, "the server to make room", func() bool { return srv.try("pass").Status == "ok" })
	site.run("audit", "verify")
}

func TestAPrivateRunNamesTheFullDisk(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: smallDisk(t, "4m")}, "")
	local := site.command("run", "-c", "pass", "--no-record", "--file", "/dev/stdin")
	local.Stdin = bytes.NewReader(make([]byte, 6<<20))
	if out, _ := local.CombinedOutput(); local.ProcessState.ExitCode() != 125 || !bytes.Contains(out, []byte(site.home+": no space left on device; make room")) {
		t.Errorf("a large input gave %v: %s", local.ProcessState, out)
	}
}
