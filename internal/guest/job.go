package guest

import (
	"errors"
	"io"
	"strconv"
)

// Job is one piece of code to execute.
type Job struct {
	// Number tells the jobs of one session apart. It starts at 1.
	Number      uint32
	Interpreter Interpreter
	// Path is where the code is, or would be, inside the sandbox.
	Path   string
	Code   string
	Params []byte
	Env    []string
	// Keep leaves the interpreter and the other processes alive afterwards.
	Keep bool
	// Stdin is read only for the first job. Nil is an empty input.
	Stdin io.Reader

	// MaxFiles and MaxBytes cap the outputs.
	MaxFiles int
	MaxBytes int64

	Stdout, Stderr io.Writer
	OnDisplay      func(map[string]string)
	// OnExit is called when the code has ended, before its files are collected.
	OnExit func()
}

// Outcome is what the init said of a job. After an error it holds what had arrived.
type Outcome struct {
	Exited bool
	Status int
	// Alive says that the interpreter waits for another job.
	Alive       bool
	ScratchFull bool
	Reports
	Collection
}

// ErrNoInterpreter says that the image lacks the job's interpreter.
var ErrNoInterpreter = errors.New("the image has no such interpreter")

// Run executes a job and collects its files.
func (s *Session) Run(job Job) (*Outcome, error) {
	outcome := &Outcome{Collection: Collection{filesLeft: job.MaxFiles, bytesLeft: job.MaxBytes}}
	outcome.onDisplay = job.OnDisplay
	return outcome, s.exchange(func() error { return s.submit(job) }, func(f frame) error {
		// A writer's error is its own affair: the run goes on, and is recorded.
		switch f.kind {
		case saidStdout:
			_, _ = job.Stdout.Write(f.payload)
		case saidStderr:
			_, _ = job.Stderr.Write(f.payload)
		case saidReport:
			outcome.Reports.add(f.payload)
		case saidExit:
			if len(f.payload) != 3 || outcome.Exited {
				return ErrProtocol
			}
			outcome.Exited, outcome.Status = true, int(f.payload[0])
			outcome.Alive, outcome.ScratchFull = f.payload[1] == 1, f.payload[2] == 1
			job.OnExit()
		default:
			return outcome.Collection.add(f)
		}
		return nil
	})
}

func (s *Session) submit(job Job) error {
	keep := ""
	if job.Keep {
		keep = "1"
	}
	var work []byte
	if job.Interpreter.Harnessed {
		work = pack(append([]string{job.Path, keep, string(job.Params), job.Code}, job.Env...)...)
	}
	fields := pack(job.Interpreter.name, keep, strconv.Itoa(job.MaxFiles), strconv.FormatInt(job.MaxBytes, 10),
		string(pack(job.Interpreter.argv...)), string(pack(job.Env...)))
	if err := s.send(doRun, job.Number, appendField(fields, work)); err != nil || job.Number > 1 {
		return err
	}
	if job.Stdin != nil {
		s.pump(job.Stdin, doStdin, 0, s.stdinAck, nil)
	}
	return s.send(doStdin, 0, nil)
}

// Interrupt sends SIGINT to the job's process group, if the job still runs.
func (s *Session) Interrupt(job uint32) { _ = s.send(doInterrupt, job, nil) }

// Kill sends it SIGKILL.
func (s *Session) Kill(job uint32) { _ = s.send(doKill, job, nil) }
