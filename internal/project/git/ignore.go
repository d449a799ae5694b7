package git

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxPatterns bounds the patterns that apply in one folder, and so the time that a hostile file can take.
const maxPatterns = 5000

// Ignores answers by the rules of gitignore(5), for paths relative to the top of a working tree.
type Ignores struct {
	read    func(name string) []byte
	folders map[string]ignoreFolder
}

type ignoreFolder struct {
	patterns []pattern
	// ignored is the highest ignored folder at or above this one.
	ignored string
}

type pattern struct {
	base, glob                     string
	negated, onlyFolders, anywhere bool
}

// NewIgnores takes the patterns that hold everywhere, and a way to read each .gitignore.
func NewIgnores(everywhere []byte, read func(name string) []byte) *Ignores {
	top := ignoreFolder{patterns: parsePatterns(parsePatterns(nil, "", everywhere), "", read(".gitignore"))}
	return &Ignores{read, map[string]ignoreFolder{".": top}}
}

var braces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`) // which mean nothing to git

func parsePatterns(above []pattern, base string, text []byte) []pattern {
	patterns := slices.Clip(above)
	for line := range strings.Lines(string(trimMark(text))) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' || len(patterns) >= maxPatterns {
			continue
		}
		p := pattern{base: base}
		glob, p.negated = strings.CutPrefix(glob, "!")
		glob, p.onlyFolders = strings.CutSuffix(glob, "/")
		if strings.HasSuffix(glob, "/**") { // which is all that is in a folder, but not the folder
			glob += "/*"
		}
		p.anywhere, p.glob = !strings.Contains(glob, "/"), braces.Replace(strings.TrimPrefix(glob, "/"))
		patterns = append(patterns, p)
	}
	return patterns
}

// Ignored returns the path itself or the highest folder above it that is ignored, or nothing if none is.
func (g *Ignores) Ignored(name string, isFolder bool) string {
	above := g.folder(path.Dir(name))
	if above.ignored != "" {
		return above.ignored
	}
	for _, p := range slices.Backward(above.patterns) {
		subject := name[len(p.base):]
		if p.anywhere {
			subject = path.Base(name)
		}
		if (isFolder || !p.onlyFolders) && doublestar.MatchUnvalidated(p.glob, subject) {
			if p.negated {
				break
			}
			return name
		}
	}
	return ""
}

func (g *Ignores) folder(name string) ignoreFolder {
	known, found := g.folders[name]
	if !found {
		if known.ignored = g.Ignored(name, true); known.ignored == "" {
			known.patterns = parsePatterns(g.folder(path.Dir(name)).patterns, name+"/", g.read(name+"/.gitignore"))
		}
		g.folders[name] = known
	}
	return known
}
