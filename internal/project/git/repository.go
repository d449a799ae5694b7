// Package git reads the few files of a repository that Glovebox needs. It never runs git,
// which obeys a repository's settings, and it trusts no path that a repository names.
package git

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/go-git/gcfg"

	"github.com/glovebox/glovebox/internal/project/folder"
	"github.com/glovebox/glovebox/internal/spec"
)

// MaxText bounds a file of settings or of patterns.
const MaxText = 1 << 20

// Repository says where a working tree keeps its git files. The paths are absolute.
type Repository struct {
	// Top is the working tree.
	Top string
	// Own has its HEAD and its index. Common has the objects and the branches, and is Own or lies above it.
	Own, Common string
}

// Find returns the repository that a folder is in. Its Top is empty if there is none.
func Find(name string) Repository {
	for top := name; ; top = filepath.Dir(top) {
		dotGit := filepath.Join(top, ".git")
		switch info, err := os.Lstat(dotGit); {
		case err == nil && info.IsDir():
			return Repository{top, dotGit, dotGit}
		case err == nil:
			return linked(top)
		case top == filepath.Dir(top):
			return Repository{}
		}
	}
}

// linked follows the .git file of a linked worktree or a submodule. A stranger's project could name any
// folder of the host there. So the folder must name the project in turn, which no file in the project can make it do.
func linked(top string) Repository {
	own := Pointer(top, ".git")
	switch worktrees := filepath.Dir(own); {
	case own == "" || spec.Within(own, top):
	case filepath.Base(worktrees) == "worktrees" && Pointer(own, "gitdir") == filepath.Join(top, ".git") && Pointer(own, "commondir") == filepath.Dir(worktrees):
		return Repository{top, own, filepath.Dir(worktrees)}
	case strings.Contains(own, "/modules/") && resolve(own, Settings(Read(own, "config"))["core.worktree"]) == top:
		return Repository{top, own, own}
	}
	return Repository{}
}

// Pointer returns the real path that one of git's one-line files names, or nothing.
func Pointer(dir, name string) string {
	return resolve(dir, strings.TrimPrefix(strings.TrimRight(string(Read(dir, name)), "\r\n"), "gitdir: "))
}

func resolve(from, name string) string {
	if name == "" {
		return ""
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(from, name)
	}
	resolved, _ := filepath.EvalSymlinks(name)
	return resolved
}

// Read returns a small file below a folder, or nothing if it is absent, large, or reached by a link.
func Read(dir, name string) []byte {
	root, err := folder.Open(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	content, _ := root.ReadFile(name, MaxText)
	return content
}

// OpenIndex returns nil if there is none, as in a new repository.
func (r Repository) OpenIndex() *os.File {
	own, err := folder.Open(r.Own)
	if err != nil {
		return nil
	}
	defer own.Close()
	index, _ := own.OpenFile("index")
	return index
}

// Obeys returns the absolute paths of the repository's hooks, and of the files that its settings include.
func (r Repository) Obeys() (paths []string) {
	if r.Top == "" {
		return nil
	}
	paths = []string{r.Common + "/hooks"}
	add := func(from, name string) {
		if name = expandHome(name); !filepath.IsAbs(name) {
			name = from + "/" + name
		}
		paths = append(paths, name)
	}
	for from, config := range map[string][]byte{"": userConfig(), r.Common: Read(r.Common, "config"), r.Own + "/.": Read(r.Own, "config.worktree")} {
		eachSetting(config, func(name, _, value string) {
			if name == "core.hookspath" {
				add(r.Top, value)
			} else if (name == "include.path" || name == "includeif.path") && from != "" {
				add(from, value)
			}
		})
	}
	return paths
}

// Settings returns those of a configuration's settings that have no subsection, by names such as "user.email".
func Settings(config []byte) map[string]string {
	settings := map[string]string{}
	eachSetting(config, func(name, subsection, value string) {
		if subsection == "" {
			settings[name] = value
		}
	})
	return settings
}

func eachSetting(config []byte, visit func(name, subsection, value string)) {
	// What comes before a line that cannot be read still counts.
	_ = gcfg.ReadWithCallback(bytes.NewReader(trimMark(config)), func(section, subsection, key, value string, _ bool) error {
		visit(strings.ToLower(section+"."+key), subsection, value)
		return nil
	})
}

func expandHome(name string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
		return home + name[1:]
	}
	return name
}

func userFolder() string {
	return expandHome(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config") + "/git")
}

func userConfig() []byte {
	older, _ := os.ReadFile(userFolder() + "/config")
	newer, _ := os.ReadFile(cmp.Or(os.Getenv("GIT_CONFIG_GLOBAL"), expandHome("~/.gitconfig")))
	return bytes.Join([][]byte{trimMark(older), trimMark(newer)}, []byte("\n"))
}

func trimMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

// UserFiles returns what git needs of the user's global files to act as it does outside: a
// configuration with their name and their rule for line ends, and their patterns of ignored files.
func UserFiles() (config, ignore string) {
	settings := Settings(userConfig())
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, name := range []string{"user.name", "user.email", "core.autocrlf", "init.defaultbranch"} {
		if section, key, _ := strings.Cut(name, "."); settings[name] != "" {
			config += fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", section, key, escape.Replace(settings[name]))
		}
	}
	patterns, _ := os.ReadFile(expandHome(cmp.Or(settings["core.excludesfile"], userFolder()+"/ignore")))
	return config, string(patterns)
}

var credentials = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)(https?://)[^/@\s]+@|^[ \t]*(?:extraheader|password|smtppass)[ \t]*=.*$`)
})

// WithoutCredentials returns a configuration without the passwords in its URLs, and the headers that CI systems put there.
func WithoutCredentials(config []byte) []byte {
	if lower := bytes.ToLower(config); !bytes.Contains(lower, []byte("http")) && !bytes.Contains(lower, []byte("pass")) {
		return config
	}
	return credentials().ReplaceAll(config, []byte("$1"))
}
