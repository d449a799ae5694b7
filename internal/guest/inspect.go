package guest

import (
	"bufio"
	"encoding/binary"
	"io"
	"io/fs"
	"strconv"
	"time"
)

// Details describe a file, a folder or a link in full. The code chose all of it.
type Details struct {
	// Name is relative to the path that was asked about, which is ".".
	Name string
	// Mode has the permissions, and fs.ModeDir, fs.ModeSymlink or, for a pipe, a socket or a device, fs.ModeIrregular.
	Mode         fs.FileMode
	Size         int64
	ModTime      time.Time
	Owner, Group string
	// Target is the absolute path at which a link ends, and TargetMode what is there: fs.ModeSymlink if nothing is.
	Target     string
	TargetMode fs.FileMode
	// Attributes are the extended ones that begin with the prefix that was asked for, by the rest of their names.
	Attributes map[string]string
}

// maxRecord bounds a record, which is a field that holds fields.
const maxRecord = 1 << 17

// records reads a stream of them.
type records struct {
	stream *Stream
	in     *bufio.Reader
	// Received counts the bytes so far.
	Received int64
}

func newRecords(stream *Stream) records { return records{stream: stream, in: bufio.NewReader(stream)} }

// Close ends the stream. It may be called at any time.
func (r *records) Close() error { return r.stream.Close() }

func (r *records) next() (fields []string, _ error) {
	var head [4]byte
	if n, err := io.ReadFull(r.in, head[:]); n == 0 {
		return nil, err
	} else if err != nil {
		return nil, unexpected(err)
	}
	size := binary.BigEndian.Uint32(head[:])
	if size == 0 || size > maxRecord {
		return nil, protocolError("a record of %d bytes", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r.in, body); err != nil {
		return nil, unexpected(err)
	}
	for r.Received += int64(size); len(body) > 0; {
		if len(body) < 4 || int64(binary.BigEndian.Uint32(body)) > int64(len(body)-4) {
			return nil, protocolError("a field that is longer than its record")
		}
		end := 4 + binary.BigEndian.Uint32(body)
		fields, body = append(fields, string(body[4:end])), body[end:]
	}
	return fields, nil
}

// parseDetails takes the name, the two modes, the size, the time, the owner, the group, the target, and each attribute's name and value.
func parseDetails(fields []string) (Details, error) {
	const fixed = 8
	if len(fields) < fixed || len(fields)%2 != 0 || !isNameBelow(fields[0]) {
		return Details{}, protocolError("a malformed description of a file")
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(fields[i], 10, 64) // a time that is too far off becomes the farthest
		return n
	}
	d := Details{
		Name: fields[0], Mode: fileMode(number(1)), Size: max(0, number(3)), ModTime: time.Unix(0, number(4)),
		Owner: fields[5], Group: fields[6], Target: fields[7],
	}
	if d.Target != "" {
		d.TargetMode = fileMode(number(2))
	}
	if len(fields) > fixed {
		d.Attributes = map[string]string{}
	}
	for i := fixed; i < len(fields); i += 2 {
		d.Attributes[fields[i]] = fields[i+1]
	}
	return d, nil
}

func isNameBelow(name string) bool { return name == "." || isRelative(name) }

// fileMode takes Linux's st_mode, or zero for the missing target of a link.
func fileMode(mode int64) fs.FileMode {
	permissions := fs.FileMode(mode).Perm()
	switch mode & 0o170000 {
	case 0o100000:
		return permissions
	case 0o040000:
		return permissions | fs.ModeDir
	case 0o120000, 0:
		return permissions | fs.ModeSymlink
	}
	return permissions | fs.ModeIrregular
}

// Inspection reads the Details of files.
type Inspection struct{ records }

func (s *Session) loadInspect() {
	s.load("glovebox_manage.py")
	s.load("glovebox_inspect.py")
}

// Inspect describes what is at a path or, with a depth, so many levels below a folder, each folder before its content.
func (s *Session) Inspect(path string, depth int, prefix string) *Inspection {
	s.loadInspect()
	return &Inspection{newRecords(s.Download("inspect", path, 0, 0, strconv.Itoa(depth), prefix).stream)}
}

// Next returns the next file's, or io.EOF.
func (i *Inspection) Next() (Details, error) {
	fields, err := i.next()
	if err != nil {
		return Details{}, err
	}
	return parseDetails(fields)
}
