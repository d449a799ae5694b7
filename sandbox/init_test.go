package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestFindingOutputsChangesNoTimeAndMissesNoRewrite(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy})
		if err != nil {
			t.Fatal(err)
		}
		// Calls can follow each other within one tick of the kernel's clock, and a rewrite then keeps the file's
		// time. Not every kernel shows that, so the small file is given one time, which is never in the past.
		const rewrite = `import os
assert turn == 0 or written == os.stat(name).st_mtime_ns
with open(name, "r+b" if turn else "wb") as file: file.seek(size - 1); file.write(bytes([turn]))
if size == 1: os.utime(name, (2**32, 2**32))
written = os.stat(name).st_mtime_ns`
		for _, size := range []int{1, 100_000} {
			for turn := range 10 {
				r, err := kept.Run(t.Context(), sandbox.Request{Code: fmt.Sprintf("size, turn = %d, %d; name = str(size)\n%s", size, turn, rewrite)})
				if err != nil || r.Status != sandbox.StatusOK || len(r.Files) != 1 || r.Files[0].Content[size-1] != byte(turn) {
					t.Fatalf("rewrite %d of %d bytes: %.300v, %v", turn, size, fmt.Sprintf("%+v", r), err)
				}
			}
		}
	})
}

// lookForConnection prints each way to the supervisor's connection that it finds. Every process
// starts as a copy of the init, which has that connection as its standard input and output.
// No code here makes a socket, so any that another process holds is the init's.
const lookForConnection = `import glob, os, stat
for path in glob.glob("/proc/[0-9]*/fd/*"):
    try:
        if path in ("/proc/1/fd/0", "/proc/1/fd/1"):
            os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK)); print("opened", path)
        elif not path.startswith("/proc/1/") and (stat.S_ISSOCK(os.stat(path).st_mode) or os.readlink(path).startswith("host:")):
            print("found", path)
    except OSError:
        pass
print("looked")`

func TestNoCodeFindsTheSupervisorsConnection(t *testing.T) {
	sandboxtest.Each(t, func(t *testing.T, runner *sandbox.Runner, policy sandbox.Policy) {
		sandboxtest.NeedNode(t, policy)
		files := []sandbox.File{{Path: "look.py", Content: []byte(lookForConnection)}}
		kept, err := runner.Keep(t.Context(), sandbox.Request{Policy: policy, Files: files})
		if err != nil {
			t.Fatal(err)
		}
		l := live{T: t, box: kept.Sandbox()}
		d := l.talk(onTerminal(shell("python3 -IS look.py; cat")))
		if said := d.line(); said != "looked" {
			t.Errorf("a command on a terminal: %s", said)
		}
		for _, req := range []sandbox.Request{
			{Language: sandbox.Python, Code: lookForConnection},
			{Language: sandbox.Shell, Code: "python3 -IS look.py"},
			{Language: sandbox.Node, Code: `void require("child_process").spawnSync("python3", ["-IS", "look.py"], {stdio: "inherit"})`},
		} {
			if r, err := kept.Run(t.Context(), req); err != nil || r.Stdout != "looked\n" {
				t.Errorf("%s: %+v, %v", req.Language, r, err)
			}
		}
		// The same look does see a socket where there is one.
		r, err := kept.Run(t.Context(), sandbox.Request{Code: "import socket; pair = socket.socketpair()\n" + lookForConnection})
		if err != nil || !strings.HasPrefix(r.Stdout, "found") {
			t.Errorf("with a socket to find: %+v, %v", r, err)
		}
	})
}
