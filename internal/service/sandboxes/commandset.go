package sandboxes

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/service/admission"
	"github.com/glovebox/glovebox/internal/service/runs"
	"github.com/glovebox/glovebox/sandbox"
)

// These bound the memory that one sandbox's commands take of the server.
const (
	maxRunningCommands = 32
	// The output of ended commands stays for keepOutputFor, but the oldest
	// goes sooner if there is more than maxEndedOutput of it.
	keepOutputFor  = 5 * time.Minute
	maxEndedOutput = 8 << 20
	// commandCost is what an ended command counts for beside its output.
	commandCost = 32 << 10
)

// liveCommand is a command that runs in this process, or did a short while ago.
type liveCommand struct {
	id, sandboxID, callerID string
	input                   *inputPipe
	output                  *outputBuffer
	attached                *attachments
	note                    any
	cancel                  context.CancelCauseFunc

	// process is set from when started is closed, which may never happen, until it ends.
	process *sandbox.Process
	started chan struct{}
	// executed is closed, after started, once pid is set or the program has failed to start.
	executed chan struct{}
	pid      atomic.Int32
	// done is closed once its end is in the record.
	done chan struct{}

	// expiry is set when it ends, and size then too. The set's lock guards both.
	expiry *time.Timer
	size   int
}

func newLiveCommand(sandboxID string, caller store.Caller, note any) *liveCommand {
	return &liveCommand{
		sandboxID: sandboxID, callerID: caller.ID, input: newInputPipe(), output: newOutputBuffer(),
		attached: newAttachments(), note: note, started: make(chan struct{}), executed: make(chan struct{}), done: make(chan struct{}),
	}
}

// watch returns when the command's process has ended, with the signal that ended it, if one did.
func (c *liveCommand) watch(process *sandbox.Process) (signal int) {
	c.pid.Store(int32(process.PID()))
	close(c.executed)
	defer c.attached.stopHolding()
	return process.EndedBy()
}

// commandSet holds the live commands of each sandbox. Those that have ended are in the order of their ends.
type commandSet struct {
	mu        sync.Mutex
	bySandbox map[string][]*liveCommand
}

func (set *commandSet) add(c *liveCommand) error {
	set.mu.Lock()
	defer set.mu.Unlock()
	running := 0
	for _, other := range set.bySandbox[c.sandboxID] {
		if other.expiry == nil {
			running++
		}
	}
	if running >= maxRunningCommands {
		return admission.Busy(true, "sandbox %s is running %d commands, the most that it can at once, so end one", c.sandboxID, running)
	}
	if set.bySandbox == nil {
		set.bySandbox = map[string][]*liveCommand{}
	}
	set.bySandbox[c.sandboxID] = append(set.bySandbox[c.sandboxID], c)
	return nil
}

// find returns nil unless the command is live and the caller may see it.
func (set *commandSet) find(caller store.Caller, sandboxID, id string) *liveCommand {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, c := range set.bySandbox[sandboxID] {
		if c.id == id && caller.Sees(c.callerID) {
			return c
		}
	}
	return nil
}

// of returns a sandbox's live commands.
func (set *commandSet) of(sandboxID string) []*liveCommand {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Clone(set.bySandbox[sandboxID])
}

// finish tells a command's followers that it has ended. Without a run of its own, they turn to the record.
func (set *commandSet) finish(c *liveCommand, run *store.Run) {
	set.mu.Lock()
	defer set.mu.Unlock()
	defer close(c.done)
	c.process = nil // it holds another copy of the output
	c.input.end()
	set.remove(c)
	if run == nil || run.ID != c.id {
		c.output.end(nil)
		return
	}
	c.size = commandCost + c.output.end(new(run.Summary()))
	c.expiry = time.AfterFunc(keepOutputFor, func() {
		set.mu.Lock()
		defer set.mu.Unlock()
		set.remove(c)
	})
	set.bySandbox[c.sandboxID] = append(set.bySandbox[c.sandboxID], c)

	total := 0
	for _, other := range slices.Backward(slices.Clone(set.bySandbox[c.sandboxID])) {
		if total += other.size; total > maxEndedOutput && other.expiry != nil {
			other.expiry.Stop()
			set.remove(other)
		}
	}
}

// processOf returns nil once the command has ended.
func (set *commandSet) processOf(c *liveCommand) *sandbox.Process {
	set.mu.Lock()
	defer set.mu.Unlock()
	return c.process
}

// remove needs the lock.
func (set *commandSet) remove(c *liveCommand) {
	set.bySandbox[c.sandboxID] = slices.DeleteFunc(set.bySandbox[c.sandboxID], func(other *liveCommand) bool { return other == c })
	if len(set.bySandbox[c.sandboxID]) == 0 {
		delete(set.bySandbox, c.sandboxID)
	}
}

// interrupt ends every command, and returns what waits for their records.
func (set *commandSet) interrupt() (wait func()) {
	set.mu.Lock()
	defer set.mu.Unlock()
	var all sync.WaitGroup
	for _, commands := range set.bySandbox {
		for _, c := range commands {
			c.cancel(runs.ErrShutdown)
			all.Go(func() { <-c.done })
		}
	}
	return all.Wait
}
