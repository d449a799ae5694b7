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

// namedClasses are those of POSIX, which doublestar lacks.
var namedClasses = map[string]string{
	"alnum": "0-9A-Za-z", "alpha": "A-Za-z", "blank": "\t ", "cntrl": "\x01-\x1f\x7f", "digit": "0-9", "graph": `\!-~`, "lower": "a-z",
	"print": " -~", "punct": "\\!-.:-@[-`{-~", "space": "\t\n\r ", "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}

// toDoublestar respells one of git's globs.
func toDoublestar(glob string) string {
	var out strings.Builder
	for inClass := false; glob != ""; {
		piece, size := glob[:1], 1
		switch c := glob[0]; {
		case c == '\\' && len(glob) > 1:
			piece, size = glob[:2], 2
		case c == '{' || c == '}': // which mean nothing to git
			piece = `\` + piece
		case inClass && strings.HasPrefix(glob, "[:"):
			if name, _, _ := strings.Cut(glob[2:min(len(glob), 10)], ":]"); namedClasses[name] != "" {
				piece, size = namedClasses[name], min(len(name)+4, len(glob))
			}
		case inClass:
			inClass = c != ']'
		case c == '[':
			if inClass = true; strings.HasPrefix(glob, "[!") || strings.HasPrefix(glob, "[^") {
				piece, size = "[!/-/", 2 // no class matches a slash
			}
			if strings.HasPrefix(glob[size:], "]") {
				piece, size = piece+`\]`, size+1
			}
		case strings.HasPrefix(glob, "***"):
			piece = ""
		}
		out.WriteString(piece)
		glob = glob[size:]
	}
	return out.String()
}

func parsePatterns(above []pattern, base string, text []byte) []pattern {
	patterns := slices.Clip(above)
	for line := range strings.Lines(string(trimMark(text))) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if backslashes := len(glob) - len(strings.TrimRight(glob, `\`)); backslashes%2 == 1 && glob != line {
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
		p.anywhere, p.glob = !strings.Contains(glob, "/"), toDoublestar(strings.TrimPrefix(glob, "/"))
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
