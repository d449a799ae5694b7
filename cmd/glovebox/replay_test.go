//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/rootfs/deps/depstest"
)

func TestDiffNamesThePackageThatMovedAndReplayPinsIt(t *testing.T) {
	t.Parallel()
	index := depstest.Index(t)
	site := newSite(t, store.Options{Home: t.TempDir()}, fmt.Sprintf("[index]\nurl = %q\n", index.URL))
	run := func(args ...string) (run store.Run) {
		site.must(json.Unmarshal([]byte(site.run(append(args, "--json")...)), &run))
		return run
	}
	greet := []string{"run", "--no-cache", "--with", "greeting", "-c", "import greeting; print(greeting.TEXT)"}
	before := run(greet...)
	index.Add(depstest.Greeting("2.0"))
	after := run(greet...)
	if diff := site.run("runs", "diff", before.ID, after.ID); !strings.Contains(diff, "package greeting: 1.0 -> 2.0") {
		t.Errorf("the diff is %s", diff)
	}
	if replayed := run("runs", "replay", before.ID); replayed.Stdout != "hello 1.0\n" {
		t.Errorf("the replay gave %+v", replayed)
	}
	elsewhere := depstest.Index(t).URL
	if out, err := site.command("runs", "replay", before.ID, "--index-url", elsewhere).CombinedOutput(); err == nil || !strings.Contains(string(out), "not the index in use") {
		t.Errorf("a replay from another index gave %s", out)
	}
}
