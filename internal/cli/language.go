package cli

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/glovebox/glovebox/sandbox"
)

// languageOf goes by a script's extension, and failing that by its #! line. Empty is the default language.
func languageOf(name, code string) (string, error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".py":
		return sandbox.Python, nil
	case ".js", ".mjs", ".cjs":
		return sandbox.Node, nil
	case ".ts", ".mts", ".cts":
		return sandbox.TypeScript, nil
	case ".bash":
		return sandbox.Bash, nil
	case ".sh":
		return sandbox.Shell, nil
	case ".ipynb": // its JSON can be a valid Python expression, which would succeed and do nothing
		return "", fmt.Errorf("%s is a notebook; make a script of it with `jupyter nbconvert --to script`", name)
	}
	switch program := shebang(code); strings.TrimRight(program, "0123456789.") {
	case "":
		return "", nil
	case "python", "uv":
		return sandbox.Python, nil
	case "node", "nodejs":
		return sandbox.Node, nil
	case "tsx", "ts-node":
		return sandbox.TypeScript, nil
	case "bash":
		return sandbox.Bash, nil
	case "sh", "dash":
		return sandbox.Shell, nil
	default:
		return "", fmt.Errorf("the script's #! line names %.40q, which is none of python, node, bash and sh; choose one with --lang", program)
	}
}

// shebang returns the name of the program on a #! line, past env with its options and variables.
func shebang(code string) string {
	line, found := strings.CutPrefix(strings.TrimPrefix(code, "\uFEFF"), "#!")
	if !found {
		return ""
	}
	if end := strings.IndexAny(line, "\r\n"); end >= 0 {
		line = line[:end]
	}
	for word := range strings.FieldsSeq(line) {
		if name := path.Base(word); name != "env" && word[0] != '-' && !strings.Contains(word, "=") {
			return name
		}
	}
	return ""
}
