package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

var extensions = map[string]string{Python: ".py", Node: ".js", TypeScript: ".ts", Bash: ".sh", Shell: ".sh"}

// interpreters is what the pieces of code in one sandbox share, as the cells of
// a notebook do: one set of standard streams, and a process for each language.
type interpreters struct {
	inbox                          *guest.Inbox
	stdin, stdout, stderr, reports *guest.Stream
	harnesses                      map[string]*harness
	// dir is where the processes start, as in a Command. marked is as in a guest.Program.
	dir    string
	marked bool
	// jobs counts the pieces of code so far.
	jobs int
	// keep has a harness wait for more code when it has run some.
	keep bool
	// diskKills is how many kills over a full disk are known here. lost is set by one, until the next cell has been told.
	diskKills int
	lost      bool
}

// harness is an interpreter that takes jobs.
type harness struct {
	process *guest.Process
	jobs    *guest.Stream
	// starting is set until the forked Python has said that it is ready.
	starting bool
}

// startInterpreter gives it the shared streams, and any more descriptors.
func (s *Sandbox) startInterpreter(in *interpreters, which guest.Interpreter, env map[string]string, more map[int]*guest.Stream) *guest.Process {
	program := guest.Program{Argv: which.Argv, Env: pairs(env), Dir: s.inWorkspace(in.dir), Marked: in.marked,
		Descriptors: map[int]*guest.Stream{0: in.stdin, 1: in.stdout, 2: in.stderr}}
	maps.Copy(program.Descriptors, more)
	if !which.Forked { // the image's own, whatever PATH the code is given
		program.Paths = programPaths(which.Argv[0], s.launch.searchPath())
	}
	return s.session.Start(program)
}

func (s *Sandbox) sharedStreams() *interpreters {
	in := &s.interpreters
	if in.inbox == nil {
		in.open(s.session)
	}
	return in
}

func (in *interpreters) open(session *guest.Session) {
	in.inbox, in.harnesses = session.NewInbox(), map[string]*harness{}
	in.stdin, in.stdout, in.stderr, in.reports = session.Input(), session.Output(in.inbox), session.Output(in.inbox), session.Output(in.inbox)
}

func (s *Sandbox) startHarness(which guest.Interpreter, env map[string]string) *harness {
	return s.startHarnessOn(s.sharedStreams(), which, env)
}

func (s *Sandbox) startHarnessOn(in *interpreters, which guest.Interpreter, env map[string]string) *harness {
	h := &harness{jobs: s.session.Input(), starting: which.Forked}
	h.process = s.startInterpreter(in, which, env, map[int]*guest.Stream{guest.JobsFD: h.jobs, guest.ReportsFD: in.reports})
	in.harnesses[which.Name] = h
	return h
}

// awaitPython returns once the forked Python, if there is one, has imported what it was told to.
// It ends the sandbox if that takes longer than is allowed.
func (s *Sandbox) awaitPython(ctx context.Context, allowed time.Duration) error {
	in := &s.interpreters
	h := in.harnesses[guest.Python("", nil).Name]
	if h == nil || !h.starting {
		return nil
	}
	// What the imports print is no part of any run.
	complaint := newCapture(2000, nil)
	stop := in.inbox.Relay(func(from *guest.Stream, data []byte) {
		if from == in.stderr {
			_, _ = complaint.Write(data)
		}
	})
	dog := s.watchdog(allowed)
	defer dog.stop()
	select {
	case <-h.process.Idle():
		h.starting = false
		<-stop()
		return nil
	case <-ctx.Done():
		<-stop()
		return ctx.Err()
	case <-h.process.Done():
		<-stop()
	}
	if _, err := h.process.Wait(); s.usage().OOMKills > 0 {
		return errNoMemory
	} else if err != nil {
		return s.explain(err)
	} else if s.disk.killCount() != in.diskKills {
		return nil // the files must stay within reach, and a cell starts Python again once there is room
	}
	lines := strings.Split(strings.TrimSpace(complaint.String()), "\n")
	return &RefusedError{
		Cause: fmt.Sprintf("Python could not get ready: %q", lines[len(lines)-1]),
		Fix:   "preload only modules that the image or the profile's packages have",
	}
}

// startCode gives a request's code to its interpreter, which it starts if need be.
func (s *Sandbox) startCode(req *Request, job guest.Job) *task {
	in, which, env := s.sharedStreams(), s.interpreterFor(req), s.environment(req.Env)
	t := s.newCodeTask(in, req)
	if in.jobs == 0 {
		feed(in.stdin, req.Stdin)
	}
	job.Path, job.Params, job.Env, job.Keep = s.codePath(req), req.Params, pairs(env), in.keep
	in.jobs++
	if !which.Harnessed {
		t.process = s.startInterpreter(in, which, env, nil)
		return t
	}
	h := in.harnesses[which.Name]
	if h == nil {
		h = s.startHarness(which, env)
	}
	t.give(h, job.Encode(), in.keep, func() { s.end(errJobUnread) })
	return t
}

func (s *Sandbox) newCodeTask(in *interpreters, req *Request) *task {
	limits := req.Policy.Limits
	t := s.newTask(limits, newCapture(limits.Stdout, req.Stdout), newCapture(limits.Stderr, req.Stderr))
	t.reports.OnDisplay = req.OnDisplay
	t.endOutput = t.relay(in.stdout, in.stderr, in.inbox)
	t.stops = []func(){func() { t.process.Signal(guest.SigKill) }}
	return t
}

