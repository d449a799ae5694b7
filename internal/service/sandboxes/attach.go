package sandboxes

import (
	"context"
	"fmt"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/sandbox"
)

// Process is a command that is running.
type Process struct {
	RunID string
	// PID is its process ID inside, as the sandbox has told it. So two may have the same.
	PID  int
	Note any
	// Done is closed once its end is in the record.
	Done <-chan struct{}
}

// Ending is how a command ended.
type Ending struct {
	Status   sandbox.Status
	ExitCode int
	// Signal is Linux's number of the one that ended it, or zero.
	Signal int
	// Failure says why its program never ran.
	Failure                 *sandbox.Exception
	Warnings, LimitsReached []string
	// Limits are those of the sandbox, under Profile. The command's own may have been tighter.
	Limits  sandbox.Limits
	Profile string
}

// endingOf returns what a command's attachments are told.
func endingOf(run *store.Run, signal int, err error, lease *Lease) (*Ending, error) {
	k := lease.instance
	if gone := lease.Kept.Err(); gone != nil && (err != nil || run.Status != sandbox.StatusOK) {
		if why := context.Cause(k.life); why != nil {
			return nil, fmt.Errorf("%w: %s", sandbox.ErrGone, why.Error())
		} else if err != nil || run.Status != sandbox.StatusOutOfMemory { // which is the better explanation
			return nil, gone
		}
	}
	if err != nil {
		return nil, err
	}
	return &Ending{
		Status: run.Status, ExitCode: run.ExitCode, Signal: signal, Failure: run.Error, Warnings: run.Warnings, LimitsReached: run.LimitsReached,
		Limits: k.policy.Limits, Profile: k.record.Profile,
	}, nil
}

func (c *liveCommand) describe() Process {
	return Process{RunID: c.id, PID: int(c.pid.Load()), Note: c.note, Done: c.done}
}

// StartAttached starts a command in the background, with an attachment that gets its output from the first byte.
// It returns once the program has been executed. If that failed, the PID is zero and Next says why.
func (s *Service) StartAttached(ctx context.Context, caller store.Caller, id string, cmd Command) (*Attachment, error) {
	cmd.Background, cmd.IdempotencyKey = true, ""
	live := newLiveCommand(id, caller, cmd.Note)
	a, err := live.attached.add()
	if err == nil {
		_, err = s.startCommand(ctx, caller, id, cmd, live)
	}
	if err != nil {
		return nil, err
	}
	select {
	case <-live.executed:
	case <-a.over:
	case <-ctx.Done():
		a.Close()
		live.cancel(nil) // nobody has learnt of it, so nobody could end it
		return nil, ctx.Err()
	}
	a.Process = live.describe()
	return a, nil
}

// Attach gives the output of a running command from now on.
func (s *Service) Attach(ctx context.Context, caller store.Caller, id, runID string) (*Attachment, error) {
	live, _, err := s.running(ctx, caller, id, runID)
	if err != nil {
		return nil, err
	}
	a, err := live.attached.add()
	if err != nil {
		return nil, err
	}
	if k := s.local(id); k != nil && k.isPaused() { // a pause that comes after this detaches it
		a.Close()
		return nil, sandbox.ErrPaused
	}
	a.Process = live.describe()
	return a, nil
}

// detachPaused ends the attachments of a sandbox that has been paused. Its commands can be attached to again once it goes on.
func (s *Service) detachPaused(id string) {
	for _, live := range s.commands.of(id) {
		live.attached.end(nil, sandbox.ErrPaused)
	}
}

// Processes lists the commands that are running in one of the caller's sandboxes, oldest first.
func (s *Service) Processes(ctx context.Context, caller store.Caller, id string) ([]Process, error) {
	lease, err := s.acquire(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	var all []Process
	for _, live := range s.commands.of(id) {
		if live.pid.Load() != 0 && s.commands.processOf(live) != nil {
			all = append(all, live.describe())
		}
	}
	return all, nil
}
