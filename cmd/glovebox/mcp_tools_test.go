//go:build linux

package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/sandbox"
)

func TestRepositoryToolsOverStdio(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "[kept]\nsnapshots_per_token = 1\n")
	start := func(args ...string) assistant {
		return assistant{host: connect(t, &sdk.CommandTransport{Command: s.command(append([]string{"mcp"}, args...)...)})}
	}
	outside := start()
	m := outside.create("persistent", true, "metadata", []string{"task=a=b"})
	for _, part := range []func(assistant){modelRunsCommands, modelCancelsACommand, modelReadsFiles, modelChangesFiles, modelManagesASandbox} {
		part(m)
	}
	outside.works("^yes\n", "run_code", "language", "bash", "code", "read x; [[ $x == a ]] && echo yes", "stdin", "a\n")
	t.Run("typescript", func(t *testing.T) {
		sandboxtest.NeedNode(t, sandbox.Standard())
		m.works(`displayed\] 3`, "run_code", "language", "typescript", "code", "const n: number = await 2; n + 1")
	})
	m.fails("glovebox serve", "call_port", "port", 80, "preview", true)
	m.fails("between 1 and 65535", "call_port", "port", 0)
	outside.fails("not NAME=VALUE", "create_sandbox", "env", []string{"A"})
	outside.fails("env: cannot be this number", "create_sandbox", "env", 1)
	left := findID("run", m.works("still running", "run_command", "command", "sleep 50", "wait", 0))
	outside.works(left+` runs "sleep 50"`, "list_sandboxes")
	throwaway := outside.create()
	s.must(outside.Close())

	start("--profile", "strict").works("^There are no such", "list_sandboxes")
	outside = start()
	m.host, throwaway.host = outside.host, outside.host
	outside.works("^"+m.sandbox+" is stopped and persistent[^\n]*\n$", "list_sandboxes", "metadata", map[string]string{"task": "a=b"})
	outside.works("^There are no such", "list_sandboxes", "metadata", []string{"task=other"})
	m.fails("status interrupted", "follow_command", "run", left)
	m.fails("not found.*"+processesLost, "get_file", "path", "absent")
	m.works("^1\n2\n\nLines 1 to 2 of 5000.\n$", "get_file", "path", "numbers", "last_line", 2)
	throwaway.fails("shut down", "run_command", "command", "true")
	m.works("Deleted", "delete_sandbox")
	outside.works("^There are no such", "list_sandboxes")
}

func TestAModelCanMakeRoomOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, store.Options{Home: t.TempDir()}, "[kept]\ndisk_files = 50\n")
	m := assistant{host: connect(t, &sdk.CommandTransport{Command: s.command("mcp")})}.create("persistent", true)
	m.fails("kept.disk_files", "run_command", "command", "mkdir d; touch d/{1..60}; sleep 40")
	m.fails("kept.disk_files", "run_command", "command", "rm -r d")
	m.fails("itself cannot be", "delete_file", "path", "")
	m.works("Deleted", "delete_file", "path", "d")
	m.works("status ok", "run_command", "command", "test ! -e d")
}

func modelRunsCommands(m assistant) {
	if long := m.fails(`^\[\.\.\. \d+ bytes cut \.\.\.\].*\n400000\n.*exit code 3`, "run_command", "command", "seq 400000; exit 3"); len(long) > 10_500 {
		m.t.Errorf("the answer has %d bytes", len(long))
	}
	m.works("^oops\n.*status ok", "run_command", "command", "cat; echo oops >&2")
	m.fails("working folder: no such", "run_command", "command", "true", "cwd", "nowhere")
	m.fails("command: is empty", "run_command", "command", " ")

	// A command in the foreground goes on after its call has answered.
	first := m.works("^one\n.*still running", "run_command", "command", "mkfifo /tmp/go; echo one; cat /tmp/go", "until", "one")
	offset, _ := strconv.Atoi(regexp.MustCompile(`offset (\d+)`).FindStringSubmatch(first)[1])
	m.works("status ok", "run_command", "command", "echo two > /tmp/go")
	m.works("^two\n.*status ok", "follow_command", "run", findID("run", first), "offset", offset)

	run := findID("run", m.works("still running", "run_command", "command", "while read n; do echo $((n * 7)); done", "background", true, "wait", 0))
	m.works("^42\n.*offset 3", "follow_command", "run", run, "input", "6\n", "until", "42")
	m.fails("SIGTERM", "follow_command", "run", run, "signal", "please")
	m.works("^49\n.*status ok", "follow_command", "run", run, "input", "7\n", "close_input", true, "offset", 3)
	m.works("^42\n49\n.*already ended", "follow_command", "run", run, "signal", "TERM")
	m.fails("not found", "follow_command", "run", "run_0")
}

