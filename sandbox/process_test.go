package sandbox_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/sandboxtest"
	"github.com/glovebox/glovebox/sandbox"
)

// noise is bytes in which a lost, repeated or swapped chunk shows.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (l live) wantBadRequest(err error, field string) {
	l.Helper()
	if bad, ok := errors.AsType[*sandbox.RequestError](err); !ok || bad.Field != field {
		l.Errorf("got %v, want a bad request that names %s", err, field)
	}
}

var processCases = []liveCase{
	{"many at once have their own input, output and exit", func(l live) {
		var all []*dialogue
		for i := range 12 {
			all = append(all, l.talk(shell(`echo up; read word; echo "out $word"; echo "err $word" >&2; exit $1`, fmt.Sprint(i+1))))
		}
		for _, d := range all {
			d.expect("up\n")
		}
		for i := len(all) - 1; i >= 0; i-- {
			all[i].say(fmt.Sprintln(i))
			if r := all[i].ends(sandbox.StatusError, i+1); r.Stdout != fmt.Sprintln("up\nout", i) || r.Stderr != fmt.Sprintln("err", i) {
				l.Errorf("process %d printed %q and %q", i, r.Stdout, r.Stderr)
			}
		}
	}},
	{"every byte passes, and the result keeps a cut", func(l live) {
		var out bytes.Buffer
		in := noise(3 << 20)
		r := l.run(sandbox.Command{Argv: []string{"cat"}, Stdin: bytes.NewReader(in), Stdout: &out})
		if !bytes.Equal(out.Bytes(), in) || r.Status != sandbox.StatusOK || !r.Truncated {
			l.Errorf("%s, %d of %d bytes, truncated: %v", r.Status, out.Len(), len(in), r.Truncated)
		}
		l.prints(shell("cat; cat; echo empty"), "empty\n")
		l.prints(sandbox.Command{Argv: []string{"true"}, Stdin: bytes.NewReader(in)}, "")
	}},
	{"arguments arrive exactly", func(l live) {
		arguments := []string{"", " two  words ", "\xff\xfe", "$HOME *", "'\"\\\n", "-n", "é", strings.Repeat("x", 100_000), ""}
		var out bytes.Buffer
		l.run(sandbox.Command{Argv: append([]string{"printf", `%s\0`}, arguments...), Stdout: &out})
		if want := strings.Join(arguments, "\x00") + "\x00"; out.String() != want {
			l.Errorf("got %.100q, want %.100q", out.String(), want)
		}
	}},
	{"a folder and variables are one command's alone", func(l live) {
		l.prints(shell(`mkdir "a b"; printf '#!/bin/sh\necho mine\n' > "a b/tool"; chmod +x "a b/tool"`), "")
		const show = `echo "$(pwd -P),$SHARED,$BOTH,${EMPTY-unset},$(printf %s "$RAW" | od -An -tx1)"`
		cmd := shell(show)
		cmd.Dir, cmd.Env = "a b", map[string]string{"BOTH": "a=b", "EMPTY": "", "RAW": "\xff"}
		l.prints(cmd, "/workspace/a b,by all,a=b,, ff\n")
		l.prints(shell(show), "/workspace,by all,sandbox,unset,\n")
		l.prints(sandbox.Command{Argv: []string{"pwd"}, Dir: "/tmp"}, "/tmp\n")
		l.prints(sandbox.Command{Argv: []string{"./tool"}, Dir: "a b"}, "mine\n")
		l.prints(sandbox.Command{Argv: []string{"tool"}, Env: map[string]string{"PATH": "/absent:/workspace/a b"}}, "mine\n")
	}},
	{"a process inherits no descriptor and no ignored signal", func(l live) {
		l.talk(sandbox.Command{Argv: []string{"cat"}, Terminal: &sandbox.Terminal{}})
		l.prints(shell("cd /proc/self/fd; echo *"), "0 1 2 3\n") // the last is the folder that the shell reads
		l.prints(sandbox.Command{Argv: []string{"bash", "-c", "trap -p; yes | true; echo ${PIPESTATUS[0]}"}}, "141\n")
	}},
	{"what cannot start exits 127 or 126, with one line that names it", func(l live) {
		l.prints(shell(`echo true > plain; echo true > bare; echo '#!/absent' > orphan; chmod +x bare orphan; mkdir -m 0 locked`), "")
		for _, c := range []struct {
			cmd   sandbox.Command
			code  int
			words string
		}{
			{sandbox.Command{Argv: []string{"no-such\nprogram"}}, 127, "not found"},
			{sandbox.Command{Argv: []string{"./absent"}, Terminal: &sandbox.Terminal{}}, 127, "not found"},
			{sandbox.Command{Argv: []string{"plain/below"}}, 127, "not found"},
			{sandbox.Command{Argv: []string{"absent"}, Env: map[string]string{"PATH": "/workspace/locked:/bin"}}, 127, "not found"},
			{sandbox.Command{Argv: []string{"plain"}, Env: map[string]string{"PATH": "/workspace:/bin"}}, 126, "permission denied"},
			{sandbox.Command{Argv: []string{"./plain"}}, 126, "permission denied"},
			{sandbox.Command{Argv: []string{"/tmp"}}, 126, "permission denied"},
			{sandbox.Command{Argv: []string{"./bare"}}, 126, "no #! line"},
			{sandbox.Command{Argv: []string{"./orphan"}}, 126, "lacks the interpreter"},
			{sandbox.Command{Argv: []string{"true"}, Dir: "absent"}, 126, "working folder"},
		} {
			r := l.run(c.cmd)
			if r.ExitCode != c.code || r.Status != sandbox.StatusError || r.Stdout+r.Stderr != "" || r.Error == nil || strings.Contains(r.Error.Message, "\n") ||
				!strings.Contains(r.Error.Message, fmt.Sprintf("%q", c.cmd.Argv[0])) || !strings.Contains(r.Error.Message, c.words) {
				l.Errorf("%q: exit %d, %+v, output %q; want %d and %q", c.cmd.Argv, r.ExitCode, r.Error, r.Stdout+r.Stderr, c.code, c.words)
			}
		}
		if r := l.run(shell("exit 127")); r.ExitCode != 127 || r.Error != nil {
			l.Errorf("a program's own 127: %+v", r)
		}
	}},
	{"a bad command names its field", func(l live) {
		for field, cmd := range map[string]sandbox.Command{
			"argv":           {},
			"env":            {Argv: []string{"true"}, Env: map[string]string{"a=b": ""}},
			"dir":            {Argv: []string{"true"}, Dir: "a\x00"},
			"limits.timeout": {Argv: []string{"true"}, Timeout: time.Hour},
		} {
			_, err := l.box.Start(l.Context(), cmd)
			l.wantBadRequest(err, field)
		}
		d := l.talk(shell("cat"))
		l.wantBadRequest(d.Signal(0), "signal")
		l.wantBadRequest(d.Resize(sandbox.WindowSize{Rows: 1, Columns: 1}), "terminal")
	}},
	{"a signal reaches one process's group", func(l live) {
		caught, ended, spared := l.talk(python(`import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]); print("up"); signal.sigwait([signal.SIGUSR1]); sys.exit(3)`)), l.talk(shell("echo up; cat | cat")), l.talk(shell("cat"))
		caught.expect("up")
		ended.expect("up")
		l.check(errors.Join(caught.Signal(syscall.Signal(10)), ended.Signal(syscall.SIGTERM)))
		caught.ends(sandbox.StatusError, 3)
		ended.ends(sandbox.StatusError, 143)
		l.check(ended.Signal(syscall.SIGKILL)) // too late, and harmless

		early := l.talk(shell("cat"))
		l.check(early.Signal(syscall.SIGTERM))
		early.ends(sandbox.StatusError, 143)
		spared.say("still here\n")
		spared.expect("still here")
	}},
	{"a time limit ends one process, and keeps its output", func(l live) {
		spared, slow := l.talk(shell("cat")), shell("trap '' TERM INT; echo so far; cat")
		slow.Timeout = l.ample(time.Second)
		if r := l.talk(slow).ends(sandbox.StatusTimeout, 124); r.Stdout != "so far\n" {
			l.Errorf("kept %q", r.Stdout)
		}
		spared.input.Close()
		spared.ends(sandbox.StatusOK, 0)
	}},
	{"a kill takes the whole tree and nothing else", func(l live) {
		// A child, an orphan, a child in a session of its own, a daemon that is both, and a grandchild in a group of its own.
		const tree = `sleep 600 & a=$!; b=$(sleep 600 >/dev/null & echo $!); setsid sleep 600 & c=$!
d=$(setsid sleep 600 >/dev/null & echo $!)
bash -mc 'sleep 600 & echo $0 $!; wait' "$a $b $c $d"`
		spared := l.talk(shell(tree))
		others := strings.Fields(spared.line())
		killed, canceled := l.talk(shell(tree)), l.talk(shell(tree))
		pids := strings.Fields(killed.line() + " " + canceled.line())
		if len(pids) != 10 {
			l.Fatalf("the trees are %q", pids)
		}
		l.check(killed.Signal(syscall.SIGKILL))
		canceled.cancel()
		killed.ends(sandbox.StatusError, 137)
		canceled.ends(sandbox.StatusCanceled, 130)
		l.until(`(for pid; do ! test -e /proc/$pid || exit 1; done)`, pids...)
		l.until(`test "$(for pid; do cut -d' ' -f3 /proc/$pid/stat; done | tr -d '\n')" = SSSSS`, others...) // neither dead nor stopped
	}},
	{"a kill takes a child whose fork was under way", func(l live) {
		// With so many mappings to copy, the parent spends nearly all of its time in fork.
		const forker = `import mmap, os, time
held = [mmap.mmap(-1, 4096) for _ in range(10_000)]
for count in range(20):
    if not os.fork(): time.sleep(600); os._exit(0)
    if count == 0: print(os.getpid())
time.sleep(600)`
		for range 2 {
			d := l.talk(python(forker))
			session := d.line()
			l.check(d.Signal(syscall.SIGKILL))
			d.ends(sandbox.StatusError, 137)
			l.until(`! cat /proc/[0-9]*/stat 2>/dev/null | cut -d' ' -f6 | grep -qx $1`, session)
		}
	}},
	{"a daemon outlives its command, and may go on writing", func(l live) {
		l.prints(shell(`mkfifo ask answer; (read word < ask; head -c 1000000 /dev/zero && echo "$word" >&2 && echo "heard $word" > answer) & echo started`), "started\n")
		l.prints(shell("echo hello > ask; cat answer"), "heard hello\n")
	}},
	{"the process limit refuses one more, and ends nothing", func(l live) {
		l.policy.Limits.Processes, l.policy.Limits.Timeout = 12, l.ample(time.Minute)
		l = openLive(l.T, sandboxtest.Runner(l.T), sandbox.Request{Policy: l.policy})
		hog := l.talk(python(`import os, sys
for count in range(30):
    try:
        if not os.fork(): os.read(0, 1); os._exit(0)
    except OSError:
        break
print(count); sys.stdin.read()
for _ in range(count): os.wait()`))
		var count int
		if _, err := fmt.Sscan(hog.line(), &count); err != nil || count == 0 || count >= l.policy.Limits.Processes {
			l.Errorf("forked %d times under a limit of %d: %v", count, l.policy.Limits.Processes, err)
		}
		if r := l.run(shell("true")); r.ExitCode != 126 || r.Error == nil || !strings.Contains(r.Error.Message, "limit on processes") {
			l.Errorf("one more: %+v, %v", r, r.Error)
		}
		hog.input.Close()
		hog.ends(sandbox.StatusOK, 0)

		// What a process meets while it runs counts for that process, even if the Runner is closed under it, and for no later one.
		earlier := l.talk(python(`import os, sys
gate, latch = os.pipe(); count = 0
try:
    while count < 30 and (os.fork() or os.close(latch) or os.read(gate, 1) or os._exit(0)): count += 1
except OSError:
    pass
os.close(latch)
for _ in range(count): os.wait()
print("recovered"); input(); large = b"x" * (100 << 20); print("grown"); input()`))
		earlier.expect("recovered")
		if r := l.run(shell("echo room again")); r.Stdout != "room again\n" || len(r.LimitsReached) > 0 {
			l.Errorf("a later command: %+v", r)
		}
		earlier.say("\n")
		earlier.expect("grown")
		l.check(l.runner.Close())
		if r := earlier.ends(sandbox.StatusCanceled, 130); r.Usage.MemoryBytes < 100<<20 {
			l.Errorf("its peak was %d bytes", r.Usage.MemoryBytes)
		}
	}},
}
