package sandboxes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/internal/spec"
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
			return spec.Invalid("signal", "%.40q is neither a number nor a name such as SIGTERM", signal)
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
			return nil, nil, errNotCreator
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
