package guest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	// A magic may be assigned to names. Neither "=!" nor "=%" is ever Python.
	magicLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([ \t]*)((?:\["[\pL\w ]+"\]|\['[\pL\w ]+'\]|[\pL\w.,()\[\] ])+=[ \t]*)?(!!?|%%?[A-Za-z_]\w*)(?s:(.*))$`)
	})
	shellWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`#.*|(?:"[^"]*"|'[^']*'|[^\s"'])+`) })
)

// harmlessPipFlags change nothing about what our installer does.
var harmlessPipFlags = []string{"-q", "-qq", "-qqq", "--quiet", "-U", "-qU", "-Uq", "--upgrade", "--user", "--no-cache-dir", "--break-system-packages"}

// RewriteMagics turns IPython's magics and shell escapes into calls of glovebox_magics.py,
// line for line. Only a statement that cannot be Python is changed.
//
// It also returns what "%pip install" names, and with mayInstall what a plain "!pip install" does.
// Those are read here, from the text: code that could name packages as it runs could
// spell out its data to the index.
func RewriteMagics(code string, mayInstall bool) (rewritten string, requirements []string) {
	if !strings.ContainsAny(code, "%!") {
		return code, nil
	}
	if !strings.Contains(code, "\n") { // to Python too, a carriage return ends a line
		code = strings.ReplaceAll(code, "\r", "\n")
	}
	var out strings.Builder
	for rest, first := code, true; rest != ""; {
		line := rest[:endOfMagic(rest)]
		var parts []string
		if strings.ContainsAny(line, "%!") {
			parts = magicLine().FindStringSubmatch(line)
		}
		if parts == nil {
			end := endOfStatement(rest)
			out.WriteString(rest[:end])
			rest, first = rest[end:], first && strings.TrimSpace(line) == ""
			continue
		}
		indent, target, name := parts[1], parts[2], parts[3]
		arguments := strings.TrimSpace(strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(parts[4]))
		rest = rest[len(line):]
		if command, after, _ := strings.Cut(arguments, " "); name == "!" && mayInstall && indent+target == "" && (command == "pip" || command == "pip3") {
			if named := pipRequirements(after); named != nil && !slices.ContainsFunc(named, isNoPlainRequirement) {
				name, arguments = "%pip", strings.TrimSpace(after)
			}
		}
		body := ""
		switch {
		case name == "%pip":
			requirements = append(requirements, pipRequirements(arguments)...)
		case name == "!" && target != "":
			name = "!!"
		case !strings.HasPrefix(name, "%%") || name == "%%time":
		case !first: // left for Python to refuse
			out.WriteString(line)
			continue
		default:
			body, rest = fmt.Sprintf(", %q", strings.ReplaceAll(rest, "\r\n", "\n")), ""
		}
		fmt.Fprintf(&out, "%s%s__magic__(%q, %q%s)%s", indent, target, name, arguments, body, strings.Repeat("\n", strings.Count(line, "\n")))
		first = false
	}
	return out.String(), requirements
}

// isNoPlainRequirement is true of what only a shell and the real pip understand: options, paths, variables and pipes.
func isNoPlainRequirement(word string) bool {
	return strings.ContainsAny(word, "/$|&{") || strings.ContainsAny(word[:1], "-.<>")
}

func pipRequirements(arguments string) (named []string) {
	words := slices.DeleteFunc(shellWord().FindAllString(arguments, -1), func(word string) bool {
		return word[0] == '#' || slices.Contains(harmlessPipFlags, word)
	})
	if len(words) == 0 || words[0] != "install" {
		return nil
	}
	for _, word := range words[1:] {
		if quote := strings.IndexAny(word, `"'`); quote >= 0 {
			word = cmp.Or(strings.ReplaceAll(word, word[quote:quote+1], ""), word)
		}
		named = append(named, word)
	}
	return named
}

// endOfMagic is the length of the first line, with those that backslashes join to it.
func endOfMagic(code string) (end int) {
	for line := range strings.Lines(code) {
		if end += len(line); !strings.HasSuffix(strings.TrimRight(line, "\r\n"), `\`) {
			break
		}
	}
	return end
}

// endOfStatement is the length of Python's first logical line. Where it cannot tell, that is all of the code.
func endOfStatement(code string) int {
	for i, depth := 0, 0; i < len(code); i++ {
		switch code[i] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case '\\':
			i += escapedLength(code[i+1:])
		case '#':
			if end := strings.IndexByte(code[i:], '\n'); end >= 0 {
				i += end - 1
			} else {
				return len(code)
			}
		case '"', '\'':
			i += stringLength(code[i:]) - 1
		case '\n':
			if depth <= 0 {
				return i + 1
			}
		}
	}
	return len(code)
}

func stringLength(code string) int {
	quote := code[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(code, triple) {
		quote = triple
	}
	for i := len(quote); i < len(code) && (code[i] != '\n' || len(quote) == 3); i++ {
		if code[i] == '\\' {
			i += escapedLength(code[i+1:])
		} else if strings.HasPrefix(code[i:], quote) {
			return i + len(quote)
		}
	}
	return len(code)
}

func escapedLength(after string) int {
	if strings.HasPrefix(after, "\r\n") {
		return 2
	}
	return 1
}
