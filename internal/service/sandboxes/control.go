package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// ErrCommandEnded is the runs.ErrConflict of input, a signal or a size that comes too late.
var ErrCommandEnded = fmt.Errorf("%w: the command has ended", runs.ErrConflict)

// signalNames are in the order of Linux's numbers, which are not those of every host.
var signalNames = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM
	STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

// Input gives a command more input, and with end the end of it. It returns when
// all is on its way, so it waits for a command that does not read.
func (s *Service) Input(ctx context.Context, caller store.Caller, id, runID string, data io.Reader, end bool) error {
	live, _, err := s.running(ctx, caller, id, runID)
	if err != nil {
		return err
	}
	switch err = live.input.send(ctx, data, end); {
	case !errors.Is(err, io.ErrClosedPipe):
		return err
	case s.commands.processOf(live) == nil:
		return ErrCommandEnded
	}
	return fmt.Errorf("%w: the input of command %s has ended; it stays open only for a background command that has no stdin", runs.ErrConflict, runID)
}

// Signal sends a command's process group a signal, given as "SIGTERM", "TERM" or "15".
func (s *Service) Signal(ctx context.Context, caller store.Caller, id, runID, signal string) error {
	number, err := strconv.Atoi(signal)
	if err != nil {
		if number = 1 + slices.Index(signalNames, strings.TrimPrefix(strings.ToUpper(signal), "SIG")); number == 0 {
			return &sandbox.RequestError{Field: "signal", Reason: fmt.Sprintf("%.40q is neither a number nor a name such as SIGTERM", signal)}
		}
	}
	_, process, err := s.running(ctx, caller, id, runID)
	if err != nil {
		return err
	}
	// The signal goes first, since stopping code must not depend on the store.
	if err := process.Signal(syscall.Signal(number)); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	return s.store.Write(ctx, func(tx *store.Tx) error {
		return tx.Audit(ctx, store.Event{Kind: "run.signaled", Actor: caller.String(), Subject: runID, Detail: map[string]string{"signal": strconv.Itoa(number)}})
	})
}

// Resize changes the size of a command's terminal.
func (s *Service) Resize(ctx context.Context, caller store.Caller, id, runID string, size sandbox.WindowSize) error {
	_, process, err := s.running(ctx, caller, id, runID)
	if err != nil {
		return err
	}
	return process.Resize(size)
}

// running returns one of the caller's own commands, unless it has ended.
func (s *Service) running(ctx context.Context, caller store.Caller, id, runID string) (*liveCommand, *sandbox.Process, error) {
	if live := s.commands.find(caller, id, runID); live != nil {
		if live.callerID != caller.ID {
			return nil, nil, fmt.Errorf("%w: only the token that created a sandbox can use it", runs.ErrForbidden)
		}
		select {
		case <-live.started:
		case <-live.done:
		}
		if process := s.commands.processOf(live); process != nil {
			return live, process, nil
		}
	}
	if _, err := s.Command(ctx, caller, id, runID); err != nil {
		return nil, nil, err
	}
	return nil, nil, ErrCommandEnded
}

// inputPipe joins what any number of calls send into one stream. Unlike
// with an io.Pipe, a call can give up without closing it for the next.
type inputPipe struct {
	// turn is held for the whole of a call, so that the input of two is never mixed.
	turn   chan struct{}
	pieces chan []byte
	ended  chan struct{}
	end    func()
	unread []byte
}

func newInputPipe() *inputPipe {
	p := &inputPipe{turn: make(chan struct{}, 1), pieces: make(chan []byte), ended: make(chan struct{})}
	p.end = sync.OnceFunc(func() { close(p.ended) })
	return p
}

func (p *inputPipe) Read(into []byte) (int, error) {
	if len(p.unread) == 0 {
		select {
		case p.unread = <-p.pieces:
		case <-p.ended:
			return 0, io.EOF
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// send returns io.ErrClosedPipe if the input ends before all of data has been taken.
func (p *inputPipe) send(ctx context.Context, data io.Reader, end bool) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, err := io.Copy(pipeWriter{ctx, p}, data); err != nil {
		return err
	}
	if end {
		p.end()
	}
	return nil
}

type pipeWriter struct {
	ctx  context.Context
	pipe *inputPipe
}

func (w pipeWriter) Write(data []byte) (int, error) {
	select {
	case <-w.pipe.ended: // the next select might choose a reader that has yet to notice
		return 0, io.ErrClosedPipe
	default:
	}
	select {
	case w.pipe.pieces <- slices.Clone(data):
		return len(data), nil
	case <-w.pipe.ended:
		return 0, io.ErrClosedPipe
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}
