package git

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"
)

// MaxIndex bounds an index, in bytes, and the paths in it. It has room for two million files.
const MaxIndex = 256 << 20

// Index is the list of files that git tracks, with what is staged for each: see gitformat-index(5).
// The optional extensions are dropped. They are caches, but for the one by which `git checkout -m` brings back a resolved conflict.
type Index struct {
	entries  []indexEntry
	hashSize int
}

type indexEntry struct {
	// status is what git last saw of the file, with the mode in its midst. If that still holds, git does not read the file.
	status          string
	object, path    string
	flags, extended uint16
}

const (
	statusSize, modeAt, mtimeAt = 40, 24, 8

	assumeUnchanged, hasExtended, stageBits, longestName = 0x8000, 0x4000, 0x3000, 0x0fff
	skipWorktree, intentToAdd                            = 0x4000, 0x2000
)

var errIndex = errors.New("git's index is damaged, split or sparse")

// ParseIndex reads versions 2 to 4, of a repository with either hash.
func ParseIndex(content []byte) (*Index, error) {
	text := string(content)
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		x := &Index{hashSize: hashSize}
		if x.parse(text, func(e indexEntry) bool { x.entries = append(x.entries, e); return true }) {
			return x, nil
		}
	}
	return nil, errIndex
}

// TrackedAmong returns those of some sorted paths that are in an index. It keeps nothing of the index, and so is quick.
func TrackedAmong(content string, paths []string) map[string]bool {
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		tracked, left := map[string]bool{}, paths
		if (&Index{hashSize: hashSize}).parse(content, func(e indexEntry) bool {
			for ; len(left) > 0 && left[0] <= e.path; left = left[1:] {
				tracked[left[0]] = left[0] == e.path
			}
			return len(left) > 0
		}) {
			return tracked
		}
	}
	return nil
}

// cursor takes pieces off a text. Once one is missing, it gives only zeros.
type cursor struct {
	rest  string
	short bool
}

func (c *cursor) take(n int) (piece string) {
	if c.short = c.short || n < 0 || n > len(c.rest); !c.short {
		piece, c.rest = c.rest[:n], c.rest[n:]
	}
	return piece
}

func (c *cursor) number(size int) (n int) {
	for i, piece := 0, c.take(size); i < len(piece); i++ {
		n = n<<8 | int(piece[i])
	}
	return n
}

// parse reports whether all that it has read is well formed. It stops early if visit returns false.
func (x *Index) parse(content string, visit func(indexEntry) bool) bool {
	c := &cursor{rest: content[:max(0, len(content)-x.hashSize)]}
	signature, version, count := c.take(4), c.number(4), c.number(4)
	if signature != "DIRC" || version < 2 || version > 4 {
		return false
	}
	for previous, spelled := "", 0; count > 0; count-- {
		e := x.parseEntry(c, version, previous)
		spelled += len(e.path) // version 4 can spell long paths in a few bytes
		if c.short || e.path == "" || e.path < previous || int(e.flags&longestName) != min(len(e.path), longestName) || spelled > MaxIndex {
			return false
		} else if !visit(e) {
			return true
		}
		previous = e.path
	}
	for c.rest != "" && !c.short {
		if name := c.take(4); name < "A" || name >= "[" { // an extension that must be understood
			return false
		}
		c.take(c.number(4))
	}
	return !c.short
}

func (x *Index) parseEntry(c *cursor, version int, previous string) indexEntry {
	before := len(c.rest)
	e := indexEntry{status: c.take(statusSize), object: c.take(x.hashSize), flags: uint16(c.number(2))}
	if e.flags&hasExtended != 0 {
		e.extended = uint16(c.number(2))
	}
	if version < 4 {
		e.path = c.take(strings.IndexByte(c.rest, 0))
		c.take(8 - (before-len(c.rest))%8)
		return e
	}
	dropped := -1
	for more := true; more && dropped <= len(previous); {
		b := c.number(1)
		dropped, more = (dropped+1)<<7|b&0x7f, b >= 0x80
	}
	e.path = previous[:max(0, len(previous)-dropped)] + c.take(strings.IndexByte(c.rest, 0))
	c.take(1)
	return e
}

