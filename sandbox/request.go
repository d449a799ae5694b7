package sandbox

import (
	"cmp"
	"encoding/json"
	"io"
)

// Request is one piece of code, or one command, and all that it is given.
type Request struct {
	Code string
	// Language is Python (the default), Node, TypeScript, Bash or Shell.
	Language string
	// Name, when set, saves the code under that path in /workspace, beside the
	// input files. Unnamed code is kept outside the workspace.
	Name string
	// Params, when set, is a JSON object: the code is loaded as a module, and
	// what main(params) returns becomes the result.
	Params json.RawMessage
	// Argv, when set, is a command to run in place of Code, Language, Name and
	// Params. It is as in a Command, and so are Stdout and Stderr then.
	Argv []string
	// Dir is that command's working folder, as in a Command.
	Dir string
	// Terminal gives that command a terminal, whose size follows Resize.
	Terminal *Terminal
	Resize   <-chan WindowSize
	// Files are placed in /workspace. Their MIME and SHA256 are not read, and their Size only with Open.
	Files []File
	Env   map[string]string
	// Stdin is read ahead of the code, in a goroutine that ends with the first
	// read to return after the run. Nil is an empty input.
	Stdin io.Reader
	// Requirements are lines of a pip requirements file. Those in the code's
	// PEP 723 header, or named by %pip install, are added.
	Requirements []string
	// NoCache installs afresh and keeps nothing.
	NoCache bool
	// Cold starts a sandbox for this run even if the pool has one waiting.
	Cold bool
	// LowPriority starts a sandbox that gets a tenth of the usual share of a CPU which others want too.
	LowPriority bool
	Policy      Policy
	// Gate asks a person about the requests that match the policy's Ask. Without one they are denied.
	Gate Gate
	// User names the sandbox's user in place of "sandbox", and so moves the home to /home/NAME. It gives no
	// other rights. Under Docker, whose /etc/passwd is the image's, only the home, $HOME and $USER follow it.
	User string
	// Disk, for Open and Keep, puts the workspace and the home on the host's disk.
	Disk *Disk
	// Project needs a Disk, also for Run, and leaves its changes there: the Result has no files.
	Project *Project
	// Publish serves ports of the sandbox while the code runs.
	Publish []Publication
	// Attended, when set, is asked several times a second. The time limit counts from its last yes.
	Attended func() bool
	// Expect, when set, refuses the run unless it stands on this Image and Layer,
	// as an earlier Prepare reported them. Its other fields are not read.
	Expect *Provenance

	// Stdout and Stderr get every byte as it comes, uncut and unfiltered. They
	// and the callbacks below are called one at a time, and never after the run
	// has returned. One that blocks holds the code up, but not its timeout.
	Stdout, Stderr io.Writer
	// SaveFile, when set, is handed each output as it streams out. The Result's
	// files then have Open, and no Content. One that turns out cut short, or equal
	// to the input of that name, is left out of the Result although it was saved.
	SaveFile SaveFunc
	// OnDisplay gets each display as it comes.
	OnDisplay func(Display)
	// OnPhase is told when each phase of the run begins. If the context is
	// canceled by the time that it returns, that phase does not happen.
	OnPhase func(Phase)
}

// SaveFunc stores a file that is streaming out of a sandbox, and returns the way to read it again.
type SaveFunc = func(path string, content io.Reader) (open func() (io.ReadCloser, error), err error)

// The languages.
const (
	Python     = "python"
	Node       = "node"
	TypeScript = "typescript"
	Bash       = "bash"
	// Shell is the image's sh, which may know nothing of bash's syntax.
	Shell = "sh"
)

// Phase is a step in the life of a run.
type Phase string

// The phases, in order. A run with no packages skips the first.
const (
	PhaseInstall Phase = "install"
	PhaseStart   Phase = "start"
	PhaseLoad    Phase = "load" // the sandbox stands; its interpreter and files are on their way
	PhaseExecute Phase = "execute"
)

func (req *Request) enter(phase Phase) {
	if req.OnPhase != nil {
		req.OnPhase(phase)
	}
}

func (req *Request) defaultLanguage() {
	if req.Argv == nil {
		req.Language = cmp.Or(req.Language, Python)
	}
}

func (req *Request) isShell() bool { return req.Language == Shell || req.Language == Bash }
func (req *Request) isNode() bool  { return req.Language == Node || req.Language == TypeScript }
