package git

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

// setting is one value of a configuration. Its name, such as "remote.url", is in lower case and lacks the subsection.
type setting struct {
	name, subsection, value string
	hasSubsection           bool
}

// parseConfig follows the syntax of git-config(1). It passes over what git would refuse, so that no later setting is missed.
func parseConfig(text []byte) (settings []setting) {
	var header setting
	for rest := strings.ReplaceAll(string(trimMark(text)), "\r\n", "\n"); ; {
		switch rest = strings.TrimLeft(rest, " \t\r\n"); {
		case rest == "":
			return settings
		case rest[0] == '[': // a setting may follow on the same line
			header, rest = cutHeader(rest[1:])
		default:
			s, end := header, strings.IndexAny(rest, "=#;\n")
			if end <= 0 || rest[end] != '=' { // a comment, or a boolean with no value
				_, rest, _ = strings.Cut(rest, "\n")
				continue
			}
			s.name += "." + strings.ToLower(strings.TrimSpace(rest[:end]))
			s.value, rest = cutValue(rest[end+1:])
			settings = append(settings, s)
		}
	}
}

// cutHeader reads `section]`, `section "subsection"]` or the older `section.subsection]`.
func cutHeader(text string) (header setting, rest string) {
	end := strings.IndexAny(text, "\"]\n")
	if end < 0 {
		return header, ""
	}
	header.name, header.subsection, header.hasSubsection = strings.Cut(strings.ToLower(strings.TrimSpace(text[:end])), ".")
	if text[end] == '"' {
		var quoted []byte
		for end++; end < len(text) && text[end] != '"' && text[end] != '\n'; end++ {
			if text[end] == '\\' && end+1 < len(text) {
				end++
			}
			quoted = append(quoted, text[end])
		}
		header.subsection, header.hasSubsection = string(quoted), true
	}
	return header, strings.TrimPrefix(text[min(end+1, len(text)):], "]")
}

var valueEscapes = map[byte]string{'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`, '\n': ""}

// cutValue reads a value, which a backslash can carry on to the next line.
func cutValue(text string) (value, rest string) {
	var out []byte
	i, kept := 0, 0 // spaces after kept are dropped, unless more follows
	for quoted := false; i < len(text) && text[i] != '\n' && (quoted || text[i] != '#' && text[i] != ';'); i++ {
		switch c := text[i]; {
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			out = append(out, valueEscapes[text[i]]...)
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	_, rest, _ = strings.Cut(text[i:], "\n")
	return string(out[:kept]), rest
}

// lastValue returns the value that counts, of a setting with no subsection.
func lastValue(settings []setting, name string) (value string) {
	for _, s := range settings {
		if s.name == name && !s.hasSubsection {
			value = s.value
		}
	}
	return value
}

func trimMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

// Format returns as much of a configuration as git needs to read the repository
// at all. That is nothing for one with SHA-1 and with its branches in files.
func Format(config []byte) (format string) {
	settings := parseConfig(config)
	if lastValue(settings, "extensions.objectformat") == "sha256" {
		format += "\tobjectformat = sha256\n"
	}
	if lastValue(settings, "extensions.refstorage") == "reftable" {
		format += "\trefstorage = reftable\n"
	}
	if format == "" {
		return ""
	}
	return "[core]\n\trepositoryformatversion = 1\n[extensions]\n" + format
}

var credentials = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?im)((?:https?|socks\w*)://)[^/"\s]+@|^([ \t]*\[[^\]\n]*\])?[ \t]*(?:extraheader|password|pass|smtppass|[\w-]*token|helper[ \t]*=.*password)[ \t]*=.*$`)
})

// WithoutCredentials returns a configuration without its passwords and tokens, and the headers that CI systems put there.
func WithoutCredentials(config []byte) []byte {
	lower := bytes.ToLower(config)
	for _, word := range []string{"http", "socks", "pass", "token"} { // most have none, which spares a start the expression
		if bytes.Contains(lower, []byte(word)) {
			return credentials().ReplaceAll(config, []byte("$1$2"))
		}
	}
	return config
}
