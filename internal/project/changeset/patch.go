package changeset

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxPatched bounds a file in a patch, which is built in memory.
const maxPatched = 128 << 20

// WritePatch writes entries as `git diff --binary` would, and returns the paths that it had to pass over. A patch
// has no folders, no git files, and of a mode only whether the owner may execute; those are not counted as passed over.
func (s *Set) WritePatch(to io.Writer, entries []Entry) (skipped []Name, _ error) {
	w := bufio.NewWriter(to)
	for _, e := range entries {
		if e.Git != "" || slices.Contains(strings.Split(strings.ToLower(string(e.Path)), "/"), ".git") {
			continue
		}
		before, errBefore := s.side(e.Path, e.Before)
		after, errAfter := s.side(e.Path, e.After)
		switch {
		// What a conflict has as Before is the user's own new work, which a patch would cleanly remove.
		case e.Conflict && before.mode+after.mode != "", errBefore != nil, errAfter != nil, e.LeftOut == Secret && before.mode != "":
			skipped = append(skipped, e.Path)
		case e.Before.Type != e.After.Type: // git takes a change of type as a deletion and an addition
			writeFilePatch(w, e.Path, before, side{})
			writeFilePatch(w, e.Path, side{}, after)
		default:
			writeFilePatch(w, e.Path, before, after)
		}
	}
	return skipped, w.Flush()
}

// side is a file before or after. It has no mode if git would see nothing there.
type side struct {
	mode    string
	content []byte
}

// side reads from the project what the set has no copy of, if it is still there.
func (s *Set) side(name Name, state State) (side, error) {
	mode := "100644"
	switch {
	case state.Type == Link:
		mode = "120000"
	case state.Type != File:
		return side{}, nil
	case state.Size > maxPatched:
		return side{}, bytes.ErrTooLarge
	case state.Mode&0o100 != 0:
		mode = "100755"
	}
	if content, err := s.Content(state); err == nil {
		return side{mode, content}, nil
	}
	project, err := OpenProject(s.Folders)
	if err != nil {
		return side{}, err
	}
	defer project.Close()
	root, below := project.Locate(name)
	content, err := root.ReadFile(below, state.Size)
	if same, _, _ := project.Holds(name, state); !same {
		err = errChanged
	}
	return side{mode, content}, err
}

func writeFilePatch(w *bufio.Writer, name Name, before, after side) {
	sameContent := bytes.Equal(before.content, after.content)
	if before.mode == after.mode && sameContent {
		return
	}
	from, to := quotePath("a/"+string(name)), quotePath("b/"+string(name))
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	kept := ""
	switch {
	case before.mode == "":
		from = "/dev/null"
		fmt.Fprintf(w, "new file mode %s\n", after.mode)
	case after.mode == "":
		to = "/dev/null"
		fmt.Fprintf(w, "deleted file mode %s\n", before.mode)
	case before.mode != after.mode:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", before.mode, after.mode)
	default:
		kept = " " + after.mode
	}
	if sameContent {
		return
	}
	fmt.Fprintf(w, "index %x..%x%s\n", before.object(), after.object(), kept)
	if isBinary(before.content) || isBinary(after.content) {
		writeLiteral(w, after.content)
	} else {
		fmt.Fprintf(w, "--- %s\n+++ %s\n%s", from, to, Hunks(before.content, after.content))
	}
}

// object is git's name for the content, by which `git apply` checks a binary file and finds the base of a merge.
func (s side) object() []byte {
	if s.mode == "" {
		return make([]byte, sha1.Size)
	}
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00", len(s.content))
	sum.Write(s.content)
	return sum.Sum(nil)
}

// quotePath writes a path as git reads it: plain, or in quotes with octal escapes.
func quotePath(name string) string {
	var quoted []byte
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	if string(quoted) == name && !strings.Contains(name, " ") {
		return name
	}
	return `"` + string(quoted) + `"`
}

// writeLiteral writes content deflated, in lines that each have a letter for their length and then git's own base 85.
func writeLiteral(w *bufio.Writer, content []byte) {
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	var deflated bytes.Buffer
	deflater := zlib.NewWriter(&deflated)
	_, _ = deflater.Write(content) // a buffer cannot fail
	deflater.Close()
	fmt.Fprintf(w, "GIT binary patch\nliteral %d\n", len(content))
	for chunk := range slices.Chunk(deflated.Bytes(), len(lengths)) {
		line := []byte{lengths[len(chunk)-1]}
		for group := range slices.Chunk(chunk, 4) {
			var word uint32
			for i, b := range group {
				word |= uint32(b) << (24 - 8*i)
			}
			for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
				line = append(line, digits[word/unit%85])
			}
		}
		fmt.Fprintf(w, "%s\n", line)
	}
	fmt.Fprintln(w)
}
