package guest

import (
	"encoding/binary"
	"io/fs"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// File is on its way in, with an absolute path, or out, with a path below the workspace.
type File struct {
	Path    string
	Size    int64
	Content []byte
}

// SkipReason says why a file stayed in the sandbox.
type SkipReason byte

// The reasons.
const (
	NotRegular SkipReason = 'k'
	Unreadable SkipReason = 'u'
	Missing    SkipReason = 'm'
	TooMany    SkipReason = 'n'
	TooBig     SkipReason = 'b'
	BadName    SkipReason = 'x'
)

// Skipped counts the files that share a reason, and names the first.
type Skipped struct {
	Reason SkipReason
	First  string
	Count  int
}

// Collection is the files that came out of a sandbox.
type Collection struct {
	Files   []File
	Skipped []Skipped

	filesLeft int
	bytesLeft int64
	namesOnly bool
	filling   bool // chunks belong to the last of Files, rather than to one that was skipped
}

const (
	maxName   = 1024
	maxListed = 10_000
)

// SafeName reports whether a path stays below its folder and prints as it is, on any system.
func SafeName(name string) bool {
	return fs.ValidPath(name) && name != "." && len(name) <= maxName && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool {
			return r == '\\' || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
		})
}

func (c *Collection) add(f frame) error {
	switch {
	case f.kind == saidFile && len(f.payload) > 8:
		c.begin(string(f.payload[8:]), int64(binary.BigEndian.Uint64(f.payload)&math.MaxInt64))
	case f.kind == saidChunk && c.filling:
		file := &c.Files[len(c.Files)-1]
		if int64(len(file.Content)+len(f.payload)) > file.Size {
			return ErrProtocol
		}
		file.Content = append(file.Content, f.payload...)
	case f.kind == saidSkipped && len(f.payload) > 0:
		c.skip(SkipReason(f.payload[0]), string(f.payload[1:]))
	}
	return nil
}

func (c *Collection) begin(name string, size int64) {
	c.filling = false
	switch {
	// Names arrive sorted, which also rules out the same one twice.
	case !SafeName(name) || len(c.Files) > 0 && name <= c.Files[len(c.Files)-1].Path:
		c.skip(BadName, name)
	case c.filesLeft == 0:
		c.skip(TooMany, name)
	case c.namesOnly:
		c.filesLeft--
		c.Files = append(c.Files, File{Path: name, Size: size})
	case size > c.bytesLeft:
		c.skip(TooBig, name)
	default:
		c.filesLeft, c.bytesLeft, c.filling = c.filesLeft-1, c.bytesLeft-size, true
		c.Files = append(c.Files, File{Path: name, Size: size, Content: make([]byte, 0, size)})
	}
}

func (c *Collection) skip(reason SkipReason, name string) {
	if i := slices.IndexFunc(c.Skipped, func(s Skipped) bool { return s.Reason == reason }); i >= 0 {
		c.Skipped[i].Count++
		return
	}
	c.Skipped = append(c.Skipped, Skipped{reason, name[:min(len(name), 100)], 1})
}

// Put stores files in the sandbox.
func (s *Session) Put(files []File) error {
	return s.exchange(func() error {
		for _, file := range files {
			if err := s.put(file); err != nil {
				return err
			}
		}
		return s.send(doEnd, 0, nil)
	}, func(frame) error { return nil })
}

// put holds the stream for the whole file: the init takes no other frame meanwhile.
func (s *Session) put(file File) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	data := frame{kind: doPut, payload: []byte(file.Path)}.encode()
	for chunk := range slices.Chunk(file.Content, chunkSize) {
		data = appendField(append(data, doChunk, 0, 0, 0, 0), chunk)
		if len(data) >= chunkSize {
			if _, err := s.out.Write(data); err != nil {
				return err
			}
			data = data[:0]
		}
	}
	_, err := s.out.Write(append(data, frame{kind: doChunk}.encode()...))
	return err
}

// List returns the names and sizes of the workspace's regular files.
func (s *Session) List() (*Collection, error) {
	return s.fetch(doList, nil, &Collection{filesLeft: maxListed, namesOnly: true})
}

// Get returns one file of the workspace, or the reason why not.
func (s *Session) Get(name string, maxBytes int64) (*Collection, error) {
	request := append(binary.BigEndian.AppendUint64(nil, uint64(maxBytes)), name...)
	return s.fetch(doGet, request, &Collection{filesLeft: 1, bytesLeft: maxBytes})
}

func (s *Session) fetch(kind byte, payload []byte, into *Collection) (*Collection, error) {
	request := append(frame{kind: kind, payload: payload}.encode(), frame{kind: doEnd}.encode()...)
	return into, s.exchange(func() error { return s.write(request) }, into.add)
}
