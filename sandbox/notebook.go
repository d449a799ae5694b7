package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

// The parts that a notebook's displays can have, beside the usual ones.
const (
	// MIMEValue marks a display of the cell's final expression.
	MIMEValue = "application/vnd.glovebox.value"
	// MIMETable is a DataFrame, as a JSON object of its columns.
	MIMETable = "application/vnd.glovebox.table+json"
	// MIMEChart is the type, the labels and the data of a matplotlib figure, as JSON.
	MIMEChart = "application/vnd.glovebox.chart+json"
)

// Notebook is an interpreter of its own in a Kept sandbox. Its cells run beside all else, as
// commands do, so their results have no files. If it dies the sandbox lasts, and the next cell starts another.
// The threads and processes that a cell leaves go on until its time is up, and then only while something else is open.
//
// It is closer to Jupyter than Kept.Run is: bash keeps its variables too, open figures and saved
// images are shown, tables and charts come with their data, and an exception is not printed as well.
type Notebook struct {
	kept          *Kept
	language, dir string

	// turn is held by the cell that runs, and guards the rest.
	turn sync.Mutex
	// own has the streams of harness, which is nil until a cell needs it.
	own     interpreters
	harness *harness
}

// NewNotebook starts nothing yet. The folder is where its interpreter starts, as in a Command.
func (k *Kept) NewNotebook(language, dir string) (*Notebook, error) {
	if !slices.Contains([]string{Python, Node, TypeScript, Bash}, language) {
		return nil, spec.Invalid("language", "%.40q is none of python, node, typescript and bash", language)
	}
	return &Notebook{kept: k, language: language, dir: dir}, checkPath("cwd", dir)
}

// Run runs a cell, or returns ErrBusy during another. Of the request it takes Code, the callbacks and writers,
// limits as Kept.Run does, Policy.Install, and Env, which lasts for this cell. A cell past its time, or whose context ends, is
// interrupted, and if it does not yield its interpreter is killed.
func (n *Notebook) Run(ctx context.Context, asked Request) (*Result, error) {
	k := n.kept
	req := Request{Code: asked.Code, Language: n.language, Env: asked.Env, Policy: asked.Policy,
		Stdout: asked.Stdout, Stderr: asked.Stderr, OnDisplay: asked.OnDisplay, OnPhase: asked.OnPhase}
	if n.language == Python {
		req.Code = dedent(req.Code)
	}
	if err := k.setCellPolicy(&req); err != nil {
		return nil, err
	}
	req.Policy.Install = req.Policy.Install && asked.Policy.Install
	if err := cmp.Or(req.Validate(), n.CheckEnv(req.Env)); err != nil {
		return nil, err
	} else if !n.turn.TryLock() {
		return nil, ErrBusy
	}
	defer n.turn.Unlock()
	result := k.sandbox.launch.newResult()
	result.Sandbox.Policy = req.Policy.Digest()
	err := n.run(ctx, &req, result)
	if errors.Is(err, ErrGone) {
		return nil, err
	}
	return settle(ctx, result, err)
}

var shellName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })

// CheckEnv returns the *RequestError that Run would for a cell's variables.
func (n *Notebook) CheckEnv(env map[string]string) error {
	for name := range env {
		if n.language == Bash && !shellName().MatchString(name) {
			return spec.Invalid("env", "bash cannot set %.40q: a name has only letters, digits and _", name)
		}
	}
	return checkEnv(env)
}

