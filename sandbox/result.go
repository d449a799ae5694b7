package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/guest"
)

const (
	exitTimeout     = 124
	exitNeverRan    = 125
	exitCanceled    = 130
	exitOutOfMemory = 128 + guest.SigKill
)

// newResult has empty lists where JSON would otherwise say null.
func newResult(on Provenance) *Result {
	return &Result{ExitCode: exitNeverRan, Displays: []Display{}, Files: []File{}, Network: []Connection{}, Sandbox: on}
}

func outOfMemory(r *Result) {
	r.Status, r.ExitCode, r.LimitsReached = StatusOutOfMemory, exitOutOfMemory, append(r.LimitsReached, "memory")
}

// conclude puts the supervisor's verdict above the init's exit status, and that
// above the harness's reports. Only a failure of the engine is an error, and
// even then the result is filled, or code could keep its output and its
// connections out of the record.
func (t *task) conclude(r *Result, program string) error {
	r.Stdout, r.Stderr, r.Truncated = t.stdout.String(), t.stderr.String(), t.stdout.cut() || t.stderr.cut()
	r.Usage = Usage{
		WallMS:      t.wall.Milliseconds(),
		CPUMS:       time.Duration(t.after.CPUNanos - t.before.CPUNanos).Milliseconds(),
		MemoryBytes: t.after.PeakMemory,
	}
	r.Status, r.ExitCode = cmp.Or(t.verdict, StatusError), t.exit.Status
	switch {
	case t.verdict == StatusTimeout:
		r.ExitCode, r.LimitsReached = exitTimeout, append(r.LimitsReached, "timeout")
	case t.verdict == StatusOutOfMemory:
		outOfMemory(r)
	case t.verdict == StatusCanceled:
		r.ExitCode = exitCanceled
	case t.lost != nil:
		r.ExitCode = 128 + guest.SigKill
		r.Error = &Exception{Type: "SandboxEnded", Message: "the sandbox ended before its code did, as it does when process 1 is killed or its stream is written to"}
		if machine, ok := t.sandbox.box.(engine.Crasher); ok {
			if crash := machine.Crash(); crash != "" {
				r.Error.Message = "the sandbox ended before its code did, since " + crash
			}
		}
	case t.exit.Status == 0:
		r.Status = StatusOK
	case t.exit.Failed != 0:
		r.Error = startFailure(t.exit, program)
	default:
		r.Error = t.reports.Error
	}
	if t.after.ForksRefused > t.before.ForksRefused {
		r.LimitsReached = append(r.LimitsReached, "processes")
	}
	onDisk := t.exit.WorkspaceFull && t.sandbox.disk != nil
	if t.diskFull || onDisk {
		r.LimitsReached = append(r.LimitsReached, "disk")
	}
	if t.exit.ScratchFull && !onDisk {
		r.LimitsReached = append(r.LimitsReached, "scratch")
	}
	if !t.lastMemoryKill.IsZero() && t.verdict != StatusOutOfMemory {
		r.Warnings = append(r.Warnings, "the sandbox reached its memory limit meanwhile, and another of its processes was killed")
	}
	r.Displays = append(r.Displays, t.reports.Displays...)
	if t.reports.Dropped {
		r.Warnings = append(r.Warnings, "displays were left out: a run keeps 100, of at most 8 MiB each and 16 MiB in all")
	}
	if err := t.sandbox.session.Err(); t.lost != nil && t.verdict == "" && err != nil && !errors.Is(err, guest.ErrEnded) && !errors.Is(err, guest.ErrProtocol) {
		r.Status, r.Error = StatusInterrupted, nil
		return fmt.Errorf("the sandbox ended before its code did: %w", err)
	}
	return nil
}

// startFailure says, in one line, why a program never ran.
func startFailure(exit guest.Exit, program string) *Exception {
	kind, why := "CannotExecute", "cannot be executed: "+exit.Errno.Error()
	switch {
	case exit.Failed == guest.StepFork && exit.Errno == guest.ErrAgain:
		why = "cannot start: the sandbox has reached its limit on processes"
	case exit.Failed == guest.StepStreams:
		why = "cannot start: the sandbox has run out of terminals or open files"
	case exit.Failed == guest.StepDir:
		why = "cannot start in its working folder: " + exit.Errno.Error()
	case exit.Failed == guest.StepLoader:
		why = "cannot be executed: the image lacks the interpreter or the loader that it names, or its #! line ends in CRLF"
	case exit.Errno == guest.ErrFormat:
		why = "cannot be executed: it is no program for this machine, and has no #! line"
	case exit.Errno == guest.ErrNoEntry:
		kind, why = "CommandNotFound", "command not found in the sandbox; "+lendAdvice
	}
	return &Exception{Type: kind, Message: fmt.Sprintf("%.200q: %s", program, why)}
}

// addValue gives a result what main(params) returned.
func addValue(r *Result, req *Request, value json.RawMessage) {
	switch {
	case req.Params == nil || r.Status != StatusOK:
	case value == nil:
		r.Status, r.ExitCode = StatusError, 1
		r.Error = &Exception{Type: "NoResult", Message: "the code exited before main(params) returned"}
	default:
		r.Value = value
	}
}
