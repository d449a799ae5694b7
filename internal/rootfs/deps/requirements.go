package deps

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRequirements     = 2000
	maxLine             = 2000    // without its hashes
	maxRequirementBytes = 4 << 20 // a lock file lists hundreds of hashes for one package
)

// Requirement is a name from the index, with the versions that will do.
type Requirement struct {
	name   string // as PEP 503 normalises it
	text   string // without hashes
	pinned bool
	hashes []string
}

func (r Requirement) String() string { return strings.Join(append([]string{r.text}, r.hashes...), " ") }

// ReadRequirements returns the lines of a requirements file. PowerShell saves them in UTF-16.
func ReadRequirements(file []byte) []string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), file)
	return splitLines(string(text))
}

func splitLines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text), "\n")
}

// Parse reads the lines of a requirements file. The installer never sees them:
// it gets what was understood, written out again, so no line can carry an
// option, a URL or a path past this function.
func Parse(lines []string) ([]Requirement, error) {
	if len(lines) == 0 {
		return nil, nil
	}
	text := strings.Join(lines, "\n")
	if len(text) > maxRequirementBytes {
		return nil, fmt.Errorf("they are longer than %d MiB", maxRequirementBytes>>20)
	}
	var found []Requirement
	var pending strings.Builder
	needHashes := false
	for _, line := range append(splitLines(text), "") {
		line, continued := strings.CutSuffix(withoutComment(line), `\`)
		if pending.WriteString(line); continued {
			continue
		}
		line = strings.Join(strings.Fields(pending.String()), " ")
		pending.Reset()
		if needHashes = needHashes || line == "--require-hashes"; line == "" || line == "--require-hashes" {
			continue
		}
		requirement, err := parseLine(line)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", quoteLine(line), err)
		}
		if found = append(found, requirement); len(found) > maxRequirements {
			return nil, fmt.Errorf("there are more than %d", maxRequirements)
		}
	}
	if i := slices.IndexFunc(found, func(r Requirement) bool { return r.hashes == nil }); i >= 0 && (needHashes || hashed(found)) {
		return nil, fmt.Errorf("%q has no --hash; once one requirement is checked by hash, all must be", found[i].text)
	}
	slices.SortFunc(found, func(a, b Requirement) int { return strings.Compare(a.text, b.text) })
	return slices.CompactFunc(found, func(a, b Requirement) bool { return a.text == b.text && slices.Equal(a.hashes, b.hashes) }), nil
}

func hashed(requirements []Requirement) bool {
	return slices.ContainsFunc(requirements, func(r Requirement) bool { return r.hashes != nil })
}

// quoteLine leaves out the user and password of a URL, since errors are recorded.
func quoteLine(line string) string {
	if from, to := strings.Index(line, "://"), strings.LastIndex(line, "@"); from >= 0 && to > from {
		line = line[:from+3] + line[to+1:]
	}
	return fmt.Sprintf("%.100q", line)
}

func withoutComment(line string) string {
	for i := range len(line) {
		if line[i] == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t') {
			line = line[:i]
			break
		}
	}
	return strings.TrimRight(line, " \t")
}

// grammar is PEP 508 without URLs: name, extras, versions, marker.
var grammar = sync.OnceValue(func() *regexp.Regexp {
	const version = `(?:===|[=!~]=|[<>]=?) ?[A-Za-z0-9][A-Za-z0-9.*+!_-]*`
	return regexp.MustCompile(`^([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?) ?(\[[\w., -]*\])? ?` +
		`\(?(` + version + `(?: ?, ?` + version + `)*)?,?\)? ?(?:; ?([\w'"(][\w .'"()<>=!~*+,-]*))?$`)
})

func parseLine(line string) (Requirement, error) {
	if strings.HasPrefix(line, "-") {
		return Requirement{}, errors.New("options are refused: requirements name packages and cannot change the index or the policy; " +
			"set the index with --index-url or in glovebox.toml, and give each file with its own -r")
	}
	line, options, _ := strings.Cut(line, " -")
	if strings.ContainsAny(line, `@/\:`) || strings.HasPrefix(line, ".") {
		return Requirement{}, errors.New(notFromIndex)
	}
	parts := grammar().FindStringSubmatch(line[:min(len(line), maxLine)])
	if parts == nil || len(line) > maxLine {
		return Requirement{}, errors.New("not a requirement; write one a line, such as six or pandas>=2,<3")
	}
	for _, archive := range []string{".whl", ".zip", ".tar.gz"} {
		if strings.HasSuffix(strings.ToLower(parts[1]), archive) {
			return Requirement{}, errors.New(notFromIndex)
		}
	}
	r := Requirement{name: normalName(parts[1])}
	versions := strings.ReplaceAll(parts[3], " ", "")
	r.text = r.name + strings.ReplaceAll(parts[2], " ", "") + versions
	r.pinned = strings.HasPrefix(versions, "==") && !strings.Contains(versions, "*")
	if parts[4] != "" {
		r.text += " ; " + parts[4]
	}
	var err error
	if options != "" {
		r.hashes, err = parseHashes("-" + options)
	}
	return r, err
}

const notFromIndex = "URL and path requirements are refused; name a package that the index has"

func parseHashes(options string) ([]string, error) {
	hashes := strings.Fields(strings.ReplaceAll(options, "--hash ", "--hash="))
	for _, option := range hashes {
		kind, digits, _ := strings.Cut(option, ":")
		size := map[string]int{"--hash=sha256": 64, "--hash=sha384": 96, "--hash=sha512": 128}[kind]
		if size == 0 || len(digits) != size || strings.Trim(digits, "0123456789abcdefABCDEF") != "" {
			return nil, errors.New("the only option after a requirement is --hash=sha256:HEX, with all 64 digits")
		}
	}
	slices.Sort(hashes)
	return hashes, nil
}

func normalName(name string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }), "-")
}

// Inline returns the dependencies in a script's PEP 723 header.
func Inline(code string) ([]string, error) {
	if !strings.Contains(code, "# /// script") {
		return nil, nil
	}
	lines := splitLines(code)
	start := slices.IndexFunc(lines, func(line string) bool { return strings.TrimRight(line, " \t") == "# /// script" })
	if start < 0 {
		return nil, nil
	}
	// The block ends at the last "# ///" of this run of comment lines.
	var body []string
	end := -1
	for _, line := range lines[start+1:] {
		content, comment := strings.CutPrefix(line, "#")
		if content = strings.TrimSpace(content); !comment {
			break
		} else if content == "///" {
			end = len(body)
		} else if end >= 0 && strings.HasPrefix(content, "/// ") { // a block of another type
			break
		}
		body = append(body, content)
	}
	if end < 0 {
		return nil, nil // PEP 723: an unclosed block is ignored
	}
	text := strings.Join(body[:end], "\n")
	if len(text) > 64<<10 {
		return nil, errors.New("the script's PEP 723 header is longer than 64 KiB")
	}
	var header struct{ Dependencies []string }
	if err := toml.Unmarshal([]byte(text), &header); err != nil {
		return nil, fmt.Errorf(`the PEP 723 header at line %d is not TOML such as dependencies = ["six"]: %w`, start+1, err)
	}
	return header.Dependencies, nil
}
