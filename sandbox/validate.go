package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/guest"
	"github.com/glovebox/glovebox/internal/jsonshape"
	"github.com/glovebox/glovebox/internal/network/egress"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	mib = 1 << 20

	maxCode        = 16 * mib
	maxParams      = 16 * mib
	maxParamsDepth = 200 // well inside Python's recursion limit
	maxEnv         = 64 << 10
	maxInputs      = 10_000
)

// Validate returns the *RequestError that Run would, without starting anything.
func (req Request) Validate() error {
	return cmp.Or(spec.CheckPolicy(req.Policy), req.checkCode(), req.checkParams(), req.checkEnv(),
		checkFiles(req.Files, req.Name, req.Policy.Limits.Input), egress.CheckPolicy(req.Policy), req.checkPackages())
}

func (req *Request) checkCode() error {
	switch {
	case req.Language != "" && extensions[req.Language] == "":
		return spec.Invalid("language", "%.40q is none of python, node and sh", req.Language)
	case len(req.Code) > maxCode:
		return spec.Invalid("code", "is over the limit of %s; pass data as files", bytesize.Format(maxCode))
	case strings.ContainsRune(req.Code, 0):
		return spec.Invalid("code", "holds NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	return nil
}

func (req *Request) checkParams() error {
	switch {
	case req.Params == nil:
		return nil
	case req.Language == Shell:
		return spec.Invalid("params", "need a main(params) in Python or Node; give a shell script variables or files")
	case len(req.Params) > maxParams:
		return spec.Invalid("params", "are over the limit of %s; pass data as files", bytesize.Format(maxParams))
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(req.Params, new(struct{})); errors.As(err, &syntax) {
		return spec.Invalid("params", "are not JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(req.Params), []byte("{")) {
		return spec.Invalid("params", `must be a JSON object, such as {"n": 1}`)
	}
	if jsonshape.Deeper(req.Params, maxParamsDepth) {
		return spec.Invalid("params", "are nested more than %d deep", maxParamsDepth)
	}
	return nil
}

func (req *Request) checkEnv() error {
	total := 0
	for name, value := range req.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return spec.Invalid("env", "%.40q cannot be set: a name needs a character and no '=', and neither part may hold NUL", name)
		}
		total += len(name) + len(value)
	}
	if total > maxEnv {
		return spec.Invalid("env", "is over the limit of %s; pass data as files", bytesize.Format(maxEnv))
	}
	return nil
}

func checkFiles(files []File, code string, limit int64) error {
	if len(files) > maxInputs {
		return spec.Invalid("files", "there are %d, and the limit is %d; pass an archive", len(files), maxInputs)
	}
	if code != "" {
		files = append([]File{{Path: code}}, files...)
	}
	isFolder := map[string]bool{}
	var total int64
	for _, file := range files {
		if !guest.SafeName(file.Path) {
			return spec.Invalid("files", "%.100q must be a relative path with forward slashes, and no '..' or control characters", file.Path)
		}
		if _, taken := isFolder[file.Path]; taken {
			return spec.Invalid("files", "%q is given twice", file.Path)
		}
		isFolder[file.Path] = false
		for folder := path.Dir(file.Path); folder != "." && !isFolder[folder]; folder = path.Dir(folder) {
			if _, taken := isFolder[folder]; taken {
				return spec.Invalid("files", "%q is given as a file and as a folder", folder)
			}
			isFolder[folder] = true
		}
		total += file.Len()
	}
	if total > limit {
		return spec.Invalid("limits.input_bytes", "the input files hold %s, and the limit is %s", bytesize.Format(total), bytesize.Format(limit))
	}
	return nil
}
