package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/jsonshape"
)

const (
	maxCode        = 16 * mib
	maxParams      = 16 * mib
	maxParamsDepth = 200 // well inside Python's recursion limit
	maxEnv         = 64 << 10
	maxInputs      = 10_000
)

func bad(field, format string, args ...any) error {
	return &RequestError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// Validate returns the *RequestError that Run would, without starting anything.
func (req Request) Validate() error {
	return cmp.Or(req.Policy.Limits.check(), req.Policy.checkEngine(), req.checkCode(), req.checkParams(), req.checkEnv(),
		checkFiles(req.Files, req.Name, req.Policy.Limits.Input), req.checkNetwork(), req.checkPackages())
}

func (req *Request) checkCode() error {
	switch {
	case req.Language != "" && extensions[req.Language] == "":
		return bad("language", "%.40q is none of python, node and sh", req.Language)
	case len(req.Code) > maxCode:
		return bad("code", "is over the limit of %s; pass data as files", bytesize.Format(maxCode))
	case strings.ContainsRune(req.Code, 0):
		return bad("code", "holds NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	return nil
}

func (req *Request) checkParams() error {
	switch {
	case req.Params == nil:
		return nil
	case req.Language == Shell:
		return bad("params", "need a main(params) in Python or Node; give a shell script variables or files")
	case len(req.Params) > maxParams:
		return bad("params", "are over the limit of %s; pass data as files", bytesize.Format(maxParams))
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(req.Params, new(struct{})); errors.As(err, &syntax) {
		return bad("params", "are not JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(req.Params), []byte("{")) {
		return bad("params", `must be a JSON object, such as {"n": 1}`)
	}
	if jsonshape.Deeper(req.Params, maxParamsDepth) {
		return bad("params", "are nested more than %d deep", maxParamsDepth)
	}
	return nil
}

func (req *Request) checkEnv() error {
	total := 0
	for name, value := range req.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return bad("env", "%.40q cannot be set: a name needs a character and no '=', and neither part may hold NUL", name)
		}
		total += len(name) + len(value)
	}
	if total > maxEnv {
		return bad("env", "is over the limit of %s; pass data as files", bytesize.Format(maxEnv))
	}
	return nil
}

func checkFiles(files []File, code string, limit int64) error {
	if len(files) > maxInputs {
		return bad("files", "there are %d, and the limit is %d; pass an archive", len(files), maxInputs)
	}
	if code != "" {
		files = append([]File{{Path: code}}, files...)
	}
	isFolder := map[string]bool{}
	var total int64
	for _, file := range files {
		if !guest.SafeName(file.Path) {
			return bad("files", "%.100q must be a relative path with forward slashes, and no '..' or control characters", file.Path)
		}
		if _, taken := isFolder[file.Path]; taken {
			return bad("files", "%q is given twice", file.Path)
		}
		isFolder[file.Path] = false
		for folder := path.Dir(file.Path); folder != "." && !isFolder[folder]; folder = path.Dir(folder) {
			if _, taken := isFolder[folder]; taken {
				return bad("files", "%q is given as a file and as a folder", folder)
			}
			isFolder[folder] = true
		}
		total += int64(len(file.Content))
	}
	if total > limit {
		return bad("limits.input_bytes", "the input files hold %s, and the limit is %s", bytesize.Format(total), bytesize.Format(limit))
	}
	return nil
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
	return bad("limits."+name, "%s is not between %s and %s", format(value), format(least), format(most))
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
		return bad("limits."+name, "%v is above the profile's %v, and a request can only tighten it", asked, *limit)
	} else if asked != unset {
		*limit = asked
	}
	return nil
}
