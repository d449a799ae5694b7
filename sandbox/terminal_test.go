package sandbox_test

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/glovebox/glovebox/sandbox"
)

func onTerminal(cmd sandbox.Command) sandbox.Command {
	cmd.Terminal = &sandbox.Terminal{WindowSize: sandbox.WindowSize{Rows: 24, Columns: 80}}
	return cmd
}

func interactiveBash() sandbox.Command {
	return onTerminal(sandbox.Command{Argv: []string{"bash", "--norc"}, Env: map[string]string{"PS1": "ready> ", "TERM": "dumb"}})
}

// afterErasing returns what a screen is left with.
func afterErasing(output string) string {
	erased := regexp.MustCompile("[^\b]\b \b")
	for erased.MatchString(output) {
		at := erased.FindStringIndex(output)
		output = output[:at[0]] + output[at[1]:]
	}
	return output
}

var terminalCases = []liveCase{
	{"it controls the process, and has its size", func(l live) {
		l.prints(onTerminal(shell(`test -t 0 -a -t 1 -a -t 2 && stty size && echo $TERM >&2`)), "24 80\r\nxterm-256color\r\n")
		if l.policy.Engine != sandbox.GVisor { // older releases have no /dev/tty
			l.prints(onTerminal(shell(`echo direct > /dev/tty`)), "direct\r\n")
		}
		l.prints(shell(`test -t 0 -o -t 1 -o -t 2 || echo none`), "none\n")
	}},
	{"standard error can be kept apart", func(l live) {
		cmd := onTerminal(shell(`echo out; test -t 2 || echo err >&2`))
		cmd.Terminal.SeparateStderr = true
		if r := l.run(cmd); r.Stdout != "out\r\n" || r.Stderr != "err\n" {
			l.Errorf("stdout %q, stderr %q", r.Stdout, r.Stderr)
		}
	}},
	{"a new size is a signal", func(l live) {
		d := l.talk(onTerminal(python(`import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH]); print("up")
signal.sigwait([signal.SIGWINCH]); print(*os.get_terminal_size())`)))
		d.expect("up")
		l.check(d.Resize(sandbox.WindowSize{Rows: 50, Columns: 300}))
		d.expect("300 50\r\n")
	}},
	{"Ctrl-C ends a command", func(l live) {
		d := l.talk(onTerminal(shell("echo up; exec sleep 600")))
		d.expect("up")
		d.say("\x03")
		d.ends(sandbox.StatusError, 130)
	}},
	{"bash has job control", func(l live) {
		d := l.talk(interactiveBash())
		if greeting := d.expect("ready> "); greeting != "" {
			l.Errorf("bash began with %q", greeting)
		}
		d.say("sh -c 'echo up$0; exec sed -u s/^/got-/' 1\r")
		d.expect("up1")
		d.say("first\r")
		d.expect("got-first") // so that the key does not come during the exec
		d.say("\x1a")
		d.expect("Stopped")
		d.expect("ready> ")
		d.say("fg\r")
		d.expect("s/^/got-/' 1\r\n")
		d.say("again\r")
		d.expect("got-again")
		d.say("\x03")
		d.expect("ready> ")
		d.say("echo status $?\r")
		d.expect("status 130")
		d.expect("ready> ")
		d.say("(exit 7)\r")
		d.expect("ready> ")
		d.say("\x04")
		d.ends(sandbox.StatusError, 7)
	}},
	{"a line can be edited before a program reads it", func(l live) {
		d := l.talk(onTerminal(python(`import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); print("up")
while line := os.read(0, 100): print(" got", line)`)))
		d.expect("up\r\n")
		d.say("abé")
		screen := d.expect("é") + "é"
		d.say("\x7f\x7f")
		screen += d.expect("\b \b\b \b") + "\b \b\b \b"
		d.say("c\r")
		screen += d.expect(` got b'ac\n'`)
		if got := afterErasing(screen); got != "ac\r\n" {
			l.Errorf("the screen has %q, from %q", got, screen)
		}
		for keys, read := range map[string]string{"\x7fx\r": `x\n`, "ab\x15c de\x17f\r": `c f\n`, "lost\x03kept\r": `kept\n`, "part\x04": "part"} {
			d.say(keys)
			d.expect(" got b'")
			if got := d.expect("'"); got != read {
				l.Errorf("%q was read as %s, want %s", keys, got, read)
			}
		}
	}},
	{"what is typed ahead reaches the next prompt", func(l live) {
		d := l.talk(interactiveBash())
		d.say("mkfifo go; echo waiting$?; cat go\r")
		d.expect("waiting0")
		d.say("echo ahead$?")
		d.expect("echo ahead$?")
		l.prints(shell(": > go"), "")
		d.expect("ready> ")
		d.expect("echo ahead$?")
		d.say("\r")
		d.expect("ahead0")
	}},
	{"a password is not shown", func(l live) {
		d := l.talk(onTerminal(shell(`stty -echo; echo up; read word; stty echo; echo "${#word} letters"`)))
		d.expect("up\r\n")
		d.say("secrex\x7ft\r")
		if shown := d.line(); shown != "6 letters" {
			l.Errorf("the screen showed %q", shown)
		}
	}},
	{"a raw program gets every key", func(l live) {
		d := l.talk(onTerminal(shell(`stty raw -echo; echo up; head -c 6 | od -An -tx1`)))
		d.expect("up")
		d.say("\x03\x1a\x04\x7f\r\xff")
		d.expect("03 1a 04 7f 0d ff")
	}},
	{"the end of the input ends a shell", func(l live) {
		cmd := interactiveBash()
		cmd.Stdin = strings.NewReader("sleep 0.1\n(exit 7)\n")
		if r := l.run(cmd); r.ExitCode != 7 {
			l.Errorf("bash: %s with %d, %q", r.Status, r.ExitCode, r.Stdout)
		}
	}},
	{"Ctrl-D, and the end of the input, end those who read lines", func(l live) {
		const tryIt = `import os; keys, tty = os.openpty(); os.set_blocking(tty, False); os.write(keys, b"\x04"); os.read(tty, 1)`
		if l.policy.Engine == sandbox.GVisor && strings.Contains(l.run(python(tryIt)).Stderr, "BlockingIOError") {
			l.Skip("under this release of runsc, a read of a terminal never returns the end of a file")
		}
		d := l.talk(onTerminal(shell("cat")))
		d.say("\x04")
		d.ends(sandbox.StatusOK, 0)
		for input, want := range map[string]string{"": "0", "line\n": "5", "no newline": "10", strings.Repeat("many lines\n", 2000): "22000"} {
			cmd := onTerminal(shell(`echo "counted $(wc -c), then $(wc -c)" >&2`))
			cmd.Stdin, cmd.Terminal.SeparateStderr = strings.NewReader(input), true
			if r := l.run(cmd); r.Stderr != "counted "+want+", then 0\n" {
				l.Errorf("%.20q: %s, %q", input, r.Status, r.Stderr)
			}
		}
	}},
	{"all of the screen arrives before the exit", func(l live) {
		var screen bytes.Buffer
		cmd := onTerminal(shell("head -c 500000 /dev/zero"))
		cmd.Stdout = &screen
		if r := l.run(cmd); r.Status != sandbox.StatusOK || screen.Len() != 500_000 {
			l.Errorf("%s, %d bytes", r.Status, screen.Len())
		}
	}},
	{"running out of them refuses one command", func(l live) {
		hog := l.talk(python(`import os
try:
    for count in range(300): os.close(os.openpty()[1])
except OSError:
    print("out")
else:
    print("plenty")
input()`))
		out, r := hog.line() == "out", l.run(onTerminal(shell("true")))
		if out && (r.ExitCode != 126 || r.Error == nil || !strings.Contains(r.Error.Message, "terminal")) || !out && r.ExitCode != 0 {
			l.Errorf("out of terminals: %v; exit %d, %v", out, r.ExitCode, r.Error)
		}
		hog.say("\n")
		hog.ends(sandbox.StatusOK, 0)
	}},
}
