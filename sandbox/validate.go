package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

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
	maxArgv        = mib // Linux takes a quarter of the stack's limit, which is usually 8 MiB
	maxName        = 1024
	maxInputs      = 10_000
)

// Validate returns the *RequestError that Run would, without starting anything.
func (req Request) Validate() error {
	return cmp.Or(spec.CheckPolicy(req.Policy), req.checkCommand(), req.checkProject(), req.checkUser(), req.checkCode(), req.checkParams(), checkEnv(req.Env),
		checkFiles(req.Files, req.Name, req.Policy.Limits.Input), egress.CheckPolicy(req.Policy), req.checkPackages())
}

func (req *Request) checkCommand() error {
	switch {
	case req.Argv == nil && req.Terminal != nil:
		return spec.Invalid("terminal", "is for a command, and this is code")
	case req.Argv == nil && req.Dir != "":
		return spec.Invalid("cwd", "is for a command, and this is code")
	case req.Argv == nil:
		return nil
	case req.Code != "" || req.Language != "" || req.Name != "" || req.Params != nil:
		return spec.Invalid("argv", "a command has no code, language, name or params")
	}
	return cmp.Or(checkArgv(req.Argv), checkPath("cwd", req.Dir))
}

func checkArgv(argv []string) error {
	switch all := strings.Join(argv, " "); {
	case len(argv) == 0 || argv[0] == "":
		return spec.Invalid("argv", "the command has no name")
	case len(all) > maxArgv:
		return spec.Invalid("argv", "is over the limit of %s; pass data as files", bytesize.Format(maxArgv))
	case strings.ContainsRune(all, 0):
		return spec.Invalid("argv", "an argument cannot hold NUL")
	}
	return nil
}

func (req *Request) checkCode() error {
	switch {
	case req.Language != "" && extensions[req.Language] == "":
		return spec.Invalid("language", "%.40q is none of python, node, typescript, bash and sh", req.Language)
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
	case req.isShell():
		return spec.Invalid("params", "need a main(params) in Python or Node; give a shell script variables or files")
	case len(req.Params) > maxParams:
		return spec.Invalid("params", "are over the limit of %s; pass data as files", bytesize.Format(maxParams))
	}
	if err := jsonshape.CheckEncoding(req.Params); err != nil {
		return spec.Invalid("params", "%v", err)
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

func checkEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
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
	for _, file := range files {
		if !utf8.ValidString(file.Path) {
			return spec.Invalid("files", "the name %.100q is not UTF-8, as one from a Latin-1 or Windows-1252 system can be; rename the file", file.Path)
		} else if len(file.Path) > maxName {
			return spec.Invalid("files", "the name %.100q is longer than %d bytes", file.Path, maxName)
		} else if !safeName(file.Path) {
			return spec.Invalid("files", "%.100q must be a relative path with forward slashes, and no '..' or control characters", file.Path)
		}
		if folder, taken := isFolder[file.Path]; taken && (!folder || !file.Folder) {
			return spec.Invalid("files", "%q is given twice", file.Path)
		} else if err := checkKind(file); err != nil {
			return err
		}
		isFolder[file.Path] = file.Folder
		for folder := path.Dir(file.Path); folder != "." && !isFolder[folder]; folder = path.Dir(folder) {
			if _, taken := isFolder[folder]; taken {
				return spec.Invalid("files", "%q is given as a file and as a folder", folder)
			}
			isFolder[folder] = true
		}
	}
	return checkInputSize(spec.TotalLen(files), limit)
}

func checkKind(file File) error {
	switch {
	case fs.FileMode(file.Mode) > fs.ModePerm:
		return spec.Invalid("files", "%q: a mode is permissions, from 0000 to 0777", file.Path)
	case file.Link != "" && file.Folder, (file.Link != "" || file.Folder) && file.Len() > 0:
		return spec.Invalid("files", "%q can be only one of a file with content, a link and a folder", file.Path)
	case !utf8.ValidString(file.Link):
		return spec.Invalid("files", "%q is a link whose target is not UTF-8", file.Path)
	}
	return checkPath("files", file.Link)
}

func checkInputSize(total, limit int64) error {
	if total > limit || total < 0 {
		return spec.Invalid("limits.input_bytes", "the input files hold %s, and the limit is %s; `input` in the profile raises it, and so does --scratch", bytesize.Format(total), bytesize.Format(limit))
	}
	return nil
}

// safeName reports whether a path stays below its folder and prints as it is, on any system.
func safeName(name string) bool {
	return fs.ValidPath(name) && name != "." && safeText(name)
}

func safeText(name string) bool {
	return len(name) <= maxName && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool {
			return r == '\\' || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
		})
}

// checkPath is for a path inside a live sandbox, which may be any that Linux takes.
func checkPath(field, name string) error {
	if len(name) > guest.MaxPath || strings.ContainsRune(name, 0) {
		return spec.Invalid(field, "%.100q is over %d bytes, or holds NUL", name, guest.MaxPath)
	}
	return nil
}
