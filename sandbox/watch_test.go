package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestFilesAreWrittenMovedAndWatchedAsProgramsDo(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		t.Run("memory", func(t *testing.T) { writeMoveAndWatch(t, runner, sandbox.Request{Policy: policy, User: "ada"}) })
		if policy.Engine == sandbox.Native || policy.Engine == sandbox.GVisor && os.Geteuid() == 0 {
			disk := &sandbox.Disk{Path: t.TempDir() + "/disk", MaxBytes: 64 << 20, MaxFiles: 1000}
			t.Run("disk", func(t *testing.T) {
				writeMoveAndWatch(t, runner, sandbox.Request{Policy: policy, User: "ada", Disk: disk})
			})
		}
	})
}

func writeMoveAndWatch(t *testing.T, runner *sandbox.Runner, req sandbox.Request) {
	const prefix = "user.test."
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	box, err := runner.Open(ctx, req)
	must(err)
	defer box.Close()
	write := func(name string, values map[string]string) error {
		return box.Overwrite(ctx, name, 4, strings.NewReader("text"), sandbox.Attributes{Prefix: prefix, Values: values})
	}
	watcher, err := box.Watch(ctx, box.Home(), sandbox.WatchOptions{Recursive: true, Prefix: prefix})
	must(err)
	defer watcher.Close()
	expect := func(want string) {
		t.Helper()
		events, err := watcher.Drain(ctx)
		var got []string
		for _, event := range events {
			got = append(got, fmt.Sprint(event.Kind, " ", event.Name))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("want the events %s, got %q, %v", want, got, err)
		}
	}
	must(write("/home/ada/file", nil))
	expect("c file, a file, w file")
	must(write("/home/ada/a/b/file", nil))
	expect("c a, c a/b, c a/b/file, w a/b/file")
	must(box.Carry(ctx, "/home/ada/a", "/home/ada/z"))
	expect("m a, c z")
	must(box.Remove(ctx, "/home/ada/z/b/file", false))
	expect("r z/b/file")

	process, err := box.Start(ctx, sandbox.Command{Argv: []string{"sh", "-ec", "cd; mv file z/b; ln -s b/file z/link; chmod 555 z/b"}})
	must(err)
	_, err = process.Wait()
	must(err)
	must(box.Carry(ctx, "/home/ada/z", "/tmp/z"))
	found, err := box.InspectTree(ctx, "/tmp", 3, prefix)
	must(err)
	var got []string
	for _, d := range found {
		got = append(got, fmt.Sprint(d.Name, " ", d.Mode, " ", d.Owner, " ", d.Target))
	}
	if want := "z drwxr-xr-x ada |z/b dr-xr-xr-x ada |z/b/file -rw-r--r-- ada |z/link Lrwxrwxrwx ada /tmp/z/b/file"; strings.Join(got, "|") != want {
		t.Errorf("the copy is %q", got)
	}
	if _, err := box.Inspect(ctx, "/home/ada/z", prefix); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the original: %v", err)
	}
	if err := write("/usr/file", nil); !errors.Is(err, sandbox.ErrReadOnly) && !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a write to the image: %v", err)
	}
	if err := write("/home/ada/noted", map[string]string{"by": "ada"}); errors.Is(err, sandbox.ErrUnsupported) {
		t.Log("this filesystem has no extended attributes")
	} else if d, failure := box.Inspect(ctx, "/home/ada/noted", prefix); d.Attributes["by"] != "ada" {
		t.Errorf("the attributes: %+v, %v, %v", d, err, failure)
	}
}
