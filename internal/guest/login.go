package guest

import (
	_ "embed"
	"slices"
)

//go:embed bash/login.bash
var loginScript string

// KeepPath has a login shell of bash restore a PATH, once it has read its start-up files. It adds to env, and returns
// the new arguments. The script travels in a variable, since not every engine can add a file to /etc/profile.d.
func KeepPath(argv []string, env map[string]string, path string) []string {
	const restore = `eval "$GLOVEBOX_LOGIN"`
	env["GLOVEBOX_LOGIN"], env["GLOVEBOX_PATH"] = loginScript, path
	argv = slices.Clone(argv)
	// The script keeps its line numbers, and bash can still replace itself with the last program in it.
	if script := slices.Index(argv, "-c") + 1; script > 0 && script < len(argv) {
		argv[script] = restore + "; " + argv[script]
	} else {
		env["PROMPT_COMMAND"] = restore + "\n" + env["PROMPT_COMMAND"]
	}
	return argv
}