func modelCancelsACommand(m assistant) {
	outside := assistant{host: m.host}
	ctx, cancel := context.WithCancel(m.t.Context())
	defer cancel()
	go func() {
		_, _ = m.CallTool(ctx, &sdk.CallToolParams{Name: "run_command", Arguments: map[string]string{"sandbox": m.sandbox, "command": "sleep 55"}})
	}()
	var run string
	apitest.Until(m.t, "the command", func() bool { run = findID("run", outside.call("list_sandboxes")); return run != "" })
	cancel()
	m.fails("status canceled", "follow_command", "run", run, "wait", 45)
}

func modelReadsFiles(m assistant) {
	m.works("status ok", "run_command", "command", "seq 5000 > numbers; mkdir -p sub/empty; touch sub/none; ln -s ../numbers sub/link")
	m.works(`^empty/\nlink -> ../numbers\nnone \(0 bytes\)\n$`, "list_files", "path", "/workspace/sub/")
	m.works("^numbers .*\nsub/\n$", "list_files", "path", ".")
	m.works("is empty", "list_files", "path", "sub/empty")
	m.works("is empty", "get_file", "path", "sub/none")
	m.works("^1\n.*bytes cut.*5000\n.*5000 lines", "get_file", "path", "numbers")
	m.works("^4999\n5000\n\nLines 4999 to 5000 of 5000", "get_file", "path", "numbers", "first_line", 4999, "last_line", 9000)
	m.works("^1001\n.*\n3000\n\nLines 1001 to 3000 of", "get_file", "path", "numbers", "first_line", 1001)
	m.fails("has 5000 lines", "get_file", "path", "numbers", "first_line", 5001)
	m.fails("neither /workspace nor ~", "get_file", "path", "../tmp/go")
	m.fails("numbers", "list_files", "path", "numbers")
	m.fails("sub", "get_file", "path", "sub")
}

func modelChangesFiles(m assistant) {
	m.works("status ok", "run_command", "command", `printf 'caf\xe9\r\none\r\ntwo\r\n' > script; chmod 750 script`)
	m.works("line 2", "edit_file", "path", "script", "old", "one\ntwo", "new", "1\n2")
	m.fails("no match", "edit_file", "path", "script", "old", "one", "new", "")
	m.works("^750\n.*status ok", "run_command", "command", `stat -c %a script; printf 'caf\xe9\r\n1\r\n2\r\n' | cmp - script`)
	m.works("Wrote 0 bytes", "write_file", "path", "script", "content", "")
	m.works("^750 0\n", "run_command", "command", "stat -c '%a %s' script")
	m.fails("link to", "write_file", "path", "sub/link", "content", "x")
	m.fails("not a regular file", "write_file", "path", "sub", "content", "x")
	m.fails("not found", "edit_file", "path", "absent", "old", "a", "new", "b")

	m.works("Wrote", "write_file", "path", "new/digits", "content", "01234567")
	var edits sync.WaitGroup
	for digit := range 8 {
		edits.Go(func() {
			m.call("edit_file", "sandbox", m.sandbox, "path", "new/digits", "old", fmt.Sprint(digit), "new", "x")
		})
	}
	edits.Wait()
	m.works("^"+strings.Repeat("x", 8)+"\n$", "get_file", "path", "new/digits")
}

func modelManagesASandbox(m assistant) {
	m.works("status ok", "run_code", "code", "x = 42")
	m.works("is paused", "manage_sandbox", "action", "pause")
	m.fails("resume it first", "run_command", "command", "true")
	m.works("is running", "manage_sandbox", "action", "resume")
	m.works("42", "run_code", "code", "print(x)")
	m.works("kept until", "manage_sandbox", "action", "extend", "minutes", 90)
	m.fails("^minutes: .*kept.retention", "manage_sandbox", "action", "extend", "minutes", 1<<50)
	m.fails("must be pause", "manage_sandbox", "action", "stop")
	snapshot := findID("snap", m.works("Made", "manage_sandbox", "action", "snapshot"))
	m.fails("kept.snapshots_per_token", "manage_sandbox", "action", "snapshot")
	assistant{m.host, snapshot}.works("Deleted", "delete_sandbox")
	assistant{host: m.host}.fails("not found", "create_sandbox", "from", snapshot)
}
