package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// Command is a program to start in a Sandbox.
type Command struct {
	// Argv arrives exactly as given. Argv[0] is looked for in PATH unless it has a slash.
	Argv []string
	// Dir is the working folder: absolute, or relative to /workspace.
	Dir string
	// Env is added to the sandbox's variables.
	Env map[string]string
	// Stdin is read ahead of the program, in a goroutine that ends with the first
	// read to return after the process has. Nil is an empty input.
	Stdin io.Reader
	// Stdout and Stderr get every byte as it comes. One that blocks holds up that
	// output alone, and no limit. If they are the same writer, it gets one call
	// at a time, but what the program wrote to both at once may come in either order.
	Stdout, Stderr io.Writer
	// Terminal, when set, gives the process one: Stdin is typed on it, and Stdout gets
	// its screen. After the end of Stdin, Ctrl-D is typed whenever all else has been read.
	Terminal *Terminal
	// Timeout is the policy's if zero, and can be no longer.
	Timeout time.Duration
	// MaxStdout and MaxStderr are how many bytes the Result keeps. They are bound by the policy as Timeout is.
	MaxStdout, MaxStderr int
	// Linger keeps the sandbox from being frozen if the program exits and leaves processes running, until
	// the policy's Timeout has passed since its start. After that they run only while something else is open.
	// What they print in their first second still counts as the program's output.
	Linger bool
	// Login says that Argv is a login shell of bash, which should keep the sandbox's PATH although /etc/profile replaces it.
	// The script after a "-c" gains a first command for that.
	Login bool
}

// Process is a command that has been started.
type Process struct {
	task     *task
	terminal *guest.Stream
	// exited is closed before its output has been delivered, and done after.
	exited, done chan struct{}
	result       *Result
	err          error
}

// Start starts a command beside whatever else is running. Ending the context,
// or passing its time limit, kills it and all that it has started. A program
// that is missing or cannot be executed is a Result, with exit code 127 or 126.
func (s *Sandbox) Start(ctx context.Context, cmd Command) (*Process, error) {
	limits, err := s.policy.Limits.Tighten(Limits{Timeout: cmd.Timeout, Stdout: cmd.MaxStdout, Stderr: cmd.MaxStderr})
	if err := cmp.Or(err, checkArgv(cmd.Argv), checkEnv(cmd.Env), checkPath("dir", cmd.Dir), ctx.Err()); err != nil {
		return nil, err
	}
	if err := s.disk.admit(0); err != nil {
		return nil, err
	}
	release, err := s.acquire()
	if err != nil {
		return nil, err
	}
	finish := s.beginBeside()
	t, terminal := s.startCommand(cmd, limits)
	p := &Process{task: t, terminal: terminal, exited: make(chan struct{}), done: make(chan struct{}), result: s.launch.newResult()}
	go func() {
		defer close(p.done)
		p.err = finish(ctx, t, &Request{Argv: cmd.Argv, Policy: s.policy}, p.result, func() {
			if cmd.Linger && t.exit.LeftRunning && t.verdict == "" {
				s.lingerUntil(t.began.Add(s.policy.Limits.Timeout))
				p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(lingerWarning, s.policy.Limits.Timeout))
			}
			release()
			close(p.exited)
		})
	}()
	return p, nil
}

// beginBeside comes before a task that runs beside others. finish waits for that task and fills
// the result. It calls release as soon as it has no more to ask of the sandbox.
func (s *Sandbox) beginBeside() (finish func(_ context.Context, _ *task, _ *Request, _ *Result, release func()) error) {
	decisions := s.watchNetwork()
	s.commandsStarted.Add(1)
	return func(ctx context.Context, t *task, req *Request, result *Result, release func()) error {
		t.supervise(ctx)
		delivered := t.endOutput()
		t.judge()
		s.commandsEnded.Add(1)
		addSeen(result, decisions())
		release()
		delivered()
		err := t.conclude(result, req.program())
		t.explain(result, req)
		return err
	}
}

// Wait returns once the process has ended and its output has been written.
// The Result has no files. Its usage and its network decisions include
// those of whatever ran beside it.
func (p *Process) Wait() (*Result, error) {
	<-p.done
	return p.result, p.err
}

// PID waits until the program has been executed, and returns its process ID inside the sandbox, or zero if it could
// not start. That is only the sandbox's word, and means nothing on the host.
func (p *Process) PID() int { return p.task.process.PID() }

// EndedBy waits for the process to end, and returns Linux's number of the signal that ended it, or zero.
// Unlike Wait, it does not wait for a writer that holds up the output.
func (p *Process) EndedBy() int {
	if <-p.exited; p.task.exit.Signaled && p.task.exit.Status > 128 {
		return p.task.exit.Status - 128
	}
	return 0
}

// Signal sends a signal, by Linux's number, to the process's group.
// SIGKILL also goes to all else that the process has started.
func (p *Process) Signal(signal syscall.Signal) error {
	if signal < 1 || signal > 64 {
		return spec.Invalid("signal", "%d is not between 1 and 64", signal)
	}
	if signal == guest.SigKill {
		p.task.signaled.Store(true)
	}
	time.AfterFunc(p.task.sandbox.grace(), p.task.sandbox.keepAwake()) // or one that waits for a person would not get it
	p.task.process.Signal(byte(signal))
	return nil
}