// Bytes writes the index in version 3.
func (x *Index) Bytes() []byte {
	out := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x03"), uint32(len(x.entries)))
	for _, e := range x.entries {
		start, flags := len(out), e.flags&(assumeUnchanged|stageBits)|uint16(min(len(e.path), longestName))
		if out = append(append(out, e.status...), e.object...); e.extended == 0 {
			out = binary.BigEndian.AppendUint16(out, flags)
		} else {
			out = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(out, flags|hasExtended), e.extended)
		}
		out = append(out, e.path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
	}
	sum := sha256.New()
	if x.hashSize == sha1.Size {
		sum = sha1.New()
	}
	sum.Write(out)
	return sum.Sum(out)
}

// staged is what an entry would put in a commit.
func (e indexEntry) staged() string {
	return e.status[modeAt:modeAt+4] + e.object + string([]byte{byte(e.flags & stageBits >> 8), byte(e.extended & intentToAdd >> 8)}) + e.path + "\x00"
}

// Staged is a digest of what is staged. A mere `git status` rewrites an index, but leaves this as it was.
func (x *Index) Staged() string {
	sum := sha256.New()
	for _, e := range x.entries {
		sum.Write([]byte(e.staged()))
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// find returns the entries of a path, of which a merge conflict has several. A nil Index has none.
func (x *Index) find(path string) []indexEntry {
	if x == nil {
		return nil
	}
	first, _ := slices.BinarySearchFunc(x.entries, path, func(e indexEntry, path string) int { return strings.Compare(e.path, path) })
	last := first
	for last < min(first+4, len(x.entries)) && x.entries[last].path == path {
		last++
	}
	return x.entries[first:last]
}

// Tracks says whether a path is in the index.
func (x *Index) Tracks(path string) bool { return len(x.find(path)) > 0 }

// TracksBelow says whether any file of a folder is in the index. A placeholder that only keeps the folder there does not count.
func (x *Index) TracksBelow(folder string) bool {
	return x != nil && slices.ContainsFunc(x.entries, func(e indexEntry) bool {
		rest, below := strings.CutPrefix(e.path, folder+"/")
		return below && !strings.HasPrefix(rest, ".git")
	})
}

// AssumeUnchanged has git overlook a file, so that it neither reports nor commits its absence.
func (x *Index) AssumeUnchanged(path string) {
	for i, found := 0, x.find(path); i < len(found); i++ {
		found[i].flags |= assumeUnchanged
	}
}

// Distrust keeps of a sandbox's index only what it stages, and returns the paths where that differs from the
// user's own index, which was written at that time. The rest could make `git status` overlook
// that a commit holds something else than the files which were reviewed.
func (x *Index) Distrust(own *Index, written time.Time) (restaged []string) {
	for i := range x.entries {
		e := &x.entries[i]
		status := strings.Repeat("\x00", modeAt) + e.status[modeAt:modeAt+4] + strings.Repeat("\x00", statusSize-modeAt-4)
		e.flags, e.extended = e.flags&stageBits, e.extended&intentToAdd
		same := false
		for _, was := range own.find(e.path) {
			e.flags, e.extended = e.flags|was.flags&assumeUnchanged, e.extended|was.extended&skipWorktree
			// Git doubts a status that is as recent as its index. In a newer index it no longer would.
			if seen := (&cursor{rest: was.status[mtimeAt:]}).number(4); was.staged() == e.staged() && int64(seen) < written.Unix() {
				status = was.status
			}
			same = same || was.staged() == e.staged()
		}
		if e.status = status; !same {
			restaged = append(restaged, e.path)
		}
	}
	return restaged
}