// give makes the task a job of a harness. If that is to be kept, and answers without having read all of it, unread is called.
func (t *task) give(h *harness, job []byte, keep bool, unread func()) {
	t.process, t.idle = h.process, h.process.Idle()
	select {
	case <-t.idle: // earlier code has said so once too often
	default:
	}
	sent := make(chan error, 1)
	go func() {
		_, err := h.jobs.Write(job)
		sent <- err
	}()
	if keep { // its variables may yet be saved
		over, repeated := make(chan struct{}), new(sync.WaitGroup)
		t.stops = slices.Insert(t.stops, 0, func() {
			if t.process.Signal(guest.SigInt); t.wall < t.sandbox.grace()/2 {
				repeated.Go(func() { t.interruptAgain(over) })
			}
		})
		endRelay := t.endOutput
		t.endOutput = func() func() {
			close(over)
			repeated.Wait() // or it could reach the next job
			if h.abandonJob(sent) && !h.ended() {
				unread()
			}
			return endRelay()
		}
	}
}

// interruptAgain is for a job that was stopped early. An interpreter ignores an interrupt until it has begun the job.
func (t *task) interruptAgain(over <-chan struct{}) {
	select {
	case <-over:
	case <-time.After(t.sandbox.grace() / 2):
		t.process.Signal(guest.SigInt)
	}
}

func (h *harness) ended() bool {
	select {
	case <-h.process.Done():
		return true
	default:
		return false
	}
}

// abandonJob reports whether a part of the job was still to be sent. An interpreter
// that answers without reading could otherwise make the code of every call pile up here.
func (h *harness) abandonJob(sent <-chan error) bool {
	_ = h.jobs.SetWriteDeadline(time.Now())    // never fails
	defer h.jobs.SetWriteDeadline(time.Time{}) //nolint:errcheck // nor does this
	return <-sent != nil
}

// checkInterpreters ends a sandbox in which one has died, since later code would start without its variables.
func (s *Sandbox) checkInterpreters() {
	s.forgetKilledInterpreters()
	for name, h := range s.interpreters.harnesses {
		if !h.ended() {
			continue
		}
		if exit, _ := h.process.Wait(); exit.Failed == 0 {
			s.end(errInterpreterDied)
		}
		h.jobs.Close()
		delete(s.interpreters.harnesses, name)
	}
}

func (s *Sandbox) interpreterFor(req *Request) guest.Interpreter {
	switch {
	case req.isNode():
		return guest.Node(s.Home())
	case req.isShell():
		return guest.Shell(req.program(), s.codePath(req))
	case !req.forksPython():
		return guest.FreshPython(s.Home(), s.launch.packages.path)
	}
	return guest.Python(s.launch.packages.path, nil)
}

// forksPython reports whether the code can run in a copy of the init.
// It cannot if one of its variables would come too late for a Python that is already up.
func (req *Request) forksPython() bool {
	for name := range req.Env {
		if strings.HasPrefix(name, "PYTHON") || strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "LC_") || name == "LANG" {
			return false
		}
	}
	return req.Language == Python
}

// codeFiles are what must be on disk for the next piece of code. A kept interpreter
// is handed its code directly, so that a full scratch space does not lock it out.
func (s *Sandbox) codeFiles(req *Request) []File {
	if req.Argv != nil {
		return nil
	}
	which := s.interpreterFor(req)
	if s.interpreters.keep && which.Harnessed && req.Name == "" {
		return which.Files
	}
	return append(which.Files, File{Path: s.codePath(req), Content: []byte(req.source())})
}

// codePath is where the next piece of code is, or is said to be.
func (s *Sandbox) codePath(req *Request) string {
	switch {
	case req.Name != "":
		return spec.Workspace + "/" + req.Name
	case s.interpreters.keep && !req.isShell():
		return fmt.Sprintf("%s/call_%d%s", s.Home(), s.interpreters.jobs+1, extensions[req.Language])
	}
	return s.Home() + "/main" + extensions[req.Language]
}

// source is the code without what an editor or a notebook adds, and its interpreter would trip on.
func (req *Request) source() string {
	code := strings.TrimPrefix(req.Code, "\uFEFF")
	switch {
	case req.Language == Python:
		code, _ = guest.RewriteMagics(code, req.Policy.Install)
		return code
	case !req.isShell():
		return code
	case req.Name != "" && !strings.Contains(code, "\n"): // a shell would take the whole file for its first comment
		return strings.ReplaceAll(code, "\r", "\n")
	}
	return strings.ReplaceAll(code, "\r\n", "\n")
}

// program is what the image must have: the command, the language's own, or bash for a shell script whose #! line names it.
func (req *Request) program() string {
	switch {
	case req.Argv != nil:
		return req.Argv[0]
	case req.Language == Shell && namesBash(req.source()):
		return "bash"
	case req.Language == Python:
		return "python3"
	case req.isNode():
		return "node"
	}
	return req.Language
}

func namesBash(script string) bool {
	first, _, _ := strings.Cut(script, "\n")
	return strings.HasPrefix(first, "#!") && strings.Contains(first, "bash")
}
