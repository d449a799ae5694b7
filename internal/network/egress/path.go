package egress

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// pattern is the decoded segments of a path, among which a rule may have wildcards. A slash at the end is no part of it.
type pattern []string

// The wildcards are spelled so that no segment of a request can be one.
const anySegment, anySegments = "\x00*", "\x00**"

// maxSegments bounds the time of a match.
const maxSegments = 128

func parsePattern(text string) (pattern, error) {
	if strings.ContainsAny(text, "?#") || !strings.HasPrefix(text, "/") {
		return nil, errors.New("its path must start with a slash, and cannot match a query")
	}
	p, err := splitPath(text)
	if err != nil {
		return nil, err
	} else if len(p) > 0 && strings.HasSuffix(text, "/") {
		return nil, errLastSlash
	}
	for i, written := range strings.Split(text[1:], "/")[:len(p)] {
		if written == "*" || written == "**" {
			p[i] = "\x00" + written
		} else if strings.Contains(written, "*") {
			return nil, fmt.Errorf("in %.40q, * must stand for a whole segment", written)
		} else if strings.HasPrefix(written, ":") || strings.ContainsAny(written, "{<") {
			return nil, fmt.Errorf("%.40q would match only itself; write * for any segment", written)
		}
	}
	return p, nil
}

// splitPath decodes a path as it goes on the wire. It refuses one whose segments servers would count or resolve differently.
func splitPath(escaped string) (pattern, error) {
	p := pattern{}
	if escaped == "" || escaped == "/" {
		return p, nil
	} else if escaped[0] != '/' || strings.Count(escaped, "/") > maxSegments {
		return nil, fmt.Errorf("the path must start with a slash, and have at most %d", maxSegments)
	}
	for written := range strings.SplitSeq(strings.TrimSuffix(escaped[1:], "/"), "/") {
		segment, err := url.PathUnescape(written)
		if err != nil || !utf8.ValidString(segment) || strings.ContainsFunc(segment, unicode.IsControl) {
			return nil, errors.New("the path has a control character, or is not percent-encoded UTF-8")
		}
		p = append(p, segment)
	}
	loosest := p.read(everyLiberty)
	for _, segment := range loosest {
		if segment == "" || len(loosest) > maxSegments {
			return nil, errors.New("the path has a doubled slash or a dot segment")
		}
	}
	for _, segment := range p.read(foldsCase) {
		if strings.ContainsAny(segment, "?#") || hasEscape(segment) {
			return nil, errors.New("the path would be another if it were decoded twice")
		}
	}
	return p, nil
}

func hasEscape(folded string) bool {
	for _, after := range strings.Split(folded, "%")[1:] {
		if len(after) >= 2 && strings.Trim(strings.TrimPrefix(after[:2], "u"), "0123456789abcdef") == "" {
			return true
		}
	}
	return false
}

// liberties are the ways in which some servers read a path and others do not.
type liberties int

const (
	// foldsCase ignores case, and Unicode's compatibility forms.
	foldsCase liberties = 1 << iota
	// splitsEncoded takes %2F and a backslash for a slash.
	splitsEncoded
	// dropsParameters ends a segment at a semicolon, as Java's servers do.
	dropsParameters
	// trimsDots ignores dots and spaces at the end of a segment, as Windows does.
	trimsDots

	everyLiberty = 1<<iota - 1
)

// read returns the path as a server with these liberties sees it.
func (p pattern) read(l liberties) pattern {
	if l == 0 || p == nil {
		return p
	}
	seen := make(pattern, 0, len(p))
	for _, segment := range p {
		if l&foldsCase != 0 {
			segment = strings.ToLower(strings.ToUpper(norm.NFKC.String(segment)))
		}
		if l&splitsEncoded == 0 || !strings.ContainsAny(segment, `/\`) {
			seen = append(seen, segment)
		} else {
			seen = append(seen, strings.Split(strings.ReplaceAll(segment, `\`, "/"), "/")...)
		}
	}
	for i := range seen {
		if l&dropsParameters != 0 {
			seen[i], _, _ = strings.Cut(seen[i], ";")
		}
		if l&trimsDots != 0 {
			seen[i] = strings.TrimRight(seen[i], ". ")
		}
	}
	return seen
}

// matches takes a path, or another pattern, all of whose paths must then match.
func (p pattern) matches(path pattern) bool {
	if p == nil {
		return true
	}
	// After a mismatch, the latest ** takes one more segment.
	i, star, taken := 0, -1, 0
	for at := 0; at < len(path); {
		switch {
		case i < len(p) && p[i] == anySegments:
			star, taken, i = i, at, i+1
		case i < len(p) && (p[i] == path[at] || p[i] == anySegment && path[at] != anySegments):
			i, at = i+1, at+1
		case star < 0:
			return false
		default:
			taken++
			i, at = star+1, taken
		}
	}
	return !slices.ContainsFunc(p[i:], func(segment string) bool { return segment != anySegments })
}

func (p pattern) String() string {
	if p == nil {
		return ""
	}
	written := make([]string, len(p))
	for i, segment := range p {
		if wildcard, is := strings.CutPrefix(segment, "\x00"); is {
			written[i] = wildcard
		} else if written[i] = url.PathEscape(segment); strings.HasPrefix(segment, ":") {
			written[i] = "%3A" + written[i][1:]
		}
	}
	return "/" + strings.Join(written, "/")
}
