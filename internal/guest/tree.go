package guest

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Entry is a file, a folder or a link on its way in or out.
//
// On a stream it is its kind (1 byte), mode (2), time in nanoseconds (8), size
// (8), the lengths of its name (2) and of its link's target (2), and those two.
// A file's content follows, and then one byte: 1 if that content is whole.
type Entry struct {
	Kind Kind
	Name string
	Mode fs.FileMode
	// ModTime, if zero, leaves a new entry the time at which it was made.
	ModTime time.Time
	Size    int64
	Target  string
}

// Kind is what an entry is or, on its way out, why it stayed behind.
type Kind byte

// The kinds.
const (
	File   Kind = 'f'
	Folder Kind = 'd'
	Link   Kind = 'l'
	// HardLink is another name for the earlier entry that its Target names.
	HardLink Kind = 'h'

	NotRegular Kind = 'k'
	Unreadable Kind = 'u'
	TooMany    Kind = 'n'
	TooBig     Kind = 'b'
)

const (
	entryHeaderSize = 23
	// MaxPath is Linux's PATH_MAX.
	MaxPath = 4096
	// MaxName is Linux's NAME_MAX.
	MaxName = 255
)

// Upload stores entries in the sandbox. Each appears whole or not at all, in
// place of any with its name, and the folders above it are made.
type Upload struct {
	stream *Stream
	out    *bufio.Writer
	buffer []byte
}

// Upload starts one. Names are relative to root, or absolute.
func (s *Session) Upload(root string) *Upload { return s.upload("upload", root) }

func (s *Session) upload(fields ...string) *Upload {
	stream := s.open(nil, fields...)
	return &Upload{stream: stream, out: bufio.NewWriterSize(stream, chunkSize)}
}

// Add sends an entry. A file's content must have exactly its Size.
func (u *Upload) Add(e Entry, content io.Reader) error {
	if len(e.Name) > MaxPath || len(e.Target) > MaxPath {
		return &Failure{Errno: errNameTooLong, Path: e.Name}
	}
	var nanos int64
	if !e.ModTime.IsZero() {
		nanos = cmp.Or(e.ModTime.UnixNano(), 1) // zero is taken
	}
	head := binary.BigEndian.AppendUint16([]byte{byte(e.Kind)}, uint16(e.Mode.Perm()))
	head = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(head, uint64(nanos)), uint64(e.Size))
	head = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(head, uint16(len(e.Name))), uint16(len(e.Target)))
	if _, err := u.out.Write(append(append(head, e.Name...), e.Target...)); err != nil || e.Kind != File {
		return err
	}
	if size := min(e.Size+1, chunkSize); int64(len(u.buffer)) < size {
		u.buffer = make([]byte, size)
	}
	// The wrapper hides ReadFrom, which would bypass the buffer and send small files in frames of their own.
	n, err := io.CopyBuffer(struct{ io.Writer }{u.out}, io.LimitReader(content, e.Size), u.buffer)
	if err != nil {
		return err
	}
	// A byte too many is never sent, since the init would take it for the mark that the file is whole.
	if more, err := io.ReadFull(content, u.buffer[:1]); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if n != e.Size || more > 0 {
		return fmt.Errorf("%q: %w", e.Name, ErrWrongSize)
	}
	return u.out.WriteByte(1)
}

// Commit returns once all that was added is stored.
func (u *Upload) Commit() error {
	if err := cmp.Or(u.out.Flush(), u.stream.CloseWrite()); err != nil {
		return err
	}
	return u.stream.Wait()
}

// Close abandons an upload that has not been committed. It may be called at any time.
func (u *Upload) Close() error { return u.stream.Close() }

// ErrWrongSize says that a file did not have the size that was announced, as when it changes while it is read.
var ErrWrongSize = errors.New("its size changed while it was read")

// Selection says what a download holds.
type Selection string

// The selections.
const (
	// OneFile is the file at the path, under its base name.
	OneFile Selection = "file"
	// Tree is all below a folder.
	Tree Selection = "tree"
	// LinkedTree is a Tree in which a file with several names has its content once.
	LinkedTree Selection = "linked tree"
	// Names is the regular files below a folder, without their content.
	Names Selection = "names"
	// Changes is the files, links and empty folders of the workspace that differ from the last Snapshot.
	Changes Selection = "changes"

	// These two hold entries of every kind, without content.
	oneStatus Selection = "stat"
	listing   Selection = "list"
)

func (s Selection) isTree() bool   { return s == Tree || s == LinkedTree }
func (s Selection) isStatus() bool { return s == oneStatus || s == listing }

// Snapshot has the init note what the workspace holds, ahead of whatever is asked next.
func (s *Session) Snapshot() { s.order("snapshot") }

// Download reads entries out of the sandbox. Like a tar.Reader, it is itself the content of the current one.
//
// Whatever the init sends, the files keep to the caps, each name is relative
// and comes once, and only a folder has anything below it.
type Download struct {
	stream    *Stream
	selection Selection
	// Of the Changes, links and folders together may be as many as the files.
	filesLeft, othersLeft int
	bytesLeft             int64

	last string
	// parents has the earlier entries whose names begin the last one's, by their lengths.
	// Since names come in order, no other can be above an entry that is yet to come.
	parents []parent
	// linkable has the files of a LinkedTree, by the digests of their names, which may be long.
	linkable map[[sha256.Size]byte]bool
	// left is what remains of the current file, its last byte included.
	left int64
}

