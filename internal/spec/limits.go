package spec

import (
	"cmp"
	"fmt"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
)

// Limits bound one run. Sizes are in bytes.
type Limits struct {
	// Memory caps memory in use, scratch files included. There is no swap.
	Memory int64   `json:"memory_bytes"`
	CPUs   float64 `json:"cpus"`
	// Processes counts threads too.
	Processes int `json:"processes"`
	// Scratch caps the writable folders, which also hold the input files.
	Scratch int64         `json:"scratch_bytes"`
	Timeout time.Duration `json:"timeout_ns"`
	// Stdout and Stderr cap what a Result keeps: the head and the tail.
	Stdout int `json:"stdout_bytes"`
	Stderr int `json:"stderr_bytes"`
	// Input caps the total size of the input files.
	Input int64 `json:"input_bytes"`
	// Output and OutputFiles cap the total size and the count of output files.
	Output      int64 `json:"output_bytes"`
	OutputFiles int   `json:"output_files"`
}

func (l Limits) check() error {
	return cmp.Or(
		within("memory_bytes", l.Memory, 16*mib, 1<<50, bytesize.Format),
		within("cpus", l.CPUs, 0.01, 4096, nil),
		within("processes", l.Processes, 8, 1<<20, nil), // the launcher itself has threads
		within("scratch_bytes", l.Scratch, mib, 1<<50, bytesize.Format),
		within("timeout", l.Timeout, time.Millisecond, 7*24*time.Hour, nil),
		within("stdout_bytes", l.Stdout, 0, 1<<30, nil),
		within("stderr_bytes", l.Stderr, 0, 1<<30, nil),
		within("input_bytes", l.Input, 0, 1<<50, bytesize.Format),
		within("output_bytes", l.Output, 0, 1<<50, bytesize.Format),
		within("output_files", l.OutputFiles, 0, 1<<20, nil),
	)
}

func within[T cmp.Ordered](name string, value, least, most T, format func(T) string) error {
	if value >= least && value <= most { // false for NaN
		return nil
	}
	if format == nil {
		format = func(v T) string { return fmt.Sprint(v) }
	}
	return Invalid("limits."+name, "%s is not between %s and %s", format(value), format(least), format(most))
}

// Tighten returns l with the limits that are set in lower. One that would loosen l is a *RequestError.
func (l Limits) Tighten(lower Limits) (Limits, error) {
	err := cmp.Or(
		tighten("memory_bytes", &l.Memory, lower.Memory),
		tighten("cpus", &l.CPUs, lower.CPUs),
		tighten("processes", &l.Processes, lower.Processes),
		tighten("scratch_bytes", &l.Scratch, lower.Scratch),
		tighten("timeout", &l.Timeout, lower.Timeout),
		tighten("stdout_bytes", &l.Stdout, lower.Stdout),
		tighten("stderr_bytes", &l.Stderr, lower.Stderr),
		tighten("input_bytes", &l.Input, lower.Input),
		tighten("output_bytes", &l.Output, lower.Output),
		tighten("output_files", &l.OutputFiles, lower.OutputFiles),
	)
	return l, cmp.Or(err, l.check())
}

func tighten[T cmp.Ordered](name string, limit *T, asked T) error {
	var unset T
	if asked > *limit {
		return Invalid("limits."+name, "%v is above the profile's %v, and a request can only tighten it", asked, *limit)
	} else if asked != unset {
		*limit = asked
	}
	return nil
}