func (n *Notebook) run(ctx context.Context, req *Request, result *Result) error {
	k, s := n.kept, n.kept.sandbox
	if err := cmp.Or(ctx.Err(), s.disk.admit(0)); err != nil {
		return err
	}
	job, err := k.runner.compile(ctx, req, true)
	if err != nil {
		return err
	}
	packages, err := k.runner.cellPackages(ctx, req, s.launch.box, result)
	if err != nil || result.Status == StatusInstallFailed {
		return err
	}
	defer packages.release()
	if len(packages.files) > 0 {
		select {
		case k.installing <- struct{}{}:
			defer func() { <-k.installing }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	release, err := s.acquire()
	if err != nil {
		return err
	}
	defer release()
	if err := s.explain(cmp.Or(n.start(ctx, result), s.putFiles(ctx, k.transferTimeout(), packages.files))); err != nil {
		return err
	}
	if req.enter(PhaseExecute); ctx.Err() != nil {
		return ctx.Err()
	}

	finish := s.beginBeside()
	t := n.startCell(req, job)
	err = finish(ctx, t, req, result, func() {
		if t.verdict == "" {
			s.lingerUntil(t.began.Add(req.Policy.Limits.Timeout))
		}
		release()
	})
	if n.harness.ended() && s.Err() == nil {
		n.reportDeath(t, result)
	}
	return err
}

// start makes sure that there is an interpreter, and warns if it is not the one that the last cell had.
func (n *Notebook) start(ctx context.Context, result *Result) error {
	s := n.kept.sandbox
	if n.harness != nil && n.harness.ended() {
		n.forget()
		n.own.lost = true
	}
	if n.harness == nil {
		which := s.session.ForNotebook(s.interpreterFor(&Request{Language: n.language, Env: s.env}), s.Home())
		if err := s.putFiles(ctx, n.kept.transferTimeout(), which.Files); err != nil {
			return err
		}
		n.own.open(s.session)
		n.own.dir, n.own.marked = n.dir, true
		_ = n.own.stdin.CloseWrite() // never fails
		n.harness = s.startHarnessOn(&n.own, which, s.environment(s.env))
	}
	if h := n.harness; h.starting {
		defer s.watchdog(n.kept.transferTimeout()).stop()
		select {
		case <-h.process.Idle():
		case <-h.process.Done(): // the cell reports why
		case <-ctx.Done():
			return ctx.Err()
		}
		h.starting = false
	}
	if n.own.lost {
		n.own.lost = false
		result.Warnings = append(result.Warnings, "the interpreter had ended, so this cell ran in a new one, without the variables of earlier cells")
	}
	return nil
}

func (n *Notebook) startCell(req *Request, job guest.Job) *task {
	s := n.kept.sandbox
	n.own.jobs++
	job.Path = fmt.Sprintf("%s/cell_%d%s", s.Home(), n.own.jobs, extensions[n.language])
	job.Env, job.Notebook = pairs(req.Env), true
	encode := job.Encode
	if n.language == Bash {
		encode = job.EncodeForBash
	}
	t := s.newCodeTask(&n.own, req)
	t.give(n.harness, encode(), true, n.kill)
	return t
}

// reportDeath is for a cell that its interpreter did not outlive.
func (n *Notebook) reportDeath(t *task, result *Result) {
	n.forget()
	const lost = "its variables are lost, and the next cell starts a new one"
	switch {
	case t.exit.Failed != 0: // the result says why it never started
	case t.verdict != "":
		// The caller of a canceled cell may have left, so the next cell is told too.
		n.own.lost = t.verdict == StatusCanceled
		result.Warnings = append(result.Warnings, "the interpreter was killed; "+lost)
	case t.exit.Status == 0:
		result.Warnings = append(result.Warnings, "the interpreter has exited; "+lost)
	case t.exit.Signaled:
		result.Error = &Exception{Type: "InterpreterDied", Message: fmt.Sprintf("the interpreter was ended by signal %d; %s", t.exit.Status-128, lost)}
	default:
		result.Error = &Exception{Type: "InterpreterDied", Message: fmt.Sprintf("the interpreter exited with status %d; %s", t.exit.Status, lost)}
	}
}

// Reset kills the interpreter and all that it has started, or returns ErrBusy during a cell. The next cell starts afresh.
func (n *Notebook) Reset() error {
	if !n.turn.TryLock() {
		return ErrBusy
	}
	defer n.turn.Unlock()
	return n.kept.sandbox.use(func() error {
		if n.harness != nil {
			n.kill()
			n.forget()
		}
		n.own = interpreters{}
		return nil
	})
}

// kill returns when the interpreter has ended, or the sandbox has for want of an answer.
func (n *Notebook) kill() {
	s := n.kept.sandbox
	defer s.keepAwake()()
	defer s.watchdog(n.kept.transferTimeout()).stop()
	n.harness.process.Signal(guest.SigKill)
	<-n.harness.process.Done()
}

func (n *Notebook) forget() {
	for _, stream := range []io.Closer{n.harness.jobs, n.own.stdin, n.own.stdout, n.own.stderr, n.own.reports} {
		stream.Close()
	}
	n.harness = nil
}

// dedent takes the first statement's indentation off every line, as IPython does for code that was written inside a string.
func dedent(code string) string {
	indent := ""
	for line := range strings.Lines(code) {
		if text := strings.TrimLeft(line, " \t"); strings.TrimSpace(text) != "" && text[0] != '#' {
			indent = line[:len(line)-len(text)]
			break
		}
	}
	if indent == "" {
		return code
	}
	return strings.ReplaceAll("\n"+code, "\n"+indent, "\n")[1:]
}
