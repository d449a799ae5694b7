package sandbox_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/testenv"
	"github.com/glovebox/glovebox/sandbox"
)

// toolchain makes a folder with a program in its bin, and a socket and a pipe that any user could open.
func toolchain(t *testing.T) string {
	folder, err := os.MkdirTemp("", "tool é,:") // short, for the socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	listener, err := net.Listen("unix", folder+"/socket")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	err = errors.Join(os.Mkdir(folder+"/bin", 0o755), os.WriteFile(folder+"/bin/lent-tool", []byte("#!/bin/sh\necho lent\n"), 0o755),
		syscall.Mkfifo(folder+"/pipe", 0o666), os.Chmod(folder, 0o777), os.Chmod(folder+"/socket", 0o777), os.Chmod(folder+"/pipe", 0o666))
	if err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(folder+"/pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	return folder
}

func TestAMountLendsFilesAndNoWayOut(t *testing.T) {
	folder := toolchain(t)
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		// In a folder that the image lacks, in one that it has read-only, and in one that is writable.
		for _, place := range []string{"/opt/lent/tool", "/etc/tool", "/workspace/tool"} {
			policy.Mounts = []sandbox.Mount{{Source: folder, Path: place}}
			r := sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Env: map[string]string{"AT": place}, Code: `import os, socket
os.system("lent-tool"); os.chdir(os.environ["AT"]); assert os.path.exists("/etc/passwd") and "bin" in os.listdir() and os.listdir("bin") == ["lent-tool"]
for way in (lambda: open("new", "x"), lambda: socket.socket(socket.AF_UNIX).connect("socket"), lambda: os.open("pipe", os.O_WRONLY | os.O_NONBLOCK)):
    try: print("open", way())
    except OSError: pass`})
			if wantPrinted(t, r, "lent"); len(r.Files)+len(r.Entries) > 0 {
				t.Errorf("at %s it gave outputs %v %v", place, r.Files, r.Entries)
			}
		}
	})
}

func TestAMountIsCurrentAndAsPrivateAsItWas(t *testing.T) {
	testenv.Root(t)
	folder := toolchain(t)
	if err := os.WriteFile(folder+"/key", []byte("canary"), 0o600); err != nil {
		t.Fatal(err)
	}
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		policy.Mounts = []sandbox.Mount{{Source: folder, Path: "/mnt/lent"}}
		if err := runner.Warm(policy, 1, nil); err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{"first", "and second"} {
			if err := os.WriteFile(folder+"/text", []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			wantPrinted(t, sandboxtest.Run(t, runner, sandbox.Request{Policy: policy, Language: sandbox.Shell, Code: "! cat /mnt/lent/text /mnt/lent/key"}), text)
		}
	})
}

func TestNoMountShowsGloveboxsHomeOrCoversTheSandboxsOwn(t *testing.T) {
	above := t.TempDir()
	home, link := filepath.Join(above, "home"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.MkdirAll(home+"/keys", 0o700), os.Symlink(above, link)); err != nil {
		t.Fatal(err)
	}
	runner, policy := configured(t, sandbox.Config{Home: home}), sandbox.Standard()
	for mount, want := range map[sandbox.Mount]string{
		{Source: above, Path: "/a"}: "Glovebox's home", {Source: link, Path: "/a"}: "Glovebox's home", {Source: home + "/keys", Path: "/a"}: "Glovebox's home",
		{Source: "/usr", Path: "/home"}: "sandbox's own", {Source: "/usr", Path: "/proc/1"}: "sandbox's own", {Source: "/usr", Path: "a"}: "absolute",
		{Source: "/dev/null", Path: "/a"}: "regular file", {Source: above + "/absent", Path: "/a"}: "no such file",
	} {
		policy.Mounts = []sandbox.Mount{mount}
		if _, err := runner.Run(t.Context(), sandbox.Request{Policy: policy}); !errors.As(err, new(*sandbox.RequestError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", mount, err, want)
		}
	}
}
