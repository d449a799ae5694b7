package changeset

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/glovebox/glovebox/internal/bytesize"
	"github.com/glovebox/glovebox/internal/spec"
)

const (
	// maxShown bounds a file whose lines are shown, and maxDiffs all that a review shows of lines.
	maxShown, maxDiffs = 1 << 20, 2 << 20
	// maxLeftOut bounds the items that a review lists as left out.
	maxLeftOut = 1000
)

// Review is a set as a person reads it. All of its text is untrusted.
type Review struct {
	Folder Name `json:"folder"`
	// Manifest is the digest of every path, mode and content, whether or not it is shown here.
	Manifest string `json:"manifest"`
	Changes  []Item `json:"changes"`
	LeftOut  []Item `json:"left_out,omitempty"`
	// MoreLeftOut counts the items that LeftOut has no room for.
	MoreLeftOut int `json:"more_left_out,omitempty"`
}

// Item is what a reviewer takes or leaves.
type Item struct {
	spec.Change
	// Note says what the lines do not: a mode, a size, a conflict, a count of files.
	Note string `json:"note,omitempty"`
	// Diff is the hunks of a unified diff or, for a git folder, what has become of its branches.
	Diff    string `json:"diff,omitempty"`
	Added   int    `json:"added,omitempty"`
	Removed int    `json:"removed,omitempty"`
	// Git marks a git folder.
	Git bool `json:"git,omitempty"`
	// Conflict says that the path was changed outside while the sandbox ran, and will not be applied.
	Conflict bool `json:"conflict,omitempty"`
	// Omitted says that the review had no room for Diff, which Set.Lines gives.
	Omitted bool `json:"omitted,omitempty"`
}

// Plain returns items without what is only for reading. It is never nil.
func Plain(items []Item) []spec.Change {
	changes := make([]spec.Change, len(items))
	for i, item := range items {
		changes[i] = item.Change
	}
	return changes
}

// Summary is such as "3 files changed (+41 -7)".
func Summary(items []Item) string {
	var files, added, removed int
	var git string
	for _, item := range items {
		if item.Git {
			git = ", and git's branches or index"
		} else {
			files, added, removed = files+1, added+item.Added, removed+item.Removed
		}
	}
	return fmt.Sprintf("%s changed (+%d -%d)%s", Count(files, "file"), added, removed, git)
}

// Count is such as "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Review lays the set out.
func (s *Set) Review() Review {
	type group struct {
		item    Name
		leftOut string
	}
	var groups []group
	members := map[group][]Entry{}
	for _, e := range s.Entries {
		if g := (group{e.Item, e.LeftOut}); !e.Implied {
			if members[g] == nil {
				groups = append(groups, g)
			}
			members[g] = append(members[g], e)
		}
	}
	rank := func(g group) int { return cmp.Or(map[string]int{"": 1, Ignored: 3}[g.leftOut], 2) }
	slices.SortStableFunc(groups, func(a, b group) int { return rank(a) - rank(b) })

	review, room := Review{Folder: s.Folders[0], Manifest: s.Digest, Changes: []Item{}}, maxDiffs
	for _, g := range groups {
		if len(review.LeftOut) == maxLeftOut {
			review.MoreLeftOut++
			continue
		}
		item := s.describe(members[g])
		if room -= len(item.Diff); room < 0 && item.Diff != "" {
			room += len(item.Diff)
			item.Diff, item.Omitted, item.Note = "", true, join(item.Note, "its lines do not fit in the review, but are in the patch")
		}
		if g.leftOut == "" {
			review.Changes = append(review.Changes, item)
		} else {
			review.LeftOut = append(review.LeftOut, item)
		}
	}
	return review
}

// Lines returns the Diff of one item.
func (s *Set) Lines(change spec.Change) string {
	entries := slices.DeleteFunc(slices.Clone(s.Entries), func(e Entry) bool {
		return e.Implied || e.Item != ParseName(change.Path) || e.LeftOut != change.LeftOut
	})
	if len(entries) == 0 {
		return ""
	}
	return s.describe(entries).Diff
}

func join(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func (s *Set) describe(entries []Entry) Item {
	first := entries[0]
	item := Item{Change: spec.Change{Path: first.Item.Text(), Kind: first.kind(), LeftOut: first.LeftOut}, Git: first.Git != "" && first.LeftOut != Ignored}
	if len(entries) == 1 && first.Path == first.Item {
		s.describeOne(&item, first)
		return item
	}
	var size int64
	var diffs strings.Builder
	for _, e := range entries {
		size, item.Note = size+e.After.Size, join(item.Note, e.Note)
		if e.kind() != item.Kind {
			item.Kind = "modified"
		}
		if diffs.Len() > maxDiffs || e.LeftOut == Ignored {
			continue
		} else if e.Git != "" {
			diffs.WriteString(s.describeGit(e))
		} else {
			var one Item
			s.describeOne(&one, e)
			fmt.Fprintf(&diffs, "%s\n%s", strings.TrimSpace(fmt.Sprintf("%s %q %s", e.kind(), e.Path, one.Note)), one.Diff)
		}
	}
	if item.Diff = diffs.String(); item.Git {
		item.Kind = "modified"
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.Git == GitObject && !e.Implied }) {
			item.Note = join(item.Note, "what the commits hold is not shown, and a file that is left out stays in them")
		}
	}
	item.Note = join(Count(len(entries), "file")+", "+bytesize.Format(size), item.Note)
	return item
}

