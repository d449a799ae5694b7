package view

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox/glovebox/internal/project/git"
)

// obeyedNames lists, in lower case, the files and folders that a shell, an editor, an agent or a version control
// system acts on without being asked to. They count at any depth, since each folder may be opened by itself.
var obeyedNames = append([]string{
	".git", ".hg", ".jj", ".svn", ".husky", ".githooks", ".pre-commit-config.yaml",
	".envrc", ".direnv", "mise.toml", ".mise.toml",
	".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua", ".dir-locals.el",
	".claude", ".cursor", ".codex", ".gemini", ".windsurf", ".continue", ".kiro", ".roo", ".opencode", "opencode.json", ".aider.conf.yml", ".mcp.json",
}, lefthookNames()...)

// lefthookNames lists all that lefthook's git hooks read: each name in each format, and the folders of scripts.
func lefthookNames() []string {
	all := []string{".lefthook", ".lefthook-local"}
	for _, stem := range []string{"lefthook", ".lefthook", "lefthook-local", ".lefthook-local"} {
		all = append(all, stem+".yml", stem+".yaml", stem+".toml", stem+".json", stem+".jsonc")
	}
	return all
}

// obeyed knows those names, and the paths that the project's own links and git's settings make as powerful.
type obeyed struct {
	project string
	paths   map[string]bool
	// onTheWay has the folders that lead to one of the paths, which a link in their place would redirect.
	onTheWay map[string]bool
}

// maxFollowed bounds the entries of obeyed folders that are looked at for links, and maxLinks is Linux's own bound on a chain.
const maxFollowed, maxLinks = 5000, 40

func findObeyed(project string, repo git.Repository, listed listing) obeyed {
	o := obeyed{project, map[string]bool{}, map[string]bool{}}
	leads := repo.Obeys()
	for _, name := range obeyedNames[1:] {
		leads = append(leads, filepath.Join(project, name))
	}
	for _, dir := range slices.Sorted(maps.Keys(listed)) {
		if dir != "." && listed[dir].has(".git") { // a submodule, or a clone
			leads = append(leads, git.Find(filepath.Join(project, dir)).Obeys()...)
		}
	}
	left := maxFollowed
	for _, lead := range leads {
		_ = filepath.WalkDir(o.follow(lead), func(inside string, entry fs.DirEntry, err error) error {
			if left--; err != nil || left < 0 {
				return fs.SkipAll
			} else if entry.Type()&fs.ModeSymlink != 0 {
				o.follow(inside)
			}
			return nil
		})
	}
	return o
}

// follow notes each step by which an absolute path resolves, whether or not its end exists yet, and returns that end.
func (o obeyed) follow(lead string) string {
	note := func(in map[string]bool, at string) {
		if inside, isInside := strings.CutPrefix(at, o.project+"/"); isInside {
			in[inside] = true
		}
	}
	at, left := "/", strings.Split(lead, "/")
	for links := 0; len(left) > 0 && links < maxLinks; {
		next := filepath.Join(at, left[0])
		target, err := os.Readlink(next)
		if left = left[1:]; err != nil {
			at = next
			note(o.onTheWay, at)
			continue
		}
		note(o.paths, next)
		if links, left = links+1, append(strings.Split(target, "/"), left...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	note(o.paths, at)
	return at
}

// above returns the highest part of a path that a program outside would obey, if any.
func (o obeyed) above(at string) string {
	end := 0
	for part := range strings.SplitSeq(at, "/") {
		lower := strings.ToLower(part)
		if end += len(part); slices.Contains(obeyedNames, lower) || strings.HasSuffix(lower, ".code-workspace") || o.paths[at[:end]] {
			return at[:end]
		}
		end++
	}
	return ""
}
