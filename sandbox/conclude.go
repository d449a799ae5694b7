package sandbox

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	exitTimeout     = 124
	exitNeverRan    = 125
	exitCanceled    = 130
	exitOutOfMemory = 137
)

// newResult has empty lists where JSON would otherwise say null.
func newResult(on Provenance) *Result {
	return &Result{ExitCode: exitNeverRan, Displays: []Display{}, Files: []File{}, Network: []Connection{}, Sandbox: on}
}

func outOfMemory(r *Result) {
	r.Status, r.ExitCode, r.LimitsReached = StatusOutOfMemory, exitOutOfMemory, append(r.LimitsReached, "memory")
}

// conclude puts the supervisor's verdict above the init's exit status, and that above the harness's reports.
func conclude(r *Result, req *Request, outcome *guest.Outcome, w *watch, complete bool) {
	r.Usage = Usage{
		WallMS:      w.wall.Milliseconds(),
		CPUMS:       time.Duration(w.after.CPUNanos - w.before.CPUNanos).Milliseconds(),
		MemoryBytes: w.after.PeakMemory,
	}
	r.Status, r.ExitCode = cmp.Or(w.verdict, StatusOK), outcome.Status
	switch {
	case w.verdict == StatusTimeout:
		r.ExitCode, r.LimitsReached = exitTimeout, append(r.LimitsReached, "timeout")
	case w.verdict == StatusOutOfMemory:
		outOfMemory(r)
	case w.verdict == StatusCanceled:
		r.ExitCode = exitCanceled
	case outcome.Status != 0:
		r.Status, r.Error = StatusError, outcome.Error
	case req.Params != nil && outcome.Result == nil:
		r.Status, r.ExitCode = StatusError, 1
		r.Error = &Exception{Type: "NoResult", Message: "the code exited before main(params) returned"}
	case req.Params != nil:
		r.Value = outcome.Result
	}
	if w.after.ForksRefused > w.before.ForksRefused {
		r.LimitsReached = append(r.LimitsReached, "processes")
	}
	if outcome.ScratchFull {
		r.LimitsReached = append(r.LimitsReached, "scratch")
	}

	for _, bundle := range outcome.Displays {
		r.Displays = append(r.Displays, bundle)
	}
	if outcome.Dropped {
		r.Warnings = append(r.Warnings, "displays were left out: a run keeps 100, of at most 8 MiB each and 16 MiB in all")
	}
	addFiles(r, req.Files, &outcome.Collection, complete)
}

func addFiles(r *Result, inputs []File, found *guest.Collection, complete bool) {
	given := map[string][]byte{}
	for _, input := range inputs {
		given[input.Path], _ = input.Bytes() // it has been read once already
	}
	for _, file := range found.Files {
		content, wasInput := given[file.Path]
		if (complete || int64(len(file.Content)) == file.Size) && (!wasInput || !bytes.Equal(content, file.Content)) {
			r.Files = append(r.Files, spec.NewFile(file.Path, file.Content))
		}
	}
	if !complete {
		r.Warnings = append(r.Warnings, "the sandbox ended before it had returned its files, so outputs may be lost")
	}
	for _, skipped := range found.Skipped {
		what := fmt.Sprintf("the output %q was", skipped.First)
		if skipped.Count > 1 {
			what = fmt.Sprintf("%d outputs, first %q, were", skipped.Count, skipped.First)
		}
		r.Warnings = append(r.Warnings, what+" left behind: "+skipText(skipped.Reason))
		switch skipped.Reason {
		case guest.TooBig:
			r.LimitsReached = append(r.LimitsReached, "output")
		case guest.TooMany:
			r.LimitsReached = append(r.LimitsReached, "output_files")
		}
	}
}

func skipText(reason guest.SkipReason) string {
	switch reason {
	case guest.NotRegular:
		return "not a regular file"
	case guest.TooMany:
		return "past the limit on the count of files"
	case guest.TooBig:
		return "past the limit on the size of outputs"
	case guest.BadName:
		return "the name has a backslash, a control character or invalid UTF-8, or is over 1024 bytes"
	}
	return "cannot be read"
}