func (s *Set) describeOne(item *Item, e Entry) {
	item.Note = join(describeStates(e), e.Note)
	if e.Conflict {
		item.Conflict, item.Note = true, join("a conflict: it was changed outside while the sandbox ran, and will not be applied", item.Note)
	}
	if e.LeftOut == Ignored || e.LeftOut == Secret || e.Before.Type != File && e.After.Type != File || e.Before.SHA256 == e.After.SHA256 && e.Before.Changed == 0 {
		return
	}
	sizes := bytesize.Format(e.Before.Size) + " to " + bytesize.Format(e.After.Size)
	if e.Before.Type != File || e.After.Type != File {
		sizes = bytesize.Format(e.Before.Size + e.After.Size)
	}
	if max(e.Before.Size, e.After.Size) > maxShown {
		item.Note = join(item.Note, "too large to show, "+sizes)
		return
	}
	before, after, err := s.fileContents(e)
	switch {
	case err != nil:
		item.Note = join(item.Note, "its lines are not shown, "+sizes)
	case isBinary(before) || isBinary(after):
		item.Note = join(item.Note, "binary, "+sizes)
	default:
		lines := Hunks(before, after)
		item.Diff, item.Added, item.Removed = spellInvalid(lines), strings.Count(lines, "\n+"), strings.Count(lines, "\n-")
	}
}

// fileContents takes anything but a file for empty.
func (s *Set) fileContents(e Entry) (before, after []byte, err error) {
	if e.Before.Type == File {
		before, err = s.Content(e.Before)
	}
	if e.After.Type == File && err == nil {
		after, err = s.Content(e.After)
	}
	return before, after, err
}

func describeStates(e Entry) string {
	words := func(s State) string {
		if s.Type == Link {
			return fmt.Sprintf("a link to %q", s.Target)
		}
		return fmt.Sprintf("a %s of mode %04o", s.Type, uint32(s.Mode))
	}
	switch before, after := e.Before, e.After; {
	case before.Type == Absent && (after.Type != File || after.Mode != 0o644):
		return words(after)
	case after.Type == Absent && before.Type != File:
		return "was " + words(before)
	case before.Type == Absent || after.Type == Absent:
		return ""
	case before.Type != after.Type || before.Type == Link:
		return words(after) + ", and was " + words(before)
	case before.Mode != after.Mode:
		return fmt.Sprintf("mode %04o to %04o", uint32(before.Mode), uint32(after.Mode))
	}
	return ""
}

// describeGit says where a branch has moved, and what the log has gained.
func (s *Set) describeGit(e Entry) (text string) {
	name := strings.TrimPrefix(string(e.Path), string(e.Item)+"/")
	isLog, isRef := strings.HasSuffix("/"+name, "/logs/HEAD"), strings.HasPrefix(name, "refs/") || strings.HasSuffix("/"+name, "/HEAD") && !strings.Contains(name, "logs/")
	if IsIndex(e.Path) {
		return "what is staged has changed\n"
	} else if !isLog && !isRef && name != "packed-refs" || max(e.Before.Size, e.After.Size) > maxShown || e.Before.Type != File && e.After.Type != File {
		return ""
	}
	before, after, _ := s.fileContents(e) // what cannot be read is shown as nothing
	if isRef {
		packedBefore, packedAfter := s.packedRefs(e.Item)
		return spellInvalid(fmt.Sprintf("%s: %s to %s\n", name, tip(name, before, packedBefore), tip(name, after, packedAfter)))
	}
	var lines strings.Builder
	for line := range strings.Lines(Hunks(before, after)) {
		if _, message, found := strings.Cut(line, "\t"); isLog && found && line[0] == '+' {
			lines.WriteString("git's log says: " + message)
		} else if !isLog && (line[0] == '+' || line[0] == '-') {
			lines.WriteString(name + ": " + line)
		}
	}
	return spellInvalid(lines.String())
}

// packedRefs returns the file into which `git gc` moves branches, if that has changed.
func (s *Set) packedRefs(repository Name) (before, after []byte) {
	at, found := slices.BinarySearchFunc(s.Entries, repository+"/packed-refs", func(e Entry, path Name) int { return cmp.Compare(e.Path, path) })
	if found && max(s.Entries[at].Before.Size, s.Entries[at].After.Size) <= maxShown {
		before, after, _ = s.fileContents(s.Entries[at])
	}
	return before, after
}

// tip is the commit of a branch, from its own file or else from the packed ones.
func tip(branch string, own, packed []byte) string {
	if upTo, _, found := bytes.Cut(packed, []byte(" "+branch+"\n")); found && len(own) == 0 {
		own = upTo[bytes.LastIndexByte(upTo, '\n')+1:]
	}
	return cmp.Or(fmt.Sprintf("%.80s", bytes.TrimSpace(own)), "nothing")
}

// isBinary is git's own rule.
func isBinary(content []byte) bool { return bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0 }

// Hunks is a unified diff without its header.
func Hunks(before, after []byte) string {
	text := string(diff.Diff("a", before, "b", after))
	return text[max(0, strings.Index(text, "@@")):]
}

// spellInvalid writes the bytes that are not UTF-8 as \xNN, where JSON would make them all alike.
func spellInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var out []byte
	for size := 0; text != ""; text = text[size:] {
		var r rune
		if r, size = utf8.DecodeRuneInString(text); r == utf8.RuneError && size == 1 {
			out = fmt.Appendf(out, `\x%02x`, text[0])
		} else {
			out = append(out, text[:size]...)
		}
	}
	return string(out)
}