type parent struct {
	length int
	folder bool
}

// Download starts one. Files past the caps come as TooMany or TooBig.
func (s *Session) Download(selection Selection, path string, maxFiles int, maxBytes int64, arguments ...string) *Download {
	fields := []string{"download", string(selection), path, strconv.Itoa(maxFiles), strconv.FormatInt(maxBytes, 10)}
	return &Download{
		stream:    s.open(nil, append(fields, arguments...)...),
		selection: selection, filesLeft: maxFiles, othersLeft: maxFiles, bytesLeft: maxBytes, linkable: map[[sha256.Size]byte]bool{},
	}
}

// Next returns the next entry, in the order of their names, or io.EOF.
func (d *Download) Next() (Entry, error) {
	if _, err := io.Copy(io.Discard, d); err != nil && !errors.Is(err, ErrWrongSize) {
		return Entry{}, err
	}
	var head [entryHeaderSize]byte
	if n, err := io.ReadFull(d.stream, head[:]); n == 0 {
		return Entry{}, err
	} else if err != nil {
		return Entry{}, unexpected(err)
	}
	nameSize := int(binary.BigEndian.Uint16(head[19:]))
	texts := make([]byte, nameSize+int(binary.BigEndian.Uint16(head[21:])))
	if _, err := io.ReadFull(d.stream, texts); err != nil {
		return Entry{}, unexpected(err)
	}
	e := Entry{
		Kind: Kind(head[0]), Name: string(texts[:nameSize]), Target: string(texts[nameSize:]),
		Mode:    fs.FileMode(binary.BigEndian.Uint16(head[1:])).Perm(),
		ModTime: time.Unix(0, int64(binary.BigEndian.Uint64(head[3:]))),
		Size:    int64(binary.BigEndian.Uint64(head[11:]) & math.MaxInt64),
	}
	return e, d.admit(e)
}

func (d *Download) admit(e Entry) error {
	switch e.Kind {
	case NotRegular, Unreadable, TooMany, TooBig:
		if !d.selection.isStatus() {
			return nil // only ever shown as text
		}
	case Folder, Link:
		if d.selection == Changes && d.othersLeft > 0 {
			d.othersLeft--
		} else if !d.selection.isTree() && !d.selection.isStatus() {
			return protocolError("a folder or a link where files were asked for, or past the limits")
		}
	case HardLink:
		if !d.linkable[sha256.Sum256([]byte(e.Target))] {
			return protocolError("a hard link to %.100q", e.Target)
		}
	case File:
	default:
		return protocolError("an entry of the kind %q", e.Kind)
	}
	notAName := d.selection.isStatus() && (strings.Contains(e.Name, "/") || len(e.Name) > MaxName)
	if !isRelative(e.Name) || len(e.Target) > MaxPath || e.Name <= d.last || notAName || !d.place(e) {
		return protocolError("an entry named %.100q", e.Name)
	}
	if e.Kind == File && d.selection == LinkedTree {
		d.linkable[sha256.Sum256([]byte(e.Name))] = true
	}
	if e.Kind == File && d.selection != Names && !d.selection.isStatus() {
		if d.filesLeft == 0 || e.Size > d.bytesLeft {
			return protocolError("files past the limits")
		}
		d.filesLeft, d.bytesLeft, d.left = d.filesLeft-1, d.bytesLeft-e.Size, e.Size+1
	}
	return nil
}

// place makes an entry the last one. It fails for one below a file or a link and, in a Tree, for one whose folder has not come.
func (d *Download) place(e Entry) bool {
	d.parents = slices.DeleteFunc(d.parents, func(p parent) bool { return !strings.HasPrefix(e.Name, d.last[:p.length]) })
	slash := strings.LastIndexByte(e.Name, '/')
	belowLeaf := slices.ContainsFunc(d.parents, func(p parent) bool { return !p.folder && e.Name[p.length] == '/' })
	orphan := d.selection.isTree() && slash >= 0 && !slices.Contains(d.parents, parent{slash, true})
	d.last, d.parents = e.Name, append(d.parents, parent{len(e.Name), e.Kind == Folder})
	return !belowLeaf && !orphan
}

// isRelative is fs.ValidPath for names that need not be UTF-8.
func isRelative(name string) bool {
	return name != "." && len(name) <= MaxPath && !strings.Contains(name, "\x00") && fs.ValidPath(strings.ToValidUTF8(name, "?"))
}

// Read reads the current file. It ends with ErrWrongSize if the file shrank as it was sent.
func (d *Download) Read(p []byte) (int, error) {
	if d.left == 0 {
		return 0, io.EOF
	}
	if d.left > 1 {
		n, err := d.stream.Read(p[:min(int64(len(p)), d.left-1)])
		d.left -= int64(n)
		return n, unexpected(err)
	}
	var whole [1]byte
	if _, err := io.ReadFull(d.stream, whole[:]); err != nil {
		return 0, unexpected(err)
	}
	if d.left = 0; whole[0] != 1 {
		return 0, ErrWrongSize
	}
	return 0, io.EOF
}

// Close ends the download. It may be called at any time.
func (d *Download) Close() error { return d.stream.Close() }