// Resize changes the size of the process's terminal.
func (p *Process) Resize(size WindowSize) error {
	if p.terminal == nil {
		return spec.Invalid("terminal", "the process was started without one")
	}
	p.terminal.Resize(size.Rows, size.Columns)
	return nil
}

func (s *Sandbox) startCommand(cmd Command, limits Limits) (t *task, terminal *guest.Stream) {
	t = s.newTask(limits, newCapture(limits.Stdout, cmd.Stdout), newCapture(limits.Stderr, cmd.Stderr))
	inboxes := []*guest.Inbox{s.session.NewInbox()}
	if !sameWriter(cmd.Stdout, cmd.Stderr) {
		inboxes = append(inboxes, s.session.NewInbox())
	}
	env := map[string]string{}
	var stdin, stdout, stderr *guest.Stream
	if cmd.Terminal != nil {
		terminal = s.session.Terminal(inboxes[0], cmd.Terminal.Rows, cmd.Terminal.Columns)
		stdin, stdout, stderr, env["TERM"] = terminal, terminal, terminal, "xterm-256color"
	} else {
		stdin, stdout = s.session.Input(), s.session.Output(inboxes[0])
	}
	if cmd.Terminal == nil || cmd.Terminal.SeparateStderr {
		stderr = s.session.Output(inboxes[len(inboxes)-1])
	}
	maps.Copy(env, s.env)
	maps.Copy(env, cmd.Env)
	env = s.environment(env)
	search := cmp.Or(env["PATH"], s.launch.searchPath())
	if cmd.Login {
		cmd.Argv = guest.KeepPath(cmd.Argv, env, search)
	}
	descriptors := map[int]*guest.Stream{0: stdin, 1: stdout, 2: stderr}
	if s.lasting && cmd.Stdin == nil && cmd.Terminal == nil {
		delete(descriptors, 0) // given a pipe, a program such as ripgrep would search that, and not its folder
	}

	t.process = s.session.Start(guest.Program{
		Paths: programPaths(cmd.Argv[0], search), Argv: cmd.Argv, Env: pairs(env),
		Marked: s.lasting, Dir: s.inWorkspace(cmd.Dir), Descriptors: descriptors,
	})
	t.stops = []func(){func() { t.process.Signal(guest.SigKill) }}
	feed(stdin, cmd.Stdin)
	endRelays := t.relay(stdout, stderr, inboxes...)
	t.endOutput = func() func() {
		defer stdin.Close()
		defer stdout.Close()
		defer stderr.Close()
		if cmd.Linger && terminal == nil && t.exit.LeftRunning && t.verdict == "" {
			end := time.Now().Add(lateOutput)
			stdout.AwaitFinish(end)
			stderr.AwaitFinish(end)
		}
		return endRelays()
	}
	return t, terminal
}

// relay delivers what arrives in the inboxes. Whatever is neither stdout nor stderr is a harness's reports.
func (t *task) relay(stdout, stderr *guest.Stream, inboxes ...*guest.Inbox) (end func() (wait func())) {
	var stops []func() <-chan struct{}
	for _, inbox := range inboxes {
		stops = append(stops, inbox.Relay(func(from *guest.Stream, data []byte) {
			// A writer's error is its own affair: the run goes on, and is recorded.
			switch from {
			case stdout:
				_, _ = t.stdout.Write(data)
			case stderr:
				_, _ = t.stderr.Write(data)
			default:
				t.reports.Add(data)
			}
		}))
	}
	return func() func() {
		var delivered []<-chan struct{}
		for _, stop := range stops {
			delivered = append(delivered, stop())
		}
		return func() {
			for _, done := range delivered {
				<-done
			}
		}
	}
}

// feed copies a caller's input to a process, and then ends it.
func feed(stdin *guest.Stream, from io.Reader) {
	if from == nil {
		_ = stdin.CloseWrite() // never fails
		return
	}
	go func() {
		_, _ = io.Copy(stdin, from) // either the input or the process has ended
		_ = stdin.CloseWrite()
	}()
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

// programPaths lists where a shell would look for a program.
func programPaths(name, search string) (paths []string) {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	for folder := range strings.SplitSeq(search, ":") {
		paths = append(paths, cmp.Or(folder, ".")+"/"+name)
	}
	return paths
}

// environment adds to a process's own variables those that lead it to the packages and the proxy.
func (s *Sandbox) environment(own map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, s.toolEnv)
	maps.Copy(env, own)
	if packages := s.launch.packages.path; packages != "" {
		env["PYTHONPATH"] = strings.TrimPrefix(env["PYTHONPATH"]+":"+packages, ":")
		env["PATH"] = packages + "/bin:" + cmp.Or(env["PATH"], s.launch.searchPath())
	}
	if proxy := s.proxy.Load(); proxy != nil {
		maps.Copy(env, proxy.env())
	}
	return env
}

func pairs(env map[string]string) (list []string) {
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}
