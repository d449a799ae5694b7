//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/record/store/storetest"
)

// cgroups returns the control groups of a process's sandboxes.
func cgroups(pid int) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), fmt.Sprintf("glovebox-%d-", pid)) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

const forever = "import time; time.sleep(55)"

func TestNothingIsLostOrLeakedAfterSIGKILL(t *testing.T) {
	storetest.EachPlace(t, func(t *testing.T, o store.Options) {
		t.Parallel()
		site := newSite(t, o, "[server]\nmax_sandboxes = 3\n")
		first := site.serve("--pool", "2")
		inFlight := []string{first.Start(forever)}
		first.awaitRunning(1)

		var answered sync.Map
		var load sync.WaitGroup
		for range 4 {
			load.Go(func() {
				for run := first.try("print(6*7)"); run.ID != ""; run = first.try("print(6*7)") {
					answered.Store(run.ID, true)
				}
			})
		}
		// The command line writes to the same store meanwhile.
		for len(first.List("status=ok")) < 20 {
			var run store.Run
			site.must(json.Unmarshal([]byte(site.run("run", "--json", "-c", "print(6*7)")), &run))
			answered.Store(run.ID, true)
		}
		var accepted []string
		for i := range 20 {
			accepted = append(accepted, first.Start(fmt.Sprintf("import time; time.sleep(.1); print(%d)", i)))
		}
		if len(cgroups(first.cmd.Process.Pid)) == 0 {
			t.Fatal("the sandboxes' cgroups are not where this test looks for leaks")
		}
		_ = first.stop(syscall.SIGKILL)
		load.Wait()

		waiting, err := storetest.Open(t, o).Runs(t.Context(), store.RunFilter{Status: "queued", Limit: 100})
		if err != nil || len(waiting) == 0 {
			t.Fatalf("no run was left in the queue: %v", err)
		}
		second := site.serve("--pool", "0")
		for id := range answered.Range {
			if run := second.Wait(id.(string)); run.Status != "ok" || run.Stdout != "42\n" {
				t.Errorf("an answered run is now %+v", run)
			}
		}
		for _, queued := range waiting {
			if run := second.Wait(queued.ID); run.Status != "ok" {
				t.Errorf("a run that had not begun is %s", run.Status)
			}
		}
		for _, id := range accepted {
			if run := second.Wait(id); run.Status != "ok" {
				inFlight = append(inFlight, id)
			}
		}
		for _, id := range inFlight {
			if run := second.Wait(id); run.Status != "interrupted" {
				t.Errorf("a run that was in flight is %s", run.Status)
			}
		}
		if running := second.List("status=running"); len(running) > 0 {
			t.Errorf("still running: %v", running)
		}
		site.run("audit", "verify")
		site.must(second.stop(syscall.SIGTERM))
		owners, _ := filepath.Glob(filepath.Join(o.Home, "owners", "*"))
		if left := append(cgroups(first.cmd.Process.Pid), cgroups(second.cmd.Process.Pid)...); len(left) > 0 || len(owners) > 1 { // this test is an owner
			t.Errorf("leaked: %v %v", left, owners)
		}
	})
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	site := newSite(t, store.Options{Home: t.TempDir()}, "[server]\nmax_sandboxes = 2\ndrain = \"6s\"\n")
	srv := site.serve()
	if !strings.Contains(srv.log(), "glovebox token create") {
		t.Errorf("the first start does not show how to get in: %s", srv.log())
	}
	var short, long store.Run
	var both sync.WaitGroup
	both.Go(func() { long = srv.try(forever) })
	srv.awaitRunning(1)
	both.Go(func() { short = srv.try("import time; time.sleep(2)") })
	srv.awaitRunning(2)
	queued := srv.Start("pass")
	site.must(srv.stop(syscall.SIGTERM))
	both.Wait()
	if short.Status != "ok" || long.Status != "interrupted" || !strings.Contains(site.run("runs", "list", "--status", "queued"), queued) {
		t.Errorf("short: %q, long: %q, in the record: %s", short.Status, long.Status, site.run("runs", "list"))
	}
}
