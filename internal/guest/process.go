package guest

import (
	"encoding/binary"
	"fmt"
)

// Input makes a pipe for processes to read. CloseWrite gives them its end.
func (s *Session) Input() *Stream { return s.open(nil, "input") }

// Output makes a pipe for processes to write to, which arrives in an inbox.
func (s *Session) Output(in *Inbox) *Stream { return s.open(asOutput(in), "output") }

// Terminal makes a pseudo-terminal. What is written to the stream is typed, and the screen arrives in an inbox.
func (s *Session) Terminal(in *Inbox, rows, columns uint16) *Stream {
	return s.open(asOutput(in), "terminal", string(windowSize(rows, columns)))
}

func asOutput(in *Inbox) func(*Stream) {
	return func(c *Stream) { c.inbox, c.mayOverdraw = in, overdraft }
}

// Resize changes the size of a terminal.
func (c *Stream) Resize(rows, columns uint16) { c.sendMessage(windowSize(rows, columns)...) }

// windowSize is the start of Linux's struct winsize, on amd64 and arm64.
func windowSize(rows, columns uint16) []byte {
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, rows), columns)
}

// Program says what to start.
type Program struct {
	// Paths are tried in turn. With none, the init forks its own Python: see Python.
	Paths []string
	Argv  []string
	// Env is added to the sandbox's own variables.
	Env []string
	Dir string
	// Marked has SigKill also find the daemons that have left both its session and its tree.
	// Only of a marked program does the init tell the process ID, and whether it left any running.
	Marked bool
	// Descriptors maps a number to the pipe or terminal that it is. It must have 1 and 2. Without 0, the input is /dev/null.
	Descriptors map[int]*Stream
}

// Step is the part of a start that failed.
type Step byte

// The steps.
const (
	// StepStreams means that its terminal or one of its pipes could not be made.
	StepStreams Step = 's'
	StepFork    Step = 'f'
	StepDir     Step = 'd'
	StepProgram Step = 'p'
	// StepLoader means that the program is there, but what its #! line or its ELF header names is not.
	StepLoader Step = 'l'
)

// Exit is what the init says of a process that has ended, or of an interpreter that has done a job.
type Exit struct {
	Status int
	// ScratchFull says that /tmp or the workspace has no room, and WorkspaceFull that it is the workspace alone.
	ScratchFull, WorkspaceFull bool
	// NoRoute and Refused say that a connection or a lookup has failed in that way since the last Exit.
	// They are looked for only in a sandbox that has a proxy.
	NoRoute, Refused bool
	// Signaled says that a signal ended it, and Status is then 128 plus that signal's number.
	Signaled bool
	// LeftRunning says that a process which it started is still there.
	LeftRunning bool
	// Failed and Errno are set if the program never started.
	Failed Step
	Errno  Errno
}

// maxPID is Linux's PID_MAX_LIMIT.
const maxPID = 1 << 22

// The kinds of message about a process. Its ID follows the first, and an Exit the others.
const (
	messageStarted = 's'
	messageIdle    = 'i'
	messageExited  = 'e'
)

// Process is a child of the init. All that it had written to its outputs is in
// their inboxes by the time that Idle or Done says anything.
type Process struct {
	stream *Stream
	idle   chan Exit
	exit   *Exit
	// started is closed once pid is set.
	started chan struct{}
	pid     int
}

// Start starts a process, and does not wait: one that cannot start exits.
func (s *Session) Start(program Program) *Process {
	var descriptors []byte
	for number, stream := range program.Descriptors {
		descriptors = fmt.Appendf(descriptors, "%d:%d ", number, stream.number)
	}
	p := &Process{idle: make(chan Exit, 1), started: make(chan struct{})}
	p.stream = s.open(func(c *Stream) { c.onMessage = p.receive }, "process",
		string(pack(program.Paths...)), string(pack(program.Argv...)), string(pack(program.Env...)), program.Dir, string(descriptors), flag(program.Marked))
	return p
}

func (p *Process) receive(message []byte) error {
	if len(message) == 5 && message[0] == messageStarted && p.pid == 0 && p.exit == nil {
		pid := binary.BigEndian.Uint32(message[1:])
		if pid < 2 || pid > maxPID {
			return protocolError("the process ID %d", pid)
		}
		p.pid = int(pid)
		close(p.started)
		return nil
	} else if len(message) != 5 || p.exit != nil || message[0] != messageIdle && message[0] != messageExited {
		return protocolError("a message that no process has")
	}
	exit := Exit{Status: int(message[1]), ScratchFull: message[2]&1 != 0, NoRoute: message[2]&2 != 0, Refused: message[2]&4 != 0,
		Signaled: message[2]&8 != 0, LeftRunning: message[2]&16 != 0, WorkspaceFull: message[2]&32 != 0, Failed: Step(message[3]), Errno: Errno(message[4])}
	if message[0] == messageExited {
		p.exit = &exit
		return nil
	}
	select {
	case p.idle <- exit:
	default: // nobody has asked for the last one
	}
	return nil
}

// PID waits until a marked program has been executed, and returns its ID. It is zero if that never happened.
func (p *Process) PID() int {
	select {
	case <-p.started:
	case <-p.Done():
	}
	return p.pid
}

// Idle gets a value when an interpreter is ready for a job.
func (p *Process) Idle() <-chan Exit { return p.idle }

// Done is closed when the init says that the process has ended, or the session has.
func (p *Process) Done() <-chan struct{} { return p.stream.done }

// Wait returns how the process ended.
func (p *Process) Wait() (Exit, error) {
	err := p.stream.Wait()
	switch {
	case p.exit != nil:
		return *p.exit, nil
	case err == nil:
		err = protocolError("a process ended without a status")
	}
	return Exit{}, err
}

// Linux's numbers for the signals that the supervisor sends.
const (
	SigInt  = 2
	SigKill = 9
)

// Signal signals the process's group. SigKill also goes to all else that it has started.
func (p *Process) Signal(number byte) { p.stream.sendMessage(number) }

// KillAll kills every process but the init, ahead of whatever is asked next.
func (s *Session) KillAll() { s.order("kill all") }

// KillAllAndWait is KillAll, and returns once the init says that it has done so.
func (s *Session) KillAllAndWait() error { return s.open(nil, "kill all").Wait() }

// NoteProcesses has the init remember which processes there are now.
func (s *Session) NoteProcesses() { s.order("note processes") }

// CheckProcesses returns a stream that ends with ErrNoProcess if one of those has died since the last check.
func (s *Session) CheckProcesses() *Stream { return s.open(nil, "check processes") }
