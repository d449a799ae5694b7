package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// grace is how long the init gets to report a kill, and a kept interpreter to heed an interrupt.
	grace = 2 * time.Second
	// collectTime bounds the return of files. The code is dead by then, unless the sandbox is kept.
	collectTime = 30 * time.Second
	// memoryPoll notices a child that was killed for memory while its parent waits on.
	memoryPoll = 100 * time.Millisecond
)

// execute runs the request's code in a furnished cell, and fills the result.
func (c *cell) execute(ctx context.Context, req *Request, result *Result) error {
	req.enter(PhaseExecute)
	if err := ctx.Err(); err != nil {
		return err
	}
	limits := req.Policy.Limits
	stdout, stderr := newCapture(limits.Stdout, req.Stdout), newCapture(limits.Stderr, req.Stderr)
	job := c.nextJob(req)
	job.Stdout, job.Stderr = stdout, stderr

	before, err := c.box.Usage()
	if err != nil {
		return fmt.Errorf("measuring the sandbox: %w", err)
	}
	w := &watch{cell: c, job: job, before: before, after: before, began: time.Now(), exited: make(chan struct{}), answered: make(chan struct{})}
	job.OnExit = func() { close(w.exited) }
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		w.supervise(ctx, limits.Timeout)
	}()
	outcome, err := c.session.Run(job)
	close(w.answered)
	<-watched
	if lagging, ok := c.box.(engine.Lagging); ok && w.verdict == "" && outcome.Status == exitOutOfMemory {
		lagging.CatchUp(before.OOMKills)
		w.measure()
	}

	if errors.Is(err, guest.ErrNoInterpreter) {
		return &spec.RefusedError{Cause: fmt.Sprintf("the image %s has no %s", c.image, req.program()),
			Fix: "install it with the system's package manager, or name an image that has it with --image"}
	}
	if err != nil || w.destroyed || c.session.Lost || job.Interpreter.Harnessed && !outcome.Alive {
		c.broken = true
	}
	if !outcome.Exited && w.verdict == "" {
		// On gVisor and Docker the code can end the init. That must be a result,
		// or the code could keep its output and its connections out of the record.
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, guest.ErrProtocol) {
			return fmt.Errorf("the sandbox ended before its code did: %w", err)
		}
		outcome.Status = 128 + int(syscall.SIGKILL)
		outcome.Error = &Exception{Type: "SandboxEnded", Message: "the sandbox ended before its code did, as it does when process 1 is killed or its stream is written to"}
	}
	result.Stdout, result.Stderr = stdout.String(), stderr.String()
	result.Truncated = stdout.cut() || stderr.cut()
	if c.proxy != nil {
		result.Network = append(result.Network, c.proxy.drain()...)
	}
	conclude(result, req, outcome, w, err == nil)
	explainNetwork(result, req)
	for i := 0; req.SaveFile != nil && i < len(result.Files); i++ {
		file := &result.Files[i]
		if file.Open, err = req.SaveFile(file.Path, bytes.NewReader(file.Content)); err != nil {
			return err
		}
		file.Content = nil
	}
	return nil
}

// watch enforces from outside what the kernel does not: the time limit and
// cancellation. The init is asked first, so that it can still return files,
// and the sandbox is destroyed if it does not comply.
type watch struct {
	cell     *cell
	job      guest.Job
	began    time.Time
	exited   chan struct{}
	answered chan struct{}

	// verdict is set when the run did not end by its own choice.
	verdict       Status
	wall          time.Duration
	before, after engine.Usage
	destroyed     bool
}

func (w *watch) supervise(ctx context.Context, timeout time.Duration) {
	w.verdict = w.await(ctx, timeout)
	w.wall = time.Since(w.began)
	if w.verdict != "" && !w.stop() {
		w.destroy()
		return
	}
	giveUp := time.NewTimer(collectTime)
	defer giveUp.Stop()
	select {
	case <-w.answered:
		w.measure()
	case <-giveUp.C:
		w.destroy()
	}
}

func (w *watch) await(ctx context.Context, timeout time.Duration) Status {
	deadline, poll := time.NewTimer(timeout), time.NewTicker(memoryPoll)
	defer deadline.Stop()
	defer poll.Stop()
	for {
		select {
		case <-w.exited:
			return ""
		case <-w.answered:
			return ""
		case <-deadline.C:
			return StatusTimeout
		case <-ctx.Done():
			return StatusCanceled
		case <-poll.C:
			if w.measure(); w.verdict != "" {
				return w.verdict
			}
		}
	}
}

// stop reports whether the init ended the job when asked.
func (w *watch) stop() bool {
	requests := []func(uint32){w.cell.session.Kill}
	if w.job.Keep && w.job.Interpreter.Harnessed { // its variables may yet be saved
		requests = append([]func(uint32){w.cell.session.Interrupt}, requests...)
	}
	for _, request := range requests {
		go request(w.job.Number)
		select {
		case <-w.exited:
			return true
		case <-w.answered:
			return true
		case <-time.After(grace):
		}
	}
	return false
}

// measure keeps the last reading if the engine can give no more.
func (w *watch) measure() {
	if usage, err := w.cell.box.Usage(); err == nil {
		w.after = usage
	}
	if w.after.OOMKills > w.before.OOMKills && w.verdict == "" {
		w.verdict = StatusOutOfMemory
	}
}

func (w *watch) destroy() {
	w.measure()
	w.destroyed = true
	_ = w.cell.box.Destroy() // whoever destroys the cell gets the same error
}
