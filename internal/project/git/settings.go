package git

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxIncludes bounds the files that are read for one configuration, and so ends a circle of them.
const maxIncludes = 100

// commandSettings hold commands that git runs in the working tree, during such calls as status, diff and commit.
var commandSettings = []string{
	"core.fsmonitor", "filter.clean", "filter.smudge", "filter.process", "diff.external", "diff.command", "diff.textconv", "merge.driver", "hook.command",
}

// Obeys returns the absolute paths of the repository's hooks, of its settings and all that
// they include, and of the scripts that they name. Every include counts, since its condition may come to hold.
func (r Repository) Obeys() (paths []string) {
	files := userConfigs()
	if r.Top != "" {
		files = append(files, r.Common+"/config", r.Own+"/config.worktree")
		paths = append(paths, r.Common+"/hooks")
	}
	for i := 0; i < len(files); i++ {
		for _, s := range parseConfig(readFollowing(files[i])) {
			switch {
			case s.isInclude():
				if file := s.includedFrom(files[i]); !slices.Contains(files, file) && len(files) < maxIncludes {
					files = append(files, file)
				}
			case r.Top == "" || s.value == "":
			case s.name == "core.hookspath":
				paths = append(paths, absolute(r.Top, s.value))
			case slices.Contains(commandSettings, s.name):
				paths = append(paths, scriptsIn(r.Top, s.value)...)
			}
		}
	}
	return append(paths, files...)
}

// scriptsIn returns the words of a command that name a file, or that look like the path of one which is yet to be made.
func scriptsIn(top, command string) (paths []string) {
	add := func(name string, evenIfMissing bool) {
		if info, err := os.Stat(name); err == nil && !info.IsDir() || err != nil && evenIfMissing {
			paths = append(paths, name)
		}
	}
	for word := range strings.FieldsFuncSeq(command, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`;&|()", r) }) {
		for _, name := range []string{word, word[strings.Index(word, "=")+1:]} { // the second for --option=script
			first, below, isPath := strings.Cut(name, "/")
			if add(absolute(top, name), isPath); isPath && (first == "" || first[0] == '$') { // as in $PWD/script, or $(pwd)/script
				add(top+"/"+below, false)
			}
		}
	}
	for _, quote := range []string{`"`, "'"} { // a name with spaces
		for span := range strings.SplitSeq(command, quote) {
			add(absolute(top, span), false)
		}
	}
	return slices.Compact(paths)
}

// UserFiles returns what git needs of the user's global files to act as it does outside: a
// configuration with their name and their rule for line ends, and their patterns of ignored files.
func (r Repository) UserFiles() (config, ignore string) {
	var settings []setting
	var read func(file string)
	left := maxIncludes
	read = func(file string) {
		left--
		for _, s := range parseConfig(readFollowing(file)) {
			if settings = append(settings, s); left > 0 && s.isInclude() && (s.name == "include.path" || r.meets(s.subsection, file)) {
				read(s.includedFrom(file))
			}
		}
	}
	for _, file := range userConfigs() {
		read(file)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, name := range []string{"user.name", "user.email", "core.autocrlf", "init.defaultbranch"} {
		if value := lastValue(settings, name); value != "" {
			section, key, _ := strings.Cut(name, ".")
			config += fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", section, key, escape.Replace(value))
		}
	}
	file := expand(cmp.Or(lastValue(settings, "core.excludesfile"), userFolder()+"/ignore"))
	if !filepath.IsAbs(file) && r.Top != "" { // then it is the project's, and a link must not bring another file in
		return config, string(Read(r.Top, file))
	}
	return config, string(readFollowing(file))
}

// meets judges the condition of an includeIf that stands in a file.
func (r Repository) meets(condition, file string) bool {
	if r.Top == "" {
		return false
	}
	kind, glob, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	switch kind, foldCase := strings.CutSuffix(kind, "/i"); kind {
	case "gitdir":
		return matchesFolder(glob, file, r.Own, foldCase)
	case "worktree":
		return matchesFolder(glob, file, r.Top, foldCase)
	case "onbranch":
		branch, found := strings.CutPrefix(strings.TrimSpace(string(Read(r.Own, "HEAD"))), "ref: refs/heads/")
		return found && doublestar.MatchUnvalidated(toDoublestar(glob), branch)
	case "hasconfig":
		glob, found := strings.CutPrefix(glob, "remote.*.url:")
		return found && slices.ContainsFunc(parseConfig(Read(r.Common, "config")), func(s setting) bool {
			return s.name == "remote.url" && doublestar.MatchUnvalidated(toDoublestar(glob), s.value)
		})
	}
	return false
}

func matchesFolder(glob, file, dir string, foldCase bool) bool {
	if rest, found := strings.CutPrefix(glob, "~/"); found {
		glob = resolve("/", expand("~/")) + "/" + rest
	} else if rest, found := strings.CutPrefix(glob, "./"); found {
		glob = filepath.Dir(resolve("/", file)) + "/" + rest
	} else if !filepath.IsAbs(glob) {
		glob = "/**/" + glob
	}
	if folder, rest := doublestar.SplitPattern(glob); folder != "/" { // git also tries the path by which the user came, links and all
		glob = cmp.Or(resolve("/", folder), folder) + "/" + rest
	}
	if foldCase {
		glob, dir = strings.ToLower(glob), strings.ToLower(dir)
	}
	return doublestar.MatchUnvalidated(toDoublestar(glob), dir)
}

func (s setting) isInclude() bool { return s.name == "include.path" || s.name == "includeif.path" }

func (s setting) includedFrom(file string) string {
	dir, _ := filepath.Split(file)
	return absolute(strings.TrimSuffix(dir, "/"), s.value)
}

// absolute does not clean the path, since a link may come before a "..".
func absolute(from, name string) string {
	if name = expand(name); filepath.IsAbs(name) {
		return name
	}
	return from + "/" + name
}

// expand reads a setting that is a path.
func expand(name string) string {
	name = strings.TrimPrefix(name, ":(optional)")
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
		return home + name[1:]
	}
	return name
}

// readFollowing is Read for a file that git reaches through links.
func readFollowing(name string) []byte {
	name = resolve("/", name)
	return Read(filepath.Dir(name), filepath.Base(name))
}

func userFolder() string {
	return expand(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/git")
}

// userConfigs lists the files that hold in every repository, the weakest first.
func userConfigs() (files []string) {
	if off, _ := strconv.ParseBool(os.Getenv("GIT_CONFIG_NOSYSTEM")); !off {
		files = append(files, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if only := os.Getenv("GIT_CONFIG_GLOBAL"); only != "" {
		only, _ = filepath.Abs(only) // with no working folder, there is no such file
		return append(files, only)
	}
	return append(files, userFolder()+"/config", expand("~/.gitconfig"))
}
